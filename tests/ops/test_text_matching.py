import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise, run_op, run_tensors

import paddle_lite_py as pl


def sequences(rows, *offsets):
    array = np.array(rows, "float32")
    return pl.LoDTensor(array.reshape(len(array), -1), [offsets])


def blank(*offsets):
    return sequences([0] * offsets[-1], *offsets)


def test_match_matrix_tensor():
    x, y, weights = noise(3, 4), noise(5, 4), noise(4, 2, 4)
    inputs = {"X": sequences(x, 0, 2, 3), "Y": sequences(y, 0, 1, 5), "W": weights}
    out = run_tensors("match_matrix_tensor", inputs, dim_t=2)["Out"]
    images = [np.einsum("ia,atb,jb->tij", left, weights, right) for left, right in ((x[:2], y[:1]), (x[2:], y[1:]))]
    assert_allclose(np.ravel(out), np.concatenate(images, axis=None), atol=1e-5)
    assert out.lod() == [[0, 4, 12]]


def test_var_conv_2d_on_images_of_different_sizes():
    # A 2x3 image, an empty one and a 1x1 one. The kernel adds ten times the left neighbour.
    inputs = {
        "X": sequences([1, 2, 3, 4, 5, 6, 7], 0, 6, 6, 7),
        "ROW": blank(0, 2, 2, 3),
        "COLUMN": blank(0, 3, 4, 5),
        "W": np.array([[10, 1]], "float32"),
    }
    out = run_tensors("var_conv_2d", inputs, KernelW=2, StrideW=2)["Out"]
    assert (np.ravel(out).tolist(), out.lod()) == ([1, 23, 4, 56, 7], [[0, 4, 4, 5]])


def test_topk_avg_pooling_divides_by_k_even_in_a_short_row():
    inputs = {"X": sequences([1, 5, 4, 2], 0, 4), "ROW": blank(0, 1), "COLUMN": blank(0, 2)}
    out = run_tensors("sequence_topk_avg_pooling", inputs, ["Out", "pos"], channel_num=2, topks=[1, 3])
    assert np.asarray(out["Out"]).tolist() == [[5, 2, 4, 2]]
    assert np.asarray(out["pos"]).tolist() == [1, 0, -1, 0, 1, -1]


@pytest.mark.parametrize("op_type", ["search_fc", "search_seq_fc"])
def test_search_fc(op_type):
    inputs = {"X": sequences([[1, 2]], 0, 1), "W": np.array([[1, 10], [-1, 0]], "float32"), "b": np.full(2, 0.5, "f")}
    assert run_op(op_type, inputs).tolist() == [[21.5, -0.5]]
    assert run_op(op_type, inputs, fuse_relu=True).tolist() == [[21.5, 0]]


def test_search_seq_softmax_is_per_row():
    out = run_op("search_seq_softmax", {"X": sequences(np.log([[1, 3], [2, 2]]), 0, 2)})
    assert_allclose(out, [[0.25, 0.75], [0.5, 0.5]], 1e-6)


def test_search_aligned_mat_mul():
    x, y = noise(4, 3), noise(6, 3)
    inputs = {"X": sequences(x, 0, 2, 4), "Y": sequences(y, 0, 3, 6)}
    out = run_tensors("search_aligned_mat_mul", inputs, transpose_Y=True, alpha=2.0)["Out"]
    assert_allclose(out, 2 * np.vstack([x[:2] @ y[:3].T, x[2:] @ y[3:].T]), atol=1e-5)
    assert out.lod() == [[0, 2, 4]]
    with pytest.raises(pl.Error, match="equally long"):
        run_op("search_aligned_mat_mul", {**inputs, "X": sequences(x, 0, 1, 4)})


def test_attention_mask_covers_only_trailing_padding():
    inputs = {"X": sequences(np.ones((4, 3)), 0, 1, 2, 3, 4), "Y": sequences([9, 0, 9, 0, 9, 9], 0, 3, 6)}
    out = run_tensors("search_attention_padding_mask", inputs, ["Out", "pad_begin"], pad_id=9, mask=-5.0)
    assert np.asarray(out["Out"]).tolist() == [[1, 1, -5], [1, -5, -5]] * 2
    assert np.asarray(out["pad_begin"]).tolist() == [2, 1]


def test_group_padding_and_depadding_are_inverses():
    x = sequences([1, 2, 3], 0, 1, 3)
    out = run_tensors("search_group_padding", {"X": x}, ["Out_emb_padding", "Out_new", "Out_padding"], pad_id=9)
    assert (np.ravel(out["Out_emb_padding"]).tolist(), out["Out_emb_padding"].lod()) == ([1, 0, 2, 3], [[0, 2, 4]])
    assert np.ravel(out["Out_padding"]).tolist() == [0, 9, 0, 0]
    back = run_tensors("search_seq_depadding", {"Pad": out["Out_emb_padding"], "Src": out["Out_new"]})["Out"]
    assert (np.ravel(back).tolist(), back.lod()) == ([1, 2, 3], x.lod())
