"""Memory, threads and work stay bounded, and the caller's floating-point mode is its own."""

import ctypes
import gc
import os
import platform
import sys
import time
import tracemalloc

import large_graphs
import numpy as np
import pytest
from runtime_programs import small_network
from support import calls_made, noise

import paddle_lite_py as pl
from paddle_lite_py import express as E

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or calls glibc")
IMAGE = noise(1, 3, 96, 96)


def thread_ids():
    return set(os.listdir("/proc/self/task"))


def eventually(condition):
    return any(condition() or time.sleep(0.02) for _ in range(1000))


def test_new_shapes_take_no_more_memory(allocated):
    predictor = pl.Predictor(small_network())
    images = [IMAGE[..., : 96 - at // 40, : 96 - at % 40] for at in range(800)]
    for image in images[:40]:
        predictor.run(image)
    before = allocated()
    for image in images[40:]:
        predictor.run(image)
    assert allocated() < 1.05 * before


def test_a_dropped_model_leaves_no_memory(allocated):
    files, sizes = small_network().to_bytes(), []
    for count in (5, 30):
        for _ in range(count):
            pl.Predictor(pl.Loader().load_bytes(*files)).run(IMAGE)
        sizes.append(allocated())
    assert sizes[1] - sizes[0] < 50_000


@linux_only
@pytest.mark.parametrize("optimize", [False, True])
def test_threads_and_arena_go_with_the_predictor_not_with_a_later_collection(optimize, allocated):
    program, image = small_network(), noise(1, 3, 400, 400)
    pl.Predictor(program, optimize=optimize).run(IMAGE)
    bytes_before, threads_before = allocated(), thread_ids()
    gc.disable()
    try:
        pl.Predictor(program, threads=2, optimize=optimize).run(image)
        assert tracemalloc.get_traced_memory()[0] - bytes_before < image.nbytes
        assert eventually(lambda: thread_ids() <= threads_before)
    finally:
        gc.enable()


@linux_only
def test_idle_workers_sleep():
    before, predictor = thread_ids(), pl.Predictor(small_network(), threads=2)
    predictor.run(IMAGE)
    workers = thread_ids() - before
    assert len(workers) == predictor.settings.threads - 1

    def is_asleep(worker):
        with open(f"/proc/self/task/{worker}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] == "S"

    assert eventually(lambda: all(map(is_asleep, workers)))


@linux_only
def test_the_floating_point_mode_is_left_as_found():
    libm, toward_zero = ctypes.CDLL("libm.so.6"), 0xC00 if platform.machine() == "x86_64" else 0xC00000
    lookup = pl.Predictor(E.build(E.embedding(E.input([1], "int64"), noise(4, 4))))
    predictor, one, tiny = pl.Predictor(small_network(), threads=2), np.float32(1), np.float32(1e-40)
    libm.fesetround(toward_zero)
    try:
        predictor.run(IMAGE)
        with pytest.raises(pl.Error):
            lookup.run(np.array([9]))
        third, halved = one / np.float32(3), tiny / np.float32(2)
    finally:
        libm.fesetround(0)
    assert third < one / np.float32(3)
    assert halved.view("int32") > 0


def answers(text, **options):
    predictor = pl.Predictor(pl.Loader().load_bytes(text), **options)
    return [predictor.run(dict.fromkeys(predictor.input_names, 3 * noise(2, 4))) for _ in range(2)]


@pytest.mark.parametrize("graph", large_graphs.GRAPHS)
def test_work_grows_linearly_with_the_operators(graph):
    small, large = large_graphs.as_json(graph, 150), large_graphs.as_json(graph, 900)
    np.testing.assert_allclose(answers(small), answers(small, optimize=False), rtol=1e-4)
    calls = [calls_made(answers, text) for text in (small, large)]
    assert calls[1] < 6.5 * calls[0]
