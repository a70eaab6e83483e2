"""The heads of detectors, against the CPU's."""

import numpy as np
import pytest
from support import Builder, noise, single


@pytest.mark.parametrize("attrs", [{}, {"clip_bbox": False, "scale_x_y": 1.1}, {"iou_aware": True}])
def test_yolo_box(agrees, attrs):
    x = noise(2, 2 * (5 + 3) + 2 * ("iou_aware" in attrs), 4, 5)
    feeds = {"X": x, "ImgSize": np.int32([[120, 160], [333, 90]])}
    attrs = attrs | {"anchors": [10, 13, 90, 60], "class_num": 3, "conf_thresh": 0.4}
    agrees(*single("yolo_box", feeds, {}, ["Boxes", "Scores"], **attrs))


def detector(op_type, count, threshold):
    """The scores come from a kernel, and many are equal."""
    b = Builder()
    scores = b.op("abs", {"X": b.input("scores", (2, 3, count))})
    inputs = {"Scores": scores, "BBoxes": b.input("boxes", (2, count, 4))}
    outputs = {"Out": b.declare(), "Index": b.declare()}
    b.block.append_op(op_type, inputs, outputs, score_threshold=threshold, nms_top_k=200, keep_top_k=150)
    corners = noise(2, count, 2)
    boxes = np.concatenate([corners, corners + 0.5], axis=2)
    return b.program(*outputs.values()), np.round(16 * noise(2, 3, count)) / 16, boxes


@pytest.mark.parametrize("op_type", ["multiclass_nms3", "matrix_nms"])
@pytest.mark.parametrize(
    ("count", "threshold"),
    [pytest.param(300, 1.5, id="few"), pytest.param(5, 9.0, id="none"), pytest.param(9000, 1.25, id="two downloads")],
)
def test_only_the_scores_over_the_threshold_come_home(agrees, op_type, count, threshold):
    events = agrees(*detector(op_type, count, threshold))
    assert "download" not in [event.types for event in events]


def test_scores_in_half(agrees):
    agrees(*detector("multiclass_nms3", 300, 1.5), precision="low")


@pytest.mark.parametrize("op_type", ["multiclass_nms3", "matrix_nms"])
def test_all_scores_come_home_if_many_pass(agrees, op_type):
    agrees(*detector(op_type, 300, 0.25), on_cpu=[op_type])
