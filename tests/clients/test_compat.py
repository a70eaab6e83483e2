"""Each test has a process of its own, since `install` changes what `import paddle` means."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import paddle_lite_py

LAUNCHER = ("-m", "paddle_lite_py.compat")


@pytest.fixture
def python(tmp_path):
    """Runs Python where another `paddle` is installed."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "paddle.py").write_text("real = True")
    path = os.pathsep.join([str(tmp_path / "site"), str(Path(paddle_lite_py.__file__).parents[1])])

    def run(*args):
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run([sys.executable, *args], capture_output=True, text=True, cwd=tmp_path, env=environment)

    return run


def test_a_real_paddle_is_left_alone(python):
    result = python("-c", "from paddle_lite_py import compat; import paddle; print(paddle.real); compat.install()")
    assert result.stdout == "True\n"
    assert "the real paddle is already imported" in result.stderr


def test_anything_but_inference_is_explained(python):
    script = """
import importlib.util, sys
import paddle_lite_py as pl
from paddle_lite_py import compat, inference
compat.install()
compat.install()
assert importlib.util.find_spec("paddle") and "paddle" not in sys.modules
import paddle
assert paddle.inference.Config is inference.Config and not hasattr(paddle, "optimizer")
class Pages(paddle.io.Dataset): ...
for use in sys.argv[1:]:
    try:
        exec(use)
    except pl.Error as error:
        print(str(error).split()[0], "inference runtime" in str(error))
"""
    uses = {
        "paddle.to_tensor": "paddle.to_tensor([1])",
        "paddle.static": "import paddle.static",
        "paddle.nn.Layer": "from paddle.nn import Layer",
        "paddle.io.Dataset": "Pages()",
        "paddle.fluid.Executor.run": "paddle.fluid.Executor(paddle.fluid.CPUPlace()).run()",
        "paddle.set_device('gpu')": "paddle.set_device('gpu')",
    }
    result = python("-c", script, *uses.values())
    assert result.stdout.splitlines() == [f"{name} True" for name in uses], result.stderr


def test_a_script_runs_as_under_python_and_so_do_its_children(python, tmp_path):
    (tmp_path / "my app").mkdir()
    (tmp_path / "my app" / "sibling.py").write_text("import paddle.inference")
    (tmp_path / "my app" / "main.py").write_text("""
import multiprocessing, subprocess, sys
import sibling

def home():
    return sibling.paddle.inference.Config.__module__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sys.argv[1:], home(), pool.apply_async(home).get(120), flush=True)
    subprocess.run([sys.executable, "-c", "from paddlelite.lite import *; print(Place.__module__)"])
    sys.exit(7)
""")
    result = python(*LAUNCHER, os.path.join("my app", "main.py"), "-h", "-m", "--", "a b")
    expected = "['-h', '-m', '--', 'a b'] paddle_lite_py.inference paddle_lite_py.inference\npaddle_lite_py.lite\n"
    assert (result.returncode, result.stdout) == (7, expected), result.stderr


def test_a_module_runs_too(python, tmp_path):
    (tmp_path / "tool.py").write_text("import sys, paddle; print(__name__, sys.argv[1:], paddle.get_device())")
    assert python(*LAUNCHER, "-m", "tool", "--flag").stdout == "__main__ ['--flag'] cpu\n"
    result = python(*LAUNCHER, "absent.py")
    assert (result.returncode, result.stderr) == (2, "Error: there is no file 'absent.py'\n")
