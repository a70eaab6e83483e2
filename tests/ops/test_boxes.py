import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import noise, run_op, run_tensors

import paddle_lite_py as pl

PRIORS = np.float32([[0, 0, 4, 2], [2, 2, 4, 6]])


def test_box_clip_uses_each_images_original_size():
    boxes = pl.LoDTensor(np.float32([[-1, 2, 30, 30]] * 2), [[0, 1, 2]])
    # 25 / 2 rounds up to 13.
    out = run_tensors("box_clip", {"Input": boxes, "ImInfo": np.float32([[25, 20, 2], [8, 9, 1]])}, ["Output"])
    assert_array_equal(out["Output"], [[0, 2, 9, 12], [0, 2, 8, 7]])
    assert out["Output"].lod() == [[0, 1, 2]]


def test_box_coder_encodes_every_target_against_every_prior():
    inputs = {"PriorBox": PRIORS, "TargetBox": np.float32([[2, 0, 6, 4]])}
    out = run_op("box_coder", inputs, "OutputBox", variance=[0.5, 0.5, 1, 1])
    assert_allclose(out, [[[1, 1, 0, np.log(2)], [1, -1, np.log(2), 0]]], rtol=1e-6)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("normalized", "expected"),
    [(True, [[2, -1, 6, 3], [3, 0, 5, 8]]), (False, [[2.5, -1.5, 6.5, 3.5], [3.5, -0.5, 5.5, 8.5]])],
)
def test_box_coder_decodes(axis, normalized, expected):
    deltas = np.expand_dims(np.float32([[1, 0, 0, 2 * np.log(2)]] * 2), axis)
    inputs = {"PriorBox": PRIORS, "PriorBoxVar": np.full((2, 4), 0.5, "float32"), "TargetBox": deltas}
    out = run_op("box_coder", inputs, "OutputBox", code_type="decode_center_size", axis=axis, box_normalized=normalized)
    assert_allclose(out, np.expand_dims(expected, axis), atol=1e-6)


@pytest.mark.parametrize(
    ("code", "encoded", "expected"),
    [
        ("corner", True, [1, 2, 4, 2]),
        ("corner", False, [0.5, 1, 4, 2]),
        ("corner_size", False, [2, 2, 4, 2]),
        ("center_size", False, [2, 2, 6, 4]),
    ],
)
def test_decode_bboxes(code, encoded, expected):
    inputs = {"Loc": np.float32([[1, 2, 0, 0]]), "Prior": np.float32([[PRIORS[0], [0.5] * 4]])}
    out = run_op("decode_bboxes", inputs, "Bbox", num_priors=1, code_type=code, variance_encoded_in_target=encoded)
    assert_allclose(out, [expected])


@pytest.mark.parametrize(("normalized", "expected"), [(True, [1, 0]), (False, [1, 3 / 27])])
def test_iou_similarity(normalized, expected):
    assert_allclose(run_op("iou_similarity", {"X": PRIORS[:1], "Y": PRIORS}, box_normalized=normalized), [expected])


@pytest.mark.parametrize(("kind", "last"), [("bipartite", -1), ("per_prediction", 0)])
def test_bipartite_match_takes_the_closest_pair_first(kind, last):
    matrix = pl.LoDTensor(np.float32([[0.8, 0.9, 0.6], [0.2, 0.7, 0.1], [0, 0, 0.3]]), [[0, 2, 2, 3]])
    slots = ["ColToRowMatchIndices", "ColToRowMatchDist"]
    rows, distances = run_tensors("bipartite_match", {"DistMat": matrix}, slots, match_type=kind).values()
    assert_array_equal(rows, [[1, 0, last], [-1, -1, -1], [-1, -1, 0]])
    assert_allclose(distances, [[0.2, 0.9, 0.6 * (last + 1)], [0, 0, 0], [0, 0, 0.3]])


def test_polygon_box_transform():
    out = run_op("polygon_box_transform", {"Input": np.ones((1, 4, 2, 2), "float32")}, "Output")
    assert_array_equal(out[0], [[[-1, 3], [-1, 3]], [[-1, -1], [3, 3]]] * 2)


YOLO = {"anchors": [8, 32], "class_num": 2, "downsample_ratio": 16, "conf_thresh": 0.3}


@pytest.mark.parametrize(("clip", "box"), [(False, [56, -16, 88, 48]), (True, [56, 0, 88, 31])])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_yolo_box_scales_to_the_image_and_zeroes_unsure_cells(clip, box, dtype):
    x = np.zeros((1, 7, 1, 2), dtype)
    x[0, 4, 0, 0] = -5
    x[0, [2, 6], 0, 1] = np.log([4 / 3, 3])
    inputs = {"X": x, "ImgSize": np.int32([[32, 96]])}
    out = run_tensors("yolo_box", inputs, ["Boxes", "Scores"], **YOLO, clip_bbox=clip)
    assert_allclose(out["Boxes"], [[[0] * 4, box]], rtol=1e-6)
    assert_allclose(out["Scores"], [[[0, 0], [0.25, 0.375]]], rtol=1e-6)


def test_yolo_box_mixes_in_the_predicted_iou():
    x = np.zeros((1, 8, 1, 1), "float32")
    x[0, 0] = np.log(3)
    out = run_tensors("yolo_box", {"X": x, "ImgSize": np.int32([[9, 9]])}, ["Boxes", "Scores"], **YOLO, iou_aware=True)
    assert_allclose(out["Scores"], np.full((1, 1, 2), np.sqrt(0.5 * 0.75) / 2), rtol=1e-6)


def test_yolo_box_names_the_channels_it_expects():
    with pytest.raises(pl.Error, match=r"expected \[N, 7, H, W\]"):
        run_tensors("yolo_box", {"X": noise(1, 9, 2, 2), "ImgSize": np.int32([[9, 9]])}, ["Boxes", "Scores"], **YOLO)
