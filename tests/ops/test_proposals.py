import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import run_tensors

import paddle_lite_py as pl

ANCHORS = np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 40, 40], [5, 5, 6, 6]])
LIMITS = {"pre_nms_topN": 10, "post_nms_topN": 10, "nms_thresh": 0.5, "min_size": 3.0}


def rpn_inputs(**image):
    """Two cells of two anchors. The third anchor moves right by a tenth of its width."""
    deltas = np.zeros((1, 8, 1, 2), "float32")
    deltas[0, 0, 0, 1] = 0.2
    scores = np.float32([0.6, 0.7, 0.8, 0.9]).reshape(1, 2, 1, 2)
    return {"Scores": scores, "BboxDeltas": deltas, "Anchors": ANCHORS, "Variances": ANCHORS * 0 + 0.5, **image}


@pytest.mark.parametrize(("limit", "count"), [({}, 2), ({"post_nms_topN": 1}, 1), ({"pre_nms_topN": 2}, 1)])
def test_proposals_are_decoded_clipped_filtered_and_suppressed(limit, count):
    slots, inputs = ["RpnRois", "RpnRoiProbs", "RpnRoisNum"], rpn_inputs(ImShape=np.float32([[35, 50]]))
    out = run_tensors("generate_proposals_v2", inputs, slots, **LIMITS | limit, pixel_offset=False)
    assert_allclose(out["RpnRois"], [[1, 0, 11, 10], [22, 20, 42, 35]][:count])
    assert_allclose(out["RpnRoiProbs"], [[0.8], [0.7]][:count])
    assert_array_equal(out["RpnRoisNum"], [count])


def test_fluid_proposals_measure_size_in_the_original_image():
    inputs = rpn_inputs(ImInfo=np.float32([[35, 50, 6]]))
    out = run_tensors("generate_proposals", inputs, ["RpnRois", "RpnRoisLod"], **LIMITS)
    assert_allclose(out["RpnRois"], [[22.1, 20, 42.1, 34]], rtol=1e-6)
    assert out["RpnRois"].lod() == [[0, 1]]


@pytest.mark.parametrize(("slot", "count"), [("RpnRoisNum", 1), ("RpnRoisLod", 0)])
def test_an_image_without_proposals(slot, count):
    inputs = rpn_inputs(ImInfo=np.float32([[35, 50, 100]]))
    out = run_tensors("generate_proposals", inputs, ["RpnRois", slot], **LIMITS)
    assert_array_equal(out["RpnRois"], np.zeros((count, 4)))
    assert_array_equal(out[slot], [count])


def test_distribute_fpn_proposals_by_size():
    rois = np.float32([[0, 0, side, side] for side in (900, 10, 224, 223)])
    slots = {"MultiFpnRois": 4, "MultiLevelRoIsNum": 4, "RestoreIndex": None}
    attrs = {"min_level": 1, "max_level": 4, "refer_level": 4, "refer_scale": 224, "pixel_offset": False}
    out = run_tensors("distribute_fpn_proposals", {"FpnRois": rois, "RoisNum": np.int32([2, 2])}, slots, **attrs)
    assert [np.asarray(level)[:, 2].tolist() for level in out["MultiFpnRois"]] == [[10], [], [223], [900, 224]]
    assert_array_equal(out["MultiLevelRoIsNum"], [[1, 0], [0, 0], [0, 1], [1, 1]])
    assert out["MultiFpnRois"][2].lod() == [[0, 0, 1]]
    assert_array_equal(out["RestoreIndex"], [[2], [0], [3], [1]])


def test_collect_fpn_proposals_groups_the_best_by_image():
    lod = [[0, 1, 1, 2]]
    inputs = {
        "MultiLevelRois": [pl.LoDTensor(ANCHORS[:2], lod), pl.LoDTensor(ANCHORS[2:], lod)],
        "MultiLevelScores": [pl.LoDTensor(np.float32(scores), lod) for scores in ([[0.1], [0.8]], [[0.5], [0.9]])],
    }
    out = run_tensors("collect_fpn_proposals", inputs, ["FpnRois", "RoisNum"], post_nms_topN=3)
    assert_array_equal(out["FpnRois"], ANCHORS[[2, 3, 1]])
    assert_array_equal(out["RoisNum"], [1, 0, 2])


def test_retinanet_merges_levels_and_spares_the_last_from_the_threshold():
    inputs = {
        "Anchors": [ANCHORS[:2], ANCHORS[2:3]],
        "BBoxes": [np.zeros((1, 2, 4), "float32"), np.zeros((1, 1, 4), "float32")],
        "Scores": [np.float32([[[0.9, 0.2], [0.8, 0.6]]]), np.float32([[[0.1, 0]]])],
        "ImInfo": np.float32([[36, 60, 2]]),
    }
    out = run_tensors("retinanet_detection_output", inputs, score_threshold=0.5, nms_top_k=9, keep_top_k=9)["Out"]
    assert_allclose(out, [[1, 0.9, 0, 0, 5, 5], [2, 0.6, 0.5, 0, 5.5, 5], [1, 0.1, 10, 10, 20, 17]])
    assert out.lod() == [[0, 3]]
