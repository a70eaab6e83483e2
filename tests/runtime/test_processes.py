"""fork and Ctrl-C."""

import gc
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import large_graphs
import numpy as np
import pytest
from runtime_programs import LONG_OPERATORS, doubling_loop, long_operator, long_product, small_network
from support import noise

import paddle_lite_py as pl

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
IMAGE = noise(1, 3, 96, 96)


def holds_in_a_child(check):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not check()))
    child.start()
    child.join(120)
    child.kill()
    child.join()
    return child.exitcode == 0


def test_a_used_predictor_works_in_child_grandchild_and_parent():
    used, dropped = pl.Predictor(small_network(), threads=2), [pl.Predictor(small_network(), threads=2)]
    (expected,) = used.run(IMAGE)
    dropped[0].run(IMAGE)

    def answers():
        dropped.clear()
        return all(np.array_equal(each.run(IMAGE)[0], expected) for each in (used, used.clone()))

    assert holds_in_a_child(lambda: answers() and holds_in_a_child(answers))
    assert answers()


def test_locks_that_were_held_at_the_fork_are_free_in_the_child():
    program = small_network()
    predictor = pl.Predictor(program)
    (expected,), clone = predictor.run(IMAGE), predictor.clone()
    with program._lock, predictor._lock, clone._lock:
        assert holds_in_a_child(
            lambda: all(np.array_equal(p.run(IMAGE)[0], expected) for p in (predictor, clone, pl.Predictor(program)))
        )


def test_a_fork_while_another_thread_is_running_the_predictor():
    predictor, stop = pl.Predictor(small_network(), threads=2), threading.Event()
    (expected,) = predictor.run(IMAGE)

    def keep_busy():
        while not stop.is_set():
            predictor.run(IMAGE)
            predictor.run(IMAGE[..., :50])

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        assert all(holds_in_a_child(lambda: np.array_equal(predictor.run(IMAGE)[0], expected)) for _ in range(10))
    finally:
        stop.set()
        busy.join()


FORK_DURING_AN_IMPORT = """
import os, signal, sys, threading, time
import paddle_lite_py as pl

class SlowFinder:
    def find_spec(self, name, *rest):
        if name.endswith("_native.conv") and not importing.is_set():
            importing.set()
            time.sleep(0.3)

importing = threading.Event()
sys.meta_path.insert(0, SlowFinder())
threading.Thread(target=pl.ops.types).start()
assert importing.wait(60)
if os.fork() == 0:
    signal.alarm(60)
    os._exit("conv2d" not in pl.ops.types())
sys.exit(os.wait()[1] != 0)
"""
EXIT_DURING_A_RUN = """
import threading, time
import numpy as np
import paddle_lite_py as pl

def serve():
    while True:
        predictor.run(np.ones((4, 1, 32, 320), "float32"))
        served.set()

predictor, served = pl.Predictor("models/ocr", threads=2), threading.Event()
threading.Thread(target=serve, daemon=True).start()
assert served.wait(60)
time.sleep(0.05)
"""


@pytest.mark.parametrize("script", [FORK_DURING_AN_IMPORT, EXIT_DURING_A_RUN], ids=["fork", "exit"])
def test_another_thread_at_work_does_not_upset_a_process(script):
    command = [sys.executable, "-Wignore", "-c", script]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")


@contextmanager
def interrupted(handler=signal.default_int_handler, raising=KeyboardInterrupt, every=0):
    """By a signal, once the process has computed for 0.3 s, or else after `every` such seconds."""
    previous = signal.signal(signal.SIGPROF, handler)
    try:
        with pytest.raises(raising):
            signal.setitimer(signal.ITIMER_PROF, every or 0.3, every)
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@pytest.mark.parametrize("optimize", [False, True])
def test_ctrl_c_stops_an_endless_loop(optimize):
    predictor = pl.Predictor(doubling_loop(), optimize=optimize)
    with interrupted():
        predictor.run([0.0], [1 << 62])
    assert predictor.run([3.0], [2])[0].tolist() == [12]


def test_ctrl_c_stops_a_segment_before_its_end(monkeypatch):
    # Only a plain product with the identity is exact.
    monkeypatch.setenv("PADDLE_LITE_PY_PAIRED", "0")
    executor = pl.Executor(long_product(), threads=2)
    x, rows = executor.scope.var("x").get_tensor(), noise(2, 512)
    x.set(np.ones((4096, 512), "float32"))
    result = executor.scope.var(executor._desc.output_names[0]).get_tensor()
    with interrupted():
        executor.run_block(0)
    assert result._array is None
    x.set(rows)
    executor.run_block(0)
    np.testing.assert_array_equal(result, rows)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", LONG_OPERATORS)
def test_ctrl_c_stops_one_operator_before_its_end(kind, threads):
    program, short, long = long_operator(kind)
    predictor, halves = pl.Predictor(program, threads=threads), []
    (expected,) = predictor.run(short)

    def raise_at_the_fifth(number, frame):
        # Signals that wait for one long call count as one, so only a call that lets handlers run reaches five.
        if frame.f_code.co_filename.endswith("executor.py"):
            halves.append(sys.float_info.min / 2)
            if len(halves) == 5:
                raise KeyboardInterrupt

    with interrupted(raise_at_the_fifth, every=0.02):
        predictor.run(long)
    assert all(halves), "a handler ran with denormal numbers as zero"
    np.testing.assert_array_equal(predictor.run(short)[0], expected)


def test_a_handlers_own_exception_comes_out_as_it_is():
    def refuse(number, frame):
        raise ValueError("no more time")

    predictor = pl.Predictor(long_product())
    predictor.run(noise(1, 512))
    with interrupted(refuse, ValueError):
        predictor.run(np.ones((4096, 512), "float32"))


def run_until_call(number, predictor, feed):
    """Whether the run was cut short by a KeyboardInterrupt at its `number`th Python call."""
    calls = itertools.count()

    def interrupt(frame, event, argument):
        # An exception in a generator that is being closed would be ignored.
        if event == "call" and frame.f_code.co_name != "<genexpr>" and next(calls) == number:
            raise KeyboardInterrupt

    # So would one in a finalizer.
    gc.disable()
    sys.setprofile(interrupt)
    try:
        predictor.run(feed)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    return False


@pytest.mark.parametrize("on_integers", [False, True])
def test_a_first_run_may_be_interrupted_anywhere(on_integers):
    program = (
        pl.Loader().load_bytes(large_graphs.as_json(large_graphs.integers, 24)) if on_integers else small_network()
    )
    feed = 9 * noise(2, 4) if on_integers else noise(1, 3, 8, 8)
    (expected,) = pl.Predictor(program).run(feed)
    for number in itertools.count(0, 17 if on_integers else 1):
        predictor = pl.Predictor(program)
        if not run_until_call(number, predictor, feed):
            break
        for _ in range(2):
            np.testing.assert_array_equal(predictor.run(feed)[0], expected)
    assert number > 20
