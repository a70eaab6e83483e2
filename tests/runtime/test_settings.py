import os
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from runtime_programs import small_network
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py._native.context import instruction_sets
from paddle_lite_py.runtime import threads


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(threads, "_cgroup_cores", lambda: None)


def test_scopes_nest_and_arguments_win(many_cores):
    default = pl.Runtime.current()
    assert (default.device, default.threads, default.precision, default.memory) == ("cpu", 8, "normal", "normal")
    with pl.Runtime(threads=3, memory="low") as outer:
        with pl.Runtime(threads=2):
            predictor, executor = pl.Predictor(small_network()), pl.Executor(small_network(), threads=5)
        assert pl.Runtime.current() == outer
    assert pl.Runtime.current() == default
    assert (predictor.settings.threads, predictor.settings.memory) == (2, "low")
    assert (executor.settings.threads, executor.settings.memory) == (5, "low")
    assert predictor.clone().settings == predictor.settings


def test_a_scope_ends_when_an_exception_leaves_it():
    with pytest.raises(KeyError), pl.Runtime(memory="low"):
        raise KeyError
    assert pl.Runtime.current().memory == "normal"


def test_each_thread_has_its_own_scopes():
    shared, seen = pl.Runtime(precision="low"), []
    entered, checked = threading.Event(), threading.Event()

    def work():
        with shared as settings:
            seen.append((settings.precision, settings.memory))
            entered.set()
            checked.wait(30)

    worker = threading.Thread(target=work)
    worker.start()
    assert entered.wait(30)
    with pl.Runtime(memory="low") as settings:
        seen.append((settings.precision, settings.memory))
        with shared:
            checked.set()
            worker.join()
            seen.append((pl.Runtime.current().precision, pl.Runtime.current().memory))
    assert seen == [("low", "normal"), ("normal", "low"), ("low", "low")]


@pytest.mark.parametrize(
    "setting", [{"device": "cuda"}, {"precision": "high"}, {"memory": "high"}, {"threads": 0}, {"threads": 1.5}]
)
def test_other_values_are_refused(setting):
    for make in (pl.Runtime, lambda **given: pl.Predictor(small_network(), **given)):
        with pytest.raises(pl.Error, match=f"{next(iter(setting))} is .*; expected"):
            make(**setting)


def test_threads_are_limited_to_the_cores_in_reach(many_cores, monkeypatch):
    assert pl.Predictor(small_network(), threads=99).settings.threads == 16
    monkeypatch.setattr(threads, "_cgroup_cores", lambda: 3)
    assert pl.Predictor(small_network()).settings.threads == 3


@pytest.mark.parametrize(
    ("capacities", "expected"),
    [([446] * 4 + [1024] * 2, 2), ([260] * 4 + [860] * 3 + [1024], 4), ([1024] * 4, 4), ([None] * 3, 3)],
)
def test_little_cores_are_left_out(tmp_path, capacities, expected):
    for core, capacity in enumerate(capacities):
        (tmp_path / f"cpu{core}").mkdir()
        if capacity:
            (tmp_path / f"cpu{core}" / "cpu_capacity").write_text(f"{capacity}\n")
    assert threads.big_cores(range(len(capacities)), tmp_path) == expected
    assert threads.big_cores([0, 1], tmp_path) == 2


def test_only_the_default_keeps_to_the_big_cores(many_cores, monkeypatch):
    monkeypatch.setattr(threads, "big_cores", lambda _: 2)
    assert [pl.Predictor(small_network(), threads=count).settings.threads for count in (None, 6)] == [2, 6]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("count", [1, 4])
def test_that_many_threads_run(many_cores, count):
    program, before = small_network(), set(os.listdir("/proc/self/task"))
    with pl.Runtime(threads=count):
        predictor = pl.Predictor(program)
    predictor.run(noise(1, 3, 128, 128))
    assert len(set(os.listdir("/proc/self/task")) - before) == count - 1


def test_low_memory_lowers_the_peak_and_what_stays():
    image, results, used = noise(1, 3, 64, 64), [], []
    for memory in ("normal", "low"):
        with pl.Runtime(memory=memory, threads=1):
            predictor = pl.Predictor(small_network(256))
        tracemalloc.start()
        try:
            results += predictor.run(image)
            used.append(tracemalloc.get_traced_memory())
        finally:
            tracemalloc.stop()
    (normal_kept, normal_peak), (low_kept, low_peak) = used
    assert low_peak < 0.8 * normal_peak
    assert low_kept < 0.5 * normal_kept
    np.testing.assert_allclose(*results, rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(predictor.run(image)[0], results[1])


@pytest.mark.skipif(instruction_sets()[-1] not in ("avx512_bf16", "amx", "fp16"), reason="needs bf16 or fp16")
def test_low_precision_rounds_a_little():
    program = E.build(E.linear(E.input((64, 256)), noise(256, 256)))
    exact, rounded = (pl.Predictor(program, precision=each).run(noise(64, 256))[0] for each in ("normal", "low"))
    assert 1e-3 < np.abs(exact - rounded).max() < 0.5
