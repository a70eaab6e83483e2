"""Finding a device, and the cache on disk."""

import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from paddle_lite_py.cli import main

LOAD = """
import paddle_lite_py as pl
from paddle_lite_py.cli.demo import model_folder
def load():
    try:
        pl.Predictor(model_folder(), device="opencl")
    except pl.Error as error:
        print(error, flush=True)
"""


def python(code, **environment):
    command = [sys.executable, "-c", LOAD + code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


def test_devices_are_listed(device):
    lines = CliRunner().invoke(main, ["devices"]).output.splitlines()
    assert lines[0].startswith("cpu ")
    assert lines[1].startswith(f"opencl:0  {device.name}")


def test_the_profile_says_where_each_step_ran():
    from paddle_lite_py.cli.demo import model_folder

    arguments = ["profile", str(model_folder()), "--device", "opencl", "--shape", "1x1x32x64", "--runs", "1"]
    output = CliRunner().invoke(main, arguments).output
    assert "upload (opencl copy)" in output
    assert "conv2d (opencl " in output
    assert re.search(r"on the device\n.* in copies\n.* on the CPU", output)


def test_without_the_extra():
    output = python("import sys; sys.modules['pyopencl'] = None; load(); pl.cli.main(['devices'])")
    assert output.count("pip install 'paddle-lite-py[opencl]'") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other loaders do not read these variables")
def test_without_a_driver(tmp_path):
    output = python("load()", OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert "no OpenCL device was found. Install" in output


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork():
    start = "import os; from paddle_lite_py.opencl.device import handles; handles()\n"
    assert "'spawn'" in python(start + "os.wait() if os.fork() else (load(), os._exit(0))")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_predictor_from_before_a_fork():
    code = """
import os, numpy as np
predictor, x = pl.Predictor(model_folder(), device="opencl"), np.ones((1, 1, 32, 64), "float32")
predictor.run(x)
if not os.fork():
    try:
        predictor.run(x)
    except pl.Error as error:
        del predictor
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "'spawn'" in python(code)


def test_the_cpu_path_does_not_import_opencl():
    assert python("pl.Predictor(model_folder()); import sys; print('pyopencl' in sys.modules)") == "False\n"


@pytest.mark.filterwarnings("ignore:Non-empty compiler output")
def test_programs_are_cached_and_a_bad_cache_does_no_harm(device, monkeypatch, tmp_path):
    import pyopencl as cl

    from paddle_lite_py.opencl import programs

    made, original = [], cl.Program.__init__
    monkeypatch.setattr(cl.Program, "__init__", lambda *arguments: made.append(arguments) or original(*arguments))

    def compiles():
        made.clear()
        program = programs.Programs(device, False).compile("kernel void nothing(global int* x) {}")
        assert cl.Kernel(program, "nothing").num_args == 1
        return any(isinstance(arguments[-1], str) for arguments in made)

    monkeypatch.setenv("PADDLE_LITE_PY_CACHE", str(tmp_path))
    assert compiles() and not compiles()
    (entry,) = (tmp_path / "opencl").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert compiles() and not compiles()
    with monkeypatch.context() as patch:
        patch.setattr(device, "identity", "another driver")
        assert compiles()
    # Nothing can be written below a file.
    monkeypatch.setenv("PADDLE_LITE_PY_CACHE", str(entry))
    assert compiles() and compiles()


def test_models_share_the_program_of_the_tiles(device, monkeypatch):
    from paddle_lite_py.opencl import forms, programs

    def sources_for(*names):
        fresh, sources = programs.Programs(device, False), []
        fresh._tiles = forms.PLAIN_TILES[:2]
        compile_source = fresh.compile
        monkeypatch.setattr(fresh, "compile", lambda source: sources.append(source) or compile_source(source))
        assert all(fresh.kernels(names).values())
        return set(sources)

    (shared,) = sources_for("tiles", "map") & sources_for("tiles", "pad")
    assert forms.PLAIN_TILES[0].name in shared


def test_two_threads_compile_even_after_the_main_one_has_ended():
    code = """
import threading
from paddle_lite_py.opencl.device import open_device
open_device("opencl").is_nvidia = True
def load():
    threading.main_thread().join()
    print(type(pl.Predictor(model_folder(), device="opencl")).__name__)
threading.Thread(target=load).start()
"""
    assert python(code) == "Predictor\n"
