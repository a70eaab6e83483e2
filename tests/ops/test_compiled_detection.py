"""Detection and sequence operators inside a program, where one instance serves runs whose results differ in size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import Builder, noise, run_op, run_tensors

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling


def kernels_of(predictor, feeds):
    return {event.kernel for event in profiling.record(predictor, feeds, 1)[0]}


def test_a_detector_follows_the_number_of_boxes_from_run_to_run_without_numpy():
    priors = np.float32([[0, 0, 2, 2], [4, 4, 6, 6], [0, 0, 2, 2]])
    net = Builder()
    deltas, scores = net.input("deltas", (1, 3, 4)), net.input("scores", (1, 1, 3))
    boxes = net.op("box_coder", {"PriorBox": priors, "TargetBox": deltas}, "OutputBox", code_type="decode_center_size")
    limits = {"background_label": -1, "nms_top_k": -1, "keep_top_k": -1, "score_threshold": 0.2}
    predictor = pl.Predictor(net.program(net.op("multiclass_nms", {"BBoxes": boxes, "Scores": scores}, **limits)))
    for given, expected in [
        ([0.5, 0.25, 0.75], [[0, 0.75, 0, 0, 2, 2], [0, 0.25, 4, 4, 6, 6]]),
        ([0, 0, 0], [[-1]]),
        ([0, 0.5, 0], [[0, 0.5, 4, 4, 6, 6]]),
    ]:
        feeds = {"deltas": np.zeros((1, 3, 4), "float32"), "scores": np.float32([[given]])}
        assert_array_equal(predictor.run(feeds)[0], expected)
    assert "numpy" not in kernels_of(predictor, feeds)


@pytest.mark.parametrize("op_type", ["roi_align", "roi_pool", "psroi_pool"])
def test_pooling_follows_new_counts_of_the_same_shape(op_type):
    net = Builder()
    inputs = {"X": net.input("x", (2, 1, 4, 4)), "ROIs": net.input("rois", (2, 4))}
    inputs["RoisNum"] = net.input("counts", (2,), "int32")
    predictor = pl.Predictor(net.program(net.op(op_type, inputs, output_channels=1)))
    x = np.stack([np.full((1, 4, 4), level, "float32") for level in (3, 7)])
    for counts, expected in [([2, 0], [3, 3]), ([1, 1], [3, 7]), ([0, 2], [7, 7])]:
        feeds = {"x": x, "rois": np.float32([[0, 0, 2, 2]] * 2), "counts": np.int32(counts)}
        assert_allclose(np.ravel(predictor.run(feeds)[0]), expected, rtol=1e-6)
    assert "numpy" not in kernels_of(predictor, feeds)


def test_lod_reset_follows_new_offsets_without_numpy():
    net = Builder()
    rows = net.op("lod_reset", {"X": net.input("x", (3, 1)), "Y": net.input("offsets", (3,), "int32")})
    predictor = pl.Predictor(net.program(net.op("sequence_pool", {"X": rows}, pooltype="SUM")))
    for offsets, expected in [([0, 1, 3], [[1], [6]]), ([0, 2, 3], [[3], [4]])]:
        feeds = {"x": np.float32([[1], [2], [4]]), "offsets": np.int32(offsets)}
        assert_array_equal(predictor.run(feeds)[0], expected)
    assert "numpy" not in kernels_of(predictor, feeds)


def test_padded_crf_decoding_follows_new_lengths_without_numpy():
    net = Builder()
    inputs = {"Emission": net.input("x", (1, 3, 2)), "Length": net.input("lengths", (1,), "int64")}
    paths = net.op("crf_decoding", {**inputs, "Transition": np.zeros((4, 2), "float32")}, "ViterbiPath")
    predictor = pl.Predictor(net.program(paths))
    for length, expected in [(3, [1, 1, 1]), (1, [1, 0, 0]), (0, [0, 0, 0])]:
        feeds = {"x": np.float32([[[0, 1]] * 3]), "lengths": np.int64([length])}
        assert_array_equal(predictor.run(feeds)[0], [expected])
    assert "numpy" not in kernels_of(predictor, feeds)


def test_a_recurrence_follows_weights_that_are_fed():
    net = Builder()
    inputs = {"Input": net.input("x", (3, 6), lod_level=1), "Weight": net.input("weights", (2, 6))}
    predictor = pl.Predictor(net.program(net.op("gru", inputs, "Hidden")))
    x = pl.LoDTensor(noise(3, 6), [[0, 3]])
    for weights in (noise(2, 6), noise(2, 6, seed=1)):
        alone = run_op("gru", {"Input": x, "Weight": weights}, "Hidden")
        assert_array_equal(predictor.run({"x": x, "weights": weights})[0], alone)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32"])
def test_ctc_align_keeps_the_type_of_its_tokens(dtype):
    out = run_op("ctc_align", {"Input": pl.LoDTensor(np.array([[2], [2], [0], [2]], dtype), [[0, 4]])}, "Output")
    assert out.dtype == dtype
    assert_array_equal(out, [[2], [2]])


def test_ctc_align_refuses_scores_in_place_of_tokens():
    with pytest.raises(pl.Error, match="one token for each step"):
        run_op("ctc_align", {"Input": pl.LoDTensor(noise(2, 5), [[0, 2]])}, "Output")


def test_proposals_need_a_height_and_a_width():
    inputs = {"Scores": noise(1, 1, 1, 1), "BboxDeltas": noise(1, 4, 1, 1), "ImShape": noise(1, 1)}
    inputs |= {"Anchors": noise(1, 4), "Variances": noise(1, 4)}
    with pytest.raises(pl.Error, match="a height and a width"):
        run_tensors("generate_proposals_v2", inputs, ["RpnRois"], pre_nms_topN=1, min_size=0.0, nms_thresh=0.0)
