import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import noise, run_op, run_tensors

import paddle_lite_py as pl


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    ("attrs", "pad", "expected"),
    [
        ({"pooling_type": "max"}, 1, [-1, -2, -4]),
        ({"pooling_type": "avg"}, 1, [-1, -2.5, -4.5]),
        ({"pooling_type": "avg", "exclusive": False}, 1, [-0.5, -2.5, -4.5]),
        ({"pooling_type": "avg"}, 0, [-1.5, -3.5]),
        ({"pooling_type": "avg", "ceil_mode": True}, 0, [-1.5, -3.5, -5]),
        ({"pooling_type": "avg", "adaptive": True}, 0, [-2, -4]),
        ({"pooling_type": "avg", "global_pooling": True}, 1, [-3]),
    ],
)
def test_pool3d_along_each_axis(axis, attrs, pad, expected):
    ksize, paddings, shape = [1] * 3, [0] * 3, [1] * 5
    ksize[axis], paddings[axis], shape[2 + axis] = 2, pad, -1
    x = -np.arange(1, 6, dtype="float32").reshape(shape)
    out = run_op("pool3d", {"X": x}, ksize=ksize, strides=ksize, paddings=paddings, **attrs)
    assert_allclose(out, np.reshape(expected, shape))


def test_pool3d_channels_last():
    x = noise(1, 4, 4, 4, 3)
    out = run_op("pool3d", {"X": x}, pooling_type="max", ksize=[2] * 3, strides=[2] * 3, data_format="NDHWC")
    assert_array_equal(out, x.reshape(1, 2, 2, 2, 2, 2, 2, 3).max(axis=(2, 4, 6)))


@pytest.mark.parametrize("rank", [2, 3])
def test_unpool_returns_the_first_maximum_to_its_place(rank):
    shape, window = (1,) * rank, [1] * (rank - 2) + [2, 2]
    x = np.float32([[1, 7, 3, 2], [7, 0, 4, 5]]).reshape(*shape, 2, 4)
    out = run_tensors(f"max_pool{rank}d_with_index", {"X": x}, ["Out", "Mask"], ksize=window, strides=window)
    assert_array_equal(out["Out"], np.reshape([7, 5], (*shape, 1, 2)))
    assert_array_equal(out["Mask"], np.reshape([1, 7], (*shape, 1, 2)))
    op_type = "unpool" if rank == 2 else "unpool3d"
    restored = run_op(op_type, {"X": out["Out"], "Indices": out["Mask"]}, ksize=window, strides=window)
    assert_array_equal(restored, np.reshape([0, 7, 0, 0, 0, 0, 0, 5], x.shape))


@pytest.mark.parametrize("index", [-1, 6])
def test_unpool_checks_indices(index):
    with pytest.raises(pl.Error, match=r"outside an output of \[2, 3\]"):
        run_op("unpool", {"X": noise(1, 1, 1, 1), "Indices": np.int32([[[[index]]]])}, output_size=[2, 3])


def test_average_of_a_window_past_the_end_is_zero():
    attrs = {"pooling_type": "avg", "ksize": [1, 1, 1], "strides": [1, 1, 3], "ceil_mode": True}
    assert run_op("pool3d", {"X": np.ones((1, 1, 1, 1, 5), "float32")}, **attrs).ravel().tolist() == [1, 1, 0]


def test_maximum_of_an_empty_window_is_the_lowest_float32_even_in_float64():
    attrs = {"ksize": [1, 1], "strides": [1, 3], "ceil_mode": True}
    result = run_op("max_pool2d_with_index", {"X": np.ones((1, 1, 1, 2))}, **attrs)
    assert result.ravel().tolist() == [1, float(np.finfo("float32").min)]
