"""Memory and work stay bounded on the device too."""

import gc

import numpy as np
import pytest
from support import Builder, calls_made, noise

import paddle_lite_py as pl

X = noise(2, 3, 8)


def no_device_kernel(b, x):
    """Which shows only once its shape is known."""
    return b.op("elementwise_add", {"X": x, "Y": b.op("reduce_mean", {"X": x}, dim=[0, 2], keep_dim=True)})


def no_kernel_at_all(b, x):
    whole = b.op("cast", {"X": b.op("sign", {"X": x})}, out_dtype=3)
    return b.op("cast", {"X": b.op("elementwise_add", {"X": whole, "Y": whole})}, out_dtype=5)


def on_the_cpu(b, x):
    return b.op("cumsum", {"X": x}, axis=1)


def on_the_device(b, x):
    return b.op("softmax", {"X": x})


def layers(count, between):
    b = Builder()
    x = b.input("x", X.shape)
    for seed in range(count):
        x = b.op("fc", {"Input": x, "W": noise(8, 8, seed=seed) / 4}, in_num_col_dims=2)
        x = between(b, b.op("reshape2", {"X": b.op("tanh", {"X": x})}, shape=[2, 3, 8]))
    return b.program(x)


def first_two_answers(program):
    predictor = pl.Predictor(program, device="opencl")
    return [predictor.run([X])[0] for _ in range(2)]


@pytest.mark.parametrize("between", [no_device_kernel, no_kernel_at_all, on_the_cpu, on_the_device])
def test_work_grows_linearly_with_the_operators(between):
    (expected,) = pl.Predictor(layers(30, between)).run([X])
    np.testing.assert_allclose(first_two_answers(layers(30, between)), [expected] * 2, atol=1e-4 * abs(expected).max())
    calls = [calls_made(first_two_answers, layers(count, between)) for count in (30, 180)]
    assert calls[1] < 7 * calls[0]


def test_a_dropped_model_leaves_nothing(allocated):
    program = layers(10, on_the_device)

    def held_after(loads):
        for _ in range(loads):
            first_two_answers(program)
        return allocated()

    before, after = held_after(2), held_after(10)
    assert after - before < 100_000


@pytest.mark.parametrize("between", [no_device_kernel, on_the_cpu, on_the_device])
def test_buffers_go_with_the_model_without_the_collector(between):
    from paddle_lite_py.opencl.context import DeviceContext

    def contexts():
        return sum(type(each) is DeviceContext for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = contexts()
        predictor = pl.Predictor(layers(3, between), device="opencl")
        predictor.run([X])
        assert contexts() == before + 1
        del predictor
        assert contexts() == before
    finally:
        gc.enable()
