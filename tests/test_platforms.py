"""What differs most between systems: consoles, Ctrl-C, processes and paths. It is the short check of each wheel."""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from runtime_programs import doubling_loop, small_network
from support import Builder, noise

import paddle_lite_py as pl

TESTS = Path(__file__).parent


def python(*arguments, environment=(), **options):
    variables = {**os.environ, "PYTHONPATH": f"{TESTS}{os.pathsep}{TESTS.parent}", **dict(environment)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=variables, cwd=TESTS.parent, timeout=600, **options)


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", "\\u56fe\\u50cf"), ("gbk", "图像")])
def test_an_output_that_is_not_utf8(tmp_path, encoding, shown):
    b = Builder()
    b.program(b.op("relu", {"X": b.input("图像", (1, 4))})).save(tmp_path / "模型")
    done = python("-m", "paddle_lite_py", "inspect", tmp_path / "模型", environment={"PYTHONIOENCODING": encoding})
    assert done.returncode == 0, done.stderr
    assert shown in done.stdout.decode(encoding)


CTRL_C = """
import os, signal, sys, threading
import paddle_lite_py as pl
from runtime_programs import doubling_loop

def press():
    os.kill(0, signal.CTRL_C_EVENT) if os.name == "nt" else os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
if os.name == "nt":
    import ctypes
    # A process inherits its parent's deafness to Ctrl-C.
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
predictor = pl.Predictor(doubling_loop(), threads=2)
predictor.run([0.0], [1])
try:
    threading.Timer(0.3, press).start()
    predictor.run([0.0], [1 << 62])
except KeyboardInterrupt:
    print(predictor.run([3.0], [2])[0].item())
"""


def test_ctrl_c_stops_a_run():
    # On Windows it reaches every process of a console, so the child gets its own.
    done = python("-c", CTRL_C, creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0))
    assert done.stdout.strip() == b"12.0", done.stderr


POOL = """
import multiprocessing, sys
import numpy as np
import paddle_lite_py as pl

def answer(_):
    predictor = pl.Predictor(sys.argv[1], cache_dir=sys.argv[2], threads=2)
    return predictor.run(np.ones((1, 3, 64, 64), "float32"))[0]

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        np.save(sys.argv[3], pool.map(answer, range(6)))
"""


def test_spawned_workers_share_a_cache_in_a_chinese_folder(tmp_path):
    folder, program = tmp_path / "识别 模型", small_network()
    program.save(folder)
    (folder / "服务.py").write_text(POOL)
    done = python("-W", "error::RuntimeWarning", folder / "服务.py", folder, tmp_path / "缓存", folder / "结果.npy")
    assert done.returncode == 0, done.stderr
    (expected,) = pl.Predictor(program).run(np.ones((1, 3, 64, 64), "float32"))
    np.testing.assert_allclose(np.load(folder / "结果.npy"), [expected] * 6, rtol=1e-5, atol=1e-6)
    assert len(list((tmp_path / "缓存").glob("*.plprogram"))) == 1


def test_threads_give_what_one_gives():
    program, image = small_network(), noise(2, 3, 96, 96)
    one, two = (pl.Predictor(program, threads=count).run(image)[0] for count in (1, 2))
    np.testing.assert_allclose(one, two, rtol=1e-5, atol=1e-6)


def test_threads_load_clone_and_plan_at_once(tmp_path):
    """Without a GIL, they really do."""
    small_network().save(tmp_path / "network")
    images = [noise(1, 3, 8 + size, 24) for size in range(12)]
    alone, shared, loop = pl.Predictor(small_network()), pl.Predictor(small_network()), pl.Predictor(doubling_loop())
    expected = [alone.run(image)[0] for image in images]

    def work(turn):
        loaded = pl.Predictor(tmp_path / "network", cache_dir=tmp_path / "cache" if turn % 2 else None)
        for predictor in (shared, shared.clone(), loaded):
            for image, answer in zip(images, expected, strict=True):
                np.testing.assert_array_equal(predictor.run(image)[0], answer)
        assert loop.clone().run([1.0], [turn % 8])[0].item() == 2 ** (turn % 8)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(24)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python")
def test_no_module_brings_the_gil_back():
    done = python("-c", "import sys, paddle_lite_py as pl; pl.ops.types(); print(sys._is_gil_enabled())")
    assert done.stdout.strip() == b"False", done.stderr
