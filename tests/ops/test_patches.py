import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import noise, run_op, run_tensors

import paddle_lite_py as pl

IMAGE = np.arange(1, 7, dtype="float32").reshape(1, 1, 2, 3)


def test_unfold_pads_top_left_bottom_right():
    out = run_op("unfold", {"X": IMAGE}, "Y", kernel_sizes=[2, 2], paddings=[0, 1, 0, 0], dilations=[1, 2])
    assert_array_equal(out, [[[0, 1], [2, 3], [0, 4], [5, 6]]])


def test_fold_is_the_adjoint_of_unfold():
    attrs = {"kernel_sizes": [3, 2], "strides": [2, 1], "paddings": [1, 0, 2, 1], "dilations": [1, 2]}
    x = noise(2, 3, 7, 6).astype("float64")
    columns = run_op("unfold", {"X": x}, "Y", **attrs)
    other = noise(*columns.shape).astype("float64")
    folded = run_op("fold", {"X": other}, "Y", **attrs, output_sizes=[7, 6])
    assert_allclose(np.vdot(folded, x), np.vdot(other, columns))


def test_im2sequence_makes_a_sequence_of_each_image():
    x = np.concatenate([IMAGE, -IMAGE])
    out = run_tensors("im2sequence", {"X": x}, kernels=[2, 1], strides=[1, 2])["Out"]
    assert_array_equal(out, [[1, 4], [3, 6], [-1, -4], [-3, -6]])
    assert out.lod() == [[0, 2, 4]]


def test_im2sequence_stops_at_each_images_real_size():
    inputs = {"X": np.concatenate([IMAGE, -IMAGE]), "Y": np.float32([[4, 3], [4, 2]])}
    out = run_tensors("im2sequence", inputs, kernels=[2, 1], out_stride=[2, 2])["Out"]
    assert_array_equal(out, [[1, 4], [2, 5], [-1, -4]])
    assert out.lod() == [[0, 2, 3]]


@pytest.mark.parametrize(("kernel", "stride1", "stride2"), [(1, 1, 1), (3, 1, 2), (1, 2, 2)])
def test_correlation(kernel, stride1, stride2):
    first, second = noise(1, 2, 4, 5), noise(1, 2, 4, 5, seed=1)
    attrs = {"pad_size": 3, "max_displacement": 3, "kernel_size": kernel, "stride1": stride1, "stride2": stride2}
    out = run_op("correlation", {"Input1": first, "Input2": second}, "Output", **attrs)
    moves = [move for move in range(-3, 4) if move % stride2 == 0]
    padded = np.pad(second[0], [(0, 0), (3, 3), (3, 3)])
    products = np.array([first[0] * padded[:, 3 + dy : 7 + dy, 3 + dx : 8 + dx] for dy in moves for dx in moves])
    expected = [
        [products[:, :, y : y + kernel, x : x + kernel].mean(axis=(1, 2, 3)) for x in range(0, 6 - kernel, stride1)]
        for y in range(0, 5 - kernel, stride1)
    ]
    assert_allclose(out[0].transpose(1, 2, 0), expected, atol=1e-6)


def test_the_window_must_fit():
    with pytest.raises(pl.Error, match=r"window of \[3, 3\] does not fit in \[2, 3\]"):
        run_op("unfold", {"X": IMAGE}, "Y", kernel_sizes=[3, 3])
