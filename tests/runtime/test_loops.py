"""A turn of a loop needs no GIL, repeats no work, and copies nothing that earlier turns made."""

import ctypes
import itertools
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
from block_programs import Script, turns, types_in
from reference import softmax
from support import noise

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling


@pytest.fixture
def addresses(monkeypatch):
    """Where the input of each `watch` operator lay."""
    seen = []

    class Watch(pl.ops.Operator):
        pure = False

        def compute(self):
            seen.append(self.input("X").ctypes.data)

    monkeypatch.setitem(pl.ops.registry, "watch", Watch)
    return seen


def watch(s, name):
    s.block.append_op("watch", {"X": name}, {})


def moves(addresses):
    return sum(a != b for a, b in itertools.pairwise(addresses))


def runs_of(program, feeds):
    """How often each type of operator works in one run."""
    (events,) = profiling.record(pl.Predictor(program), feeds, 1)
    return Counter(event.types for event in events)


def write_at(s, buffer, turn, row):
    inputs = {"StartsTensorList": turn, "EndsTensorList": s.op("scale", {"X": turn}, bias=1.0)}
    return s.op("set_value", {"Input": buffer, "ValueTensor": row, **inputs}, axes=[0], decrease_axes=[0])


@pytest.mark.parametrize("in_branch", [False, True])
def test_a_buffer_is_filled_in_place(addresses, in_branch):
    s = Script()
    row, count, flag = s.input("row", [4]), s.input("count", [1], "int64"), s.input("flag", [1], "bool")
    buffer = s.variable(s.input("buffer", [-1, 4]))
    with s.repeat(count) as turn:
        if in_branch:
            s.set(buffer, s.choose(flag, lambda: write_at(s, buffer, turn, row), lambda: buffer))
        else:
            s.set(buffer, write_at(s, buffer, turn, row))
        watch(s, buffer)
    zeros = np.zeros((60, 4), "float32")
    (filled,) = pl.Predictor(s.program(buffer)).run(noise(4), turns(50), [True], zeros)
    np.testing.assert_array_equal(filled, np.concatenate([np.tile(noise(4), (50, 1)), zeros[50:]]))
    assert (len(addresses), moves(addresses), zeros.any()) == (50, 0, False)


def test_a_buffer_that_is_still_needed_is_not_written():
    s = Script()
    x = s.op("relu", {"X": s.input("x", [2, 2])})
    changed = s.op("set_value", {"Input": x}, axes=[0], starts=[0], ends=[1], shape=[1], values=[9.0])
    results = pl.Predictor(s.program(changed, s.op("reshape2", {"X": x}, shape=[4]))).run(np.ones((2, 2)))
    assert [each.tolist() for each in results] == [[[9, 9], [1, 1]], [1, 1, 1, 1]]


def decoder(layers, stacked):
    """(x [2, 3, 1, 8], count) -> x. Each layer attends to all of its own inputs so far."""
    s = Script()
    x, count = s.variable(s.input("x", [2, 3, 1, 8])), s.input("count", [1], "int64")
    caches = (
        [s.variable(s.op("stack", {"X": [x] * layers}, "Y"))] if stacked else [s.variable(x) for _ in range(layers)]
    )
    with s.repeat(count):
        grown = []
        for layer in range(layers):
            old = s.index(caches[0], layer) if stacked else caches[layer]
            grown.append(s.op("concat", {"X": [old, x]}, axis=2))
            scores = s.op("matmul_v2", {"X": x, "Y": grown[-1]}, trans_y=True)
            s.set(x, s.op("sin", {"X": s.binary("matmul_v2", s.op("softmax", {"X": scores}), grown[-1])}))
        watch(s, s.op("slice", {"Input": grown[0]}, axes=[0, 1], starts=[0, 0], ends=[1, 1]))
        for cache, value in zip(caches, [s.op("stack", {"X": grown}, "Y")] if stacked else grown, strict=True):
            s.set(cache, value)
    return s.program(x, *caches)


@pytest.mark.parametrize("stacked", [False, True])
def test_a_kv_cache_grows_in_place(isa, addresses, stacked):
    x = first = noise(2, 3, 1, 8)
    caches = [x, x]
    for _, layer in itertools.product(range(200), range(2)):
        caches[layer] = np.concatenate([caches[layer], x], 2)
        x = np.sin(softmax(x @ caches[layer].swapaxes(2, 3)) @ caches[layer])
    program = decoder(2, stacked)
    result, *kept = pl.Predictor(program).run(first, turns(200))
    np.testing.assert_allclose(result, x, atol=1e-4)
    np.testing.assert_allclose(np.reshape(kept, (2, 2, 3, 201, 8)), caches, atol=1e-4)
    assert moves(addresses) <= np.log2(200)
    assert {"stack", "concat"}.isdisjoint(types_in(program))


