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
assert paddle.inference.Config is inference.Config and not hasattr(paddle, "einsum")
import abc, functools
import paddle.nn.functional as F
from paddle import ParamAttr, nn
from paddle.nn.initializer import Constant
from paddle.nn.layer.norm import BatchNorm2D
from paddle.utils.download import get_weights_path_from_url
from paddle.vision.models import resnet
zeros_, resize = Constant(value=0.0), functools.partial(F.interpolate, mode="bilinear")
class Pages(paddle.io.Dataset): ...
class Block(resnet.BottleneckBlock): ...
class Conv(nn.Conv2D): ...
class Net(nn.Layer, metaclass=abc.ABCMeta):
    def __init__(self, act=nn.ReLU(), weight=ParamAttr(regularizer=paddle.regularizer.L2Decay(0.1))): ...
    @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([1])])
    @paddle.no_grad()
    def forward(self): ...
    @paddle.jit.not_to_static
    def other(self): ...
assert paddle.distributed.ParallelEnv().local_rank == 0 and not isinstance(1, nn.Conv2D)
for use in sys.argv[1:]:
    try:
        exec(use)
    except pl.Error as error:
        print(str(error).split()[0], "inference runtime" in str(error) and "pl.Predictor" in str(error))
"""
    uses = {
        "paddle.einsum": "paddle.einsum('i', [1])",
        "paddle.sparse": "import paddle.sparse",
        "paddle.nn.Layer": "Net()",
        "paddle.nn.Conv2D": "Conv(1, 1, 1)",
        "paddle.nn.ReLU": "nn.ReLU()(1)",
        "paddle.nn.Linear.parameters": "nn.Linear(1, 1).parameters()",
        "paddle.nn.initializer.Constant": "zeros_(1)",
        "paddle.nn.functional.interpolate": "resize(1)",
        "paddle.optimizer.lr.StepDecay": "paddle.optimizer.lr.StepDecay(0.1, 1)",
        "paddle.utils.download.get_weights_path_from_url": "get_weights_path_from_url('')",
        "paddle.jit.save": "paddle.jit.save(None, 'model')",
        "paddle.load": "paddle.load('model.pdparams')",
        "paddle.static.data": "paddle.static.data('x', [1])",
        "paddle.Tensor.backward": "paddle.ones([1]).backward()",
        "Arithmetic": "2 * paddle.ones([1])",
        "paddle.io.Dataset": "Pages()",
        "Executor.run": "paddle.fluid.Executor(paddle.fluid.CPUPlace()).run(fetch_list=['loss'])",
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
