"""NaN, infinity and empty batches. The expected values are Paddle 3.3.1's."""

import numpy as np
import pytest
from numpy import inf, nan
from support import noise, run_op, run_tensors

import paddle_lite_py as pl
from paddle_lite_py import express as E

pytestmark = pytest.mark.usefixtures("isa")
each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, equal_nan=True)


@each_float
@pytest.mark.parametrize(
    ("op_type", "expected"),
    {
        "relu": [0, inf, 0],
        "relu6": [nan, 6, 0],
        "leaky_relu": [nan, inf, -inf],
        "hard_swish": [nan, inf, nan],
        "hard_sigmoid": [nan, 1, 0],
        "softshrink": [nan, nan, nan],
        "hard_shrink": [nan, inf, -inf],
        "thresholded_relu": [nan, inf, nan],
        "logsigmoid": [nan, 0, nan],
    }.items(),
)
def test_activations(op_type, expected, dtype):
    same(run_op(op_type, {"X": np.array([nan, inf, -inf] * 13, dtype)}), expected * 13)


@pytest.mark.parametrize("side", [1, 3])
def test_a_fused_relu_makes_zero_of_nan(side):
    program = E.build(E.relu(E.conv2d(E.input([1, 32, 16, 16]), noise(24, 32, side, side))))
    assert not pl.Predictor(program).run(np.full((1, 32, 16, 16), nan, "float32"))[0].any()


@each_float
@pytest.mark.parametrize("which", ["max", "min"])
def test_extremes_pass_nan_on(which, dtype):
    rows = noise(3, 37).astype(dtype)
    rows[0, 20] = rows[1, 36] = nan
    same(run_op(f"reduce_{which}", {"X": rows}, dim=[1]), getattr(rows, which)(1))
    same(run_op(f"elementwise_{which}", {"X": rows[0], "Y": rows[1]}), getattr(rows[:2], which)(0))


@each_float
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_never_gives_zero(axis, dtype):
    rows = np.array([[-inf, 1, 2], [0, -100, -1000], [nan, 1, 2]], dtype)
    expected = [[1.1724797e-28, 0.26894142, 0.73105858], [1, 1.6038109e-28, 1.6038109e-28], [nan] * 3]
    same(run_op("softmax", {"X": rows.swapaxes(1, axis).copy()}, axis=axis).swapaxes(1, axis), expected)


@each_float
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [3, 64, 67])
def test_softmax_of_a_masked_row_is_uniform(isa, length, axis, dtype):
    rows = np.full((20, length), -inf, dtype)
    result = run_op("softmax", {"X": rows.swapaxes(1, axis).copy()}, axis=axis)
    same(result.swapaxes(1, axis), np.full(rows.shape, 1 / length))


@each_float
def test_a_padded_query_attends_to_every_key_alike(isa, dtype):
    q, k, v = (noise(5, 8, seed=seed).astype(dtype) for seed in range(3))
    mask = np.zeros((5, 5), dtype)
    mask[4] = -inf
    result = run_op("attention", {"Q": q, "K": k, "V": v, "Mask": mask}, k_axes=[1, 0])
    np.testing.assert_allclose(result[4], v.mean(0), atol=1e-6)


def test_softmax_of_a_scalar_is_one():
    assert run_op("softmax", {"X": np.array(nan, "float32")}) == 1
    assert run_op("log_softmax", {"X": np.array(nan, "float32")}) == 0


def test_logsumexp():
    same(run_op("logsumexp", {"X": np.float32([[inf, 1], [-inf, 1], [-inf, -inf]])}, axis=[1]), [nan, 1, nan])


def test_pooling_with_index_passes_over_nan():
    x = np.float32([nan, 1, nan, nan]).reshape(1, 1, 1, 4)
    pooled = run_tensors("max_pool2d_with_index", {"X": x}, ["Out", "Mask"], ksize=[1, 2], strides=[1, 2])
    assert np.ravel(pooled["Out"]).tolist() == [1, np.finfo("float32").min]
    assert np.ravel(pooled["Mask"]).tolist() == [1, -1]


def test_searchsorted_puts_what_is_not_finite_last():
    inputs = {"SortedSequence": np.float32([1, 2, 3]), "Values": np.float32([nan, inf, -inf, 0])}
    assert run_op("searchsorted", inputs).tolist() == [3, 3, 3, 0]


def test_the_gaps_of_a_transposed_convolution_stay_zero():
    inputs = {"Input": np.full((1, 2, 3, 3), nan, "float32"), "Filter": noise(2, 4, 1, 1)}
    expected = np.zeros((1, 4, 5, 5))
    expected[..., ::2, ::2] = nan
    same(run_op("conv2d_transpose", inputs, "Output", strides=[2, 2]), expected)


@pytest.mark.parametrize("op_type", ["median", "nanmedian"])
def test_medians_of_an_empty_batch(op_type):
    assert run_op(op_type, {"X": noise(0, 3, 4)}, axis=[1], keepdim=False).shape == (0, 4)
    same(run_op(op_type, {"X": noise(0, 2)}, axis=[0], keepdim=False), [nan, nan])