def test_two_tensors_that_grow_from_one_do_not_share_their_ends():
    s = Script()
    x, count = s.input("x", [2, 1]), s.input("count", [1], "int64")
    chosen, spare = s.variable(x), s.variable(x)
    with s.repeat(count):
        first, second = (s.op("concat", {"X": [chosen, s.op("scale", {"X": x}, scale=k)]}, axis=1) for k in (2.0, 3.0))
        s.set(chosen, first)
        s.set(spare, second)
    results = pl.Predictor(s.program(chosen, spare)).run([[1], [10]], turns(3))
    assert [each.tolist() for each in results] == [[[1, 2, 2, 2], [10, 20, 20, 20]], [[1, 2, 2, 3], [10, 20, 20, 30]]]


def test_work_that_does_not_change_is_done_once_for_each_loop():
    s = Script()
    x, count, flag = s.input("x", [4]), s.input("count", [1], "int64"), s.input("flag", [1], "bool")
    total, outer = s.variable(x), s.variable(x)
    with s.repeat(count):
        s.set(outer, s.binary("elementwise_add", outer, x))
        with s.repeat(count), s.when(flag):
            term = s.binary("elementwise_mul", s.op("exp", {"X": x}), s.op("tanh", {"X": outer}))
            s.set(total, s.op("sum", {"X": [total, term]}))
    program, x = s.program(total), noise(4)
    counts = runs_of(program, [x, turns(5), [True]])
    assert (counts["exp"], counts["tanh"], counts["sum"]) == (1, 5, 25)
    assert runs_of(program, [x, turns(5), [False]])["exp"] == 0
    predictor = pl.Predictor(program)
    for x in (noise(4), noise(4, seed=1)):
        expected = x + 2 * np.exp(x) * (np.tanh(2 * x) + np.tanh(3 * x))
        np.testing.assert_allclose(predictor.run(x, turns(2), [True])[0], expected, rtol=1e-5)


def test_work_is_not_moved_to_where_it_would_fail():
    s = Script()
    x, count = s.variable(s.input("x", [-1])), s.input("count", [1], "int64")
    with s.repeat(count):
        s.set(x, s.binary("elementwise_add", x, s.op("reshape2", {"X": "x"}, shape=[7])))
    assert pl.Predictor(s.program(x)).run([1.0, 2.0], turns(0))[0].tolist() == [1, 2]


def test_a_carried_value_that_nothing_reads_is_dropped():
    s = Script()
    x, count, flag = s.variable(s.input("x", [1])), s.input("count", [1], "int64"), s.input("flag", [1], "bool")
    unread = s.variable(x)
    with s.repeat(count):
        with s.when(flag):
            s.set(unread, s.op("exp", {"X": unread}))
        s.set(x, s.op("tanh", {"X": x}))
    assert "exp" not in types_in(s.program(x))


@pytest.mark.skipif(sys.platform != "linux", reason="calls glibc")
def test_a_loop_goes_on_while_another_thread_holds_the_gil():
    """It counts the turns in which `phase`, whose memory the other thread writes, is 1."""
    s = Script()
    phase, x = s.input("phase", [1], "int64"), s.variable(s.input("x", [1, 4]))
    counted, going = s.variable(s.number(0)), s.variable(s.number(1, dtype=0))
    array = s.declare(kind="lod_tensor_array")
    with s.loop(going):
        now = s.binary("elementwise_add", phase, s.binary("elementwise_sub", counted, counted))
        is_held = s.binary("equal", now, s.number(1))
        s.set(counted, s.choose(is_held, lambda: s.op("scale", {"X": counted}, bias=1.0), lambda: counted))
        # A shape that depends on data, and differs from turn to turn.
        odd = s.op("where_index", {"Condition": s.binary("elementwise_mod", counted, s.number(2))})
        rows = s.op("concat", {"X": [x, s.op("gather", {"X": x, "Index": odd})]}, axis=0)
        product = s.op("reduce_mean", {"X": s.binary("matmul_v2", rows, noise(4, 4))}, dim=[0], keep_dim=True)
        s.block.append_op("write_to_array", {"X": s.op("tanh", {"X": product}), "I": s.number(0)}, {"Out": array})
        s.set(x, s.op("read_from_array", {"X": array, "I": s.number(0)}))
        s.set(going, s.binary("less_than", now, s.number(2)))
    predictor, shared, results = pl.Predictor(s.program(counted, x), threads=1), np.array([2]), []
    predictor.run(shared, noise(1, 4))
    shared[0] = 0
    worker = threading.Thread(target=lambda: results.append(predictor.run(shared, noise(1, 4))[0]))
    worker.start()
    try:
        cpu_clock = time.pthread_getcpuclockid(worker.ident)
        while time.clock_gettime(cpu_clock) < 0.05:
            time.sleep(0.01)
        # A function of a PyDLL keeps the GIL. Three calls in one expression leave no room for a switch.
        libc, target, size = ctypes.PyDLL("libc.so.6"), ctypes.c_void_p(shared.ctypes.data), ctypes.c_size_t(8)
        one, two = (ctypes.byref(ctypes.c_int64(number)) for number in (1, 2))
        calls = [(libc.memcpy, target, one, size), (libc.usleep, 300_000), (libc.memcpy, target, two, size)]
        list(itertools.starmap(ctypes._CFuncPtr.__call__, calls))
    finally:
        shared[0] = 2
        worker.join()
    assert results[0] > 100
