import itertools

import numpy as np
import pytest
from reference import assert_close
from support import noise, run_op

import paddle_lite_py as pl

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize(("transpose_x", "transpose_y"), list(itertools.product([False, True], repeat=2)))
def test_matmul_around_tile_edges(transpose_x, transpose_y):
    for m, n, k in itertools.product((1, 3, 5, 13, 33), (1, 15, 16, 49, 65, 113), (1, 16, 35)):
        a, b = noise(2, 1, m, k), noise(3, k, n)
        x, y = (
            np.ascontiguousarray(v.swapaxes(-1, -2)) if flag else v for v, flag in ((a, transpose_x), (b, transpose_y))
        )
        actual = run_op("matmul", {"X": x, "Y": y}, transpose_X=transpose_x, transpose_Y=transpose_y, alpha=0.5)
        assert_close(actual, a.astype(float) @ b / 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shapes",
    [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 3, 1, 5), (5, 4)), ((3, 0), (0, 2)), ((0, 2), (2, 3))],
)
def test_matmul_follows_numpy_for_vectors_and_empty_tensors(shapes, dtype):
    x, y = (noise(*shape).astype(dtype) for shape in shapes)
    actual = run_op("matmul_v2", {"X": x, "Y": y})
    assert actual.dtype == dtype
    assert_close(actual, x @ y)


def test_bmm_refuses_matrices_that_do_not_fit():
    with pytest.raises(pl.Error, match=r"bmm.*\[3, 4\] and \[5, 2\]"):
        run_op("bmm", {"X": noise(2, 3, 4), "Y": noise(2, 5, 2)})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fc_and_mul_flatten_their_input(dtype):
    x, w, bias = noise(2, 3, 4, 250).astype(dtype), noise(1000, 70).astype(dtype), noise(70).astype(dtype)
    product = x.reshape(2, 3, 1000).astype(float) @ w
    actual = run_op("fc", {"Input": x, "W": w, "Bias": bias}, in_num_col_dims=2, activation_type="relu")
    assert_close(actual, np.maximum(product + bias, 0))
    actual = run_op("mul", {"X": x, "Y": w.reshape(4, 250, 7, 10)}, x_num_col_dims=2, y_num_col_dims=2)
    assert_close(actual, product.reshape(2, 3, 7, 10))


def test_mul_keeps_only_the_first_axis_by_default():
    x, y = noise(3, 2, 5), noise(10, 7)
    assert_close(run_op("mul", {"X": x, "Y": y}), x.reshape(3, 10).astype(float) @ y)
