import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import run_op, run_tensors

import paddle_lite_py as pl

# The first two overlap by 0.6.
BOXES = np.float32([[0, 0, 4, 1], [1, 0, 5, 1], [10, 0, 14, 1]])
KEEP_ALL = {"background_label": -1, "score_threshold": 0.0, "nms_top_k": -1, "keep_top_k": -1}


def iou(a, b, pixel):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = np.prod(sides + pixel) if (sides >= 0).all() else 0
    return shared / (np.prod(a[2:] - a[:2] + pixel) + np.prod(b[2:] - b[:2] + pixel) - shared)


def plain_nms(boxes, scores, attrs):
    """(class, index) of each detection: NMS run to its end in every class, and only then cut to the best."""
    found = []
    for label, row in enumerate(scores):
        ranked = sorted(np.flatnonzero(row > attrs["score_threshold"]), key=lambda index: -row[index])
        threshold, kept = attrs["nms_threshold"], []
        for index in ranked[: attrs["nms_top_k"]] if label != attrs["background_label"] else []:
            if all(iou(boxes[index], boxes[other], not attrs["normalized"]) <= threshold for other in kept):
                kept.append(index)
                threshold *= attrs["nms_eta"] if threshold > 0.5 else 1
        found += [(label, index) for index in kept]
    best = sorted(found, key=lambda pair: -scores[pair])[: attrs["keep_top_k"]]
    return [pair for pair in found if pair in best]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(8))
def test_multiclass_nms3_agrees_with_plain_nms_ties_included(seed, dtype):
    random = np.random.default_rng(seed)
    corners = random.random((2, 30, 2)) * 4
    boxes = np.concatenate([corners, corners + 3 + random.random((2, 30, 2))], axis=2).astype(dtype)
    scores = (random.integers(0, 9, (2, 3, 30)) / 8).astype(dtype)
    attrs = {"background_label": seed % 3 - 1, "score_threshold": 0.25, "nms_top_k": 12, "keep_top_k": 4 + 3 * seed}
    attrs |= {"nms_threshold": 0.7, "nms_eta": 0.8 if seed < 4 else 1.0, "normalized": seed % 2 == 0}
    out = run_tensors("multiclass_nms3", {"BBoxes": boxes, "Scores": scores}, ["Out", "Index", "NmsRoisNum"], **attrs)
    found = [(n, label, index) for n in range(2) for label, index in plain_nms(boxes[n], scores[n], attrs)]
    assert np.asarray(out["Out"]).dtype == dtype
    assert_array_equal(out["Out"], [[label, scores[n, label, at], *boxes[n, at]] for n, label, at in found])
    assert_array_equal(out["Index"], [[30 * n + index] for n, _, index in found])
    assert_array_equal(out["NmsRoisNum"], np.bincount([n for n, _, _ in found]))


@pytest.mark.parametrize("counted", [False, True])
def test_boxes_for_each_class_come_out_in_input_order(counted):
    boxes = np.stack([BOXES, BOXES + 100], axis=1)[[0, 1, 2, 0]]
    scores = np.float32([[0.5, 0], [0.6, 0], [0.9, 0], [0, 0.7]])
    inputs = {"BBoxes": pl.LoDTensor(boxes, [] if counted else [[0, 3, 3, 4]]), "Scores": scores}
    inputs |= {"RoisNum": np.int32([3, 0, 1])} if counted else {}
    out = run_tensors("multiclass_nms3" if counted else "multiclass_nms2", inputs, ["Out", "Index"], **KEEP_ALL)
    assert_allclose(out["Out"], [[0, 0.6, *BOXES[1]], [0, 0.9, *BOXES[2]], [1, 0.7, *BOXES[0] + 100]])
    assert_array_equal(out["Index"], [[2], [4], [7]])
    assert out["Out"].lod() == [[0, 2, 2, 3]]


def test_no_detections():
    inputs = {"BBoxes": BOXES[None], "Scores": np.float32([[[0, np.nan, 0]]])}
    assert_array_equal(run_op("multiclass_nms", inputs, **KEEP_ALL), [[-1]])
    for op_type in ("multiclass_nms2", "matrix_nms"):
        out = run_tensors(op_type, inputs, ["Out", "Index"], **KEEP_ALL)
        assert (out["Out"].shape(), out["Index"].shape(), out["Out"].lod()) == ([0, 6], [0, 1], [[0, 0]])


@pytest.mark.parametrize(("threshold", "kept"), [(0.24, 1), (0.26, 2)])
def test_concave_polygons(threshold, kept):
    # A dart of area 4 inside a square of area 16, wound the other way.
    polygons = np.float32([[[0, 0, 4, 0, 4, 4, 0, 4], [0, 4, 1, 1, 4, 0, 0, 0]]])
    inputs = {"BBoxes": polygons, "Scores": np.float32([[[0.9, 0.8]]])}
    assert_array_equal(run_op("multiclass_nms", inputs, **KEEP_ALL, nms_threshold=threshold)[:, 2:], polygons[0, :kept])


@pytest.mark.parametrize(("threshold", "kept"), [(0.5, [0, 2, 3, 4]), (0.6, [0, 1, 2, 3, 4])])
def test_nms_keeps_boxes_without_area(threshold, kept):
    boxes = np.concatenate([BOXES, np.ones((2, 4), "float32")])
    assert_array_equal(run_op("nms", {"Boxes": boxes}, "KeepBoxesIdxs", iou_threshold=threshold), kept)


@pytest.mark.parametrize(("gaussian", "decay"), [(False, 0.4), (True, np.exp(-2 * 0.36))])
def test_matrix_nms_lowers_overlapped_scores(gaussian, decay):
    inputs = {"BBoxes": BOXES[None], "Scores": np.float32([[[0.9, 0.8, 0.5]]])}
    out = run_tensors("matrix_nms", inputs, ["Out", "Index", "RoisNum"], **KEEP_ALL, use_gaussian=gaussian)
    assert_allclose(out["Out"], [[0, 0.9, *BOXES[0]], [0, 0.5, *BOXES[2]], [0, 0.8 * decay, *BOXES[1]]], rtol=1e-6)
    assert_array_equal(out["Index"], [[0], [2], [1]])
    assert len(run_op("matrix_nms", inputs, **KEEP_ALL, use_gaussian=gaussian, post_threshold=0.4)) == 2


@pytest.mark.parametrize("op_type", ["multiclass_nms3", "matrix_nms"])
@pytest.mark.parametrize("shape", [(1, 2, 4), (2, 3, 4), (1, 3, 5), (3, 4)])
def test_boxes_must_suit_the_scores(op_type, shape):
    with pytest.raises(pl.Error, match="shape"):
        run_op(op_type, {"BBoxes": np.ones(shape, "float32"), "Scores": np.ones((1, 2, 3), "float32")}, **KEEP_ALL)


@pytest.mark.parametrize("op_type", ["multiclass_nms3", "matrix_nms"])
@pytest.mark.parametrize(("score_type", "box_type"), [("float32", "float64"), ("float64", "float32")])
def test_scores_and_boxes_of_different_precision_give_the_wider(op_type, score_type, box_type):
    boxes = np.array([[[0, 0, 1, 1], [2, 2, 3, 3]]], box_type)
    inputs = {"BBoxes": boxes, "Scores": np.array([[[0.25, 0.5]]], score_type)}
    out = run_op(op_type, inputs, background_label=-1, nms_top_k=-1, keep_top_k=-1, score_threshold=0.0)
    assert out.dtype == np.float64
    assert_array_equal(out, [[0, 0.5, 2, 2, 3, 3], [0, 0.25, 0, 0, 1, 1]])
