import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise, run_op, run_tensors

import paddle_lite_py as pl


@pytest.mark.parametrize(("data_format", "shape"), [("NCHW", (1, 4, 1, 1)), ("NHWC", (1, 1, 1, 4))])
def test_lrn_sums_squares_of_neighbouring_channels(data_format, shape):
    x = np.float32([1, 2, 3, 4]).reshape(shape)
    out = run_op("lrn", {"X": x}, n=3, k=1.0, alpha=0.5, beta=0.5, data_format=data_format)
    assert_allclose(out, x / np.sqrt(1 + 0.5 * np.reshape([5, 14, 29, 25], shape)), rtol=1e-6)


@pytest.mark.parametrize("dim", [0, 1])
def test_spectral_norm_converges_on_the_largest_singular_value(dim):
    weight = noise(3, 4, 2)
    matrix = weight.swapaxes(0, dim).reshape(weight.shape[dim], -1)
    inputs = {"Weight": weight, "U": noise(matrix.shape[0]), "V": noise(matrix.shape[1])}
    assert_allclose(run_op("spectral_norm", inputs, dim=dim, power_iters=99), weight / np.linalg.norm(matrix, 2), 1e-5)


def standardized(x, groups, epsilon):
    grouped = x.astype("float64").reshape(len(x), groups, -1)
    mean, variance = grouped.mean(axis=2), grouped.var(axis=2)
    return ((grouped - mean[..., None]) / np.sqrt(variance[..., None] + epsilon)).reshape(x.shape), mean, variance


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("shape", "groups"),
    [((2, 6), 2), ((2, 6, 17), 1), ((2, 34, 3, 5), 17), ((1, 4, 2, 3, 4), 4), ((2, 14, 190, 191), 7)],
)
def test_group_norm(shape, groups, layout):
    x, scale, bias = noise(*shape) + 5, noise(shape[1]), noise(shape[1], seed=1)
    axis = 1 if layout == "NCHW" else -1
    inputs = {"X": np.moveaxis(x, 1, axis), "Scale": scale, "Bias": bias}
    out = run_tensors("group_norm", inputs, ["Y", "Mean", "Variance"], groups=groups, epsilon=0.1, data_layout=layout)
    y, mean, variance = standardized(x, groups, 0.1)
    assert_allclose(np.moveaxis(np.asarray(out["Y"]), axis, -1), np.moveaxis(y, 1, -1) * scale + bias, atol=2e-5)
    assert_allclose(out["Mean"], mean, rtol=1e-5)
    assert_allclose(out["Variance"], variance, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_instance_norm_saves_the_inverse_deviation(dtype):
    x = noise(2, 3, 4, 5).astype(dtype)
    out = run_tensors("instance_norm", {"X": x}, ["Y", "SavedMean", "SavedVariance"])
    y, mean, variance = standardized(x, 3, 1e-5)
    assert np.asarray(out["Y"]).dtype == dtype
    assert_allclose(out["Y"], y, atol=1e-5)
    assert_allclose(out["SavedMean"], mean.ravel(), atol=1e-6)
    assert_allclose(out["SavedVariance"], (variance.ravel() + 1e-5) ** -0.5, rtol=1e-5)


@pytest.mark.parametrize("groups", [0, 4, 12])
def test_groups_must_divide_the_channels(groups):
    with pytest.raises(pl.Error, match=f"6 channels do not divide into {groups} groups"):
        run_op("group_norm", {"X": noise(1, 6, 2, 2)}, "Y", groups=groups)
