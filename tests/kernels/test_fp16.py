"""precision="low" on ARM. Small whole numbers, whose sums fp16 holds exactly, show any misplaced value."""

import numpy as np
import pytest
import reference
from exact_nets import run_and_name_kernels
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py._native.context import instruction_sets

pytestmark = pytest.mark.skipif("fp16" not in instruction_sets(), reason="needs an ARM CPU with fp16")


def whole(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("float32")


def in_fp16(op_type, x, weights, **attrs):
    b = Builder()
    weight_slot, output = ("W", "Out") if op_type == "fc" else ("Filter", "Output")
    y = b.op(op_type, {"Input": b.input("x", x.shape), weight_slot: weights}, output, **attrs)
    (result,), kernels = run_and_name_kernels(b.program(y), [x], precision="low", threads=2)
    assert "fp16" in " ".join(kernels)
    return result


@pytest.mark.parametrize("rows", [1, 3, 8, 13, 70])
@pytest.mark.parametrize(("depth", "columns"), [(32, 5), (51, 12), (97, 33), (1000, 70)])
def test_fc(rows, depth, columns):
    x, w = whole(rows, depth), whole(depth, columns)
    np.testing.assert_array_equal(in_fp16("fc", x, w), x @ w)


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "dilation"), [(3, 7, 2, 1), (9, 3, 2, 1), (70, 3, 3, 2), (130, 1, 1, 1)]
)
def test_convolution(channels, kernel, stride, dilation):
    x, w = whole(2, channels, 11, 14), whole(21, channels, kernel, kernel)
    attrs = {"strides": [stride] * 2, "paddings": [kernel // 2] * 4, "dilations": [dilation] * 2}
    np.testing.assert_array_equal(in_fp16("conv2d", x, w, **attrs), reference.conv2d(x, w, **attrs))


def test_a_long_sum_neither_stalls_nor_overflows():
    x, w = np.full((2, 20000), 4, "float32"), np.ones((20000, 8), "float32")
    np.testing.assert_array_equal(in_fp16("fc", x, w), np.full((2, 8), 80000))


def test_the_error_does_not_grow_with_the_depth():
    x, w = noise(16, 4096), noise(4096, 16)
    exact = x.astype(float) @ w
    assert 1e-5 < np.linalg.norm(in_fp16("fc", x, w) - exact) / np.linalg.norm(exact) < 2e-3


def test_a_predictor_says_what_it_runs_in():
    b = Builder()
    program = b.program(b.op("fc", {"Input": b.input("x", (1, 8)), "W": noise(8, 8)}))
    assert pl.Predictor(program, precision="low").precision == "float16"
