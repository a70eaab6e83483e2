import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise, run_op

import paddle_lite_py as pl

WINDOW = {"strides": [1, 2, 3], "dilations": [2, 1, 1], "paddings": [1, 0, 0, 2, 1, 1], "groups": 2}
X, WEIGHTS = noise(2, 4, 5, 4, 6), noise(6, 2, 2, 3, 2)


def test_conv3d_in_both_formats():
    padded = np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2), (1, 1)])
    expected = np.empty((2, 6, 4, 2, 3))
    for n, m, d, h, w in np.ndindex(expected.shape):
        window = padded[n, m // 3 * 2 :][:2, d : d + 3 : 2, 2 * h : 2 * h + 3, 3 * w : 3 * w + 2]
        expected[n, m, d, h, w] = np.vdot(window, WEIGHTS[m])
    assert_allclose(run_op("conv3d", {"Input": X, "Filter": WEIGHTS}, "Output", **WINDOW), expected, atol=1e-5)
    out = run_op("conv3d", {"Input": np.moveaxis(X, 1, -1), "Filter": WEIGHTS}, "Output", **WINDOW, data_format="NDHWC")
    assert_allclose(np.moveaxis(out, -1, 1), expected, atol=1e-5)


@pytest.mark.parametrize("size", [{"output_size": [5, 4, 6]}, {"output_padding": [0, 1, 0]}])
def test_conv3d_transpose_is_the_adjoint(size):
    forward = run_op("conv3d", {"Input": X, "Filter": WEIGHTS}, "Output", **WINDOW)
    other = noise(*forward.shape)
    back = run_op("conv3d_transpose", {"Input": other, "Filter": WEIGHTS}, "Output", **WINDOW, **size)
    assert back.shape == X.shape
    assert_allclose(np.vdot(back, X), np.vdot(other, forward), rtol=1e-4)


def test_the_filter_must_suit_the_channels():
    with pytest.raises(pl.Error, match="does not suit 4 channels in 1 groups"):
        run_op("conv3d", {"Input": X, "Filter": WEIGHTS}, "Output")
