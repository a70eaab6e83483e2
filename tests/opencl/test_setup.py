"""Finding a device, and the cache on disk."""

import os
import re
import subprocess
import sys
from dataclasses import replace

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


def test_programs_are_cached_and_a_bad_cache_does_no_harm(device, monkeypatch, tmp_path):
    import pyopencl as cl

    from paddle_lite_py.opencl import compiler

    made, original = [], cl.Program.__init__
    monkeypatch.setattr(cl.Program, "__init__", lambda *arguments: made.append(arguments) or original(*arguments))

    def compiles():
        made.clear()
        program = compiler.compiled(device, "kernel void nothing(global int* x) {}")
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


@pytest.fixture
def compiled_here(device, monkeypatch, tmp_path):
    """Builds kernels as a new process would on NVIDIA, and says whether it had to compile the tile itself."""
    from paddle_lite_py.opencl import cache, compiler, forms, programs

    monkeypatch.setenv("PADDLE_LITE_PY_CACHE", str(tmp_path))
    monkeypatch.setattr(device, "is_nvidia", True)
    monkeypatch.setattr(compiler, "thread_count", lambda most: most)
    tile, written, write = replace(forms.SMALL_TILES[0], program=1), [], cache.write
    monkeypatch.setattr(cache, "write", lambda key, binary: written.append(key) or write(key, binary))

    def build(*names):
        written.clear()
        fresh = programs.Programs(device, False)
        fresh._tiles = [tile]
        assert all(fresh.kernels(names).values())
        return any(tile.name in key for key in written)

    return build


def test_models_share_the_program_of_the_tiles(compiled_here):
    assert compiled_here("tiles")
    assert not compiled_here("tiles", "pad")


def test_a_helper_compiles_the_tiles_meanwhile(compiled_here):
    assert not compiled_here("tiles", "pad")


@pytest.mark.parametrize("trouble", ["frozen", "embedded", "missing", "fails", "hangs"])
def test_the_tiles_are_compiled_without_a_helper_too(compiled_here, monkeypatch, tmp_path, trouble):
    from paddle_lite_py.opencl import compiler

    changes = {
        "frozen": [(sys, "frozen", True)],
        "embedded": [(sys, "executable", None)],
        "missing": [(sys, "executable", str(tmp_path / "python"))],
        "fails": [(compiler, "_HELPER", "raise SystemExit(1)")],
        "hangs": [(compiler, "_HELPER", "import time; time.sleep(600)"), (compiler, "_MOST_SECONDS_TO_WAIT", 0)],
    }
    for change in changes[trouble]:
        monkeypatch.setattr(*change, raising=False)
    assert compiled_here("tiles", "pad")
