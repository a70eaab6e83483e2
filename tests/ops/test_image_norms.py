import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise, run_op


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
