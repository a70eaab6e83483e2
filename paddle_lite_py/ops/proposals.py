"""The stages of pyramid detectors that choose boxes from all of their levels."""

import numpy as np

from .._native.box_coding import decode_boxes
from .._native.nms import best_boxes
from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ._operands import check_shape, image_offsets, offsets_of, real, real_type
from ._rules import promoted
from .boxes import clip_to_image, original_size


def _image_of_each_row(offsets: list[int]) -> np.ndarray:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


@register("collect_fpn_proposals")
class CollectFpnProposals(Operator):
    """The best boxes of the whole batch, grouped by image."""

    def _infer(self) -> None:
        self._declare("FpnRois", (UNKNOWN, 4), promoted(self, "MultiLevelRois"), lod_level=1)
        self._declare("RoisNum", (UNKNOWN,), np.int32)

    def compute(self) -> None:
        levels = self.input_list("MultiLevelRois")
        rois = check_shape("MultiLevelRois", np.concatenate(levels), "R", 4)
        scores = check_shape("MultiLevelScores", np.concatenate(self.input_list("MultiLevelScores"), None), len(rois))
        grouped = "MultiLevelScores" if self.lod("MultiLevelScores") else "MultiLevelRois"
        offsets = [image_offsets(self, grouped, "MultiLevelRoIsNum", level) for level in range(len(levels))]
        images = np.concatenate([_image_of_each_row(each) for each in offsets])
        # Among equal scores Paddle takes the last first.
        best = np.argsort(scores, kind="stable")[::-1][: max(self.attr("post_nms_topN"), 0)]
        best = best[np.argsort(images[best], kind="stable")]
        counts = np.bincount(images[best], minlength=len(offsets[0]) - 1)
        self.set_output("FpnRois", rois[best], [offsets_of(counts)])
        self.set_output("RoisNum", counts.astype(np.int32))


@register("retinanet_detection_output")
class RetinanetDetectionOutput(Operator):
    def _infer(self) -> None:
        real_type(self, "ImInfo", "N", 3)
        self._declare("Out", (UNKNOWN, 6), promoted(self, "ImInfo", "BBoxes"), lod_level=1)

    def compute(self) -> None:
        infos = real(self, "ImInfo", "N", 3)
        slots = [self.input_list(slot) for slot in ("Scores", "BBoxes", "Anchors")]
        if len({len(arrays) for arrays in slots}) != 1 or not slots[0]:
            raise Error("Scores, BBoxes and Anchors each need one tensor for every level")
        levels = list(zip(*slots, strict=True))
        for scores, deltas, anchors in levels:
            check_shape("Anchors", anchors, "M", 4)
            check_shape("BBoxes", deltas, len(infos), len(anchors), 4)
            check_shape("Scores", scores, len(infos), len(anchors), slots[0][0].shape[-1])
        rows = [self._detect(levels, image, info) for image, info in enumerate(infos)]
        out = np.concatenate([np.empty((0, 6), infos.dtype), *rows])
        self.set_output("Out", out, [offsets_of([len(part) for part in rows])])

    def _detect(self, levels: list[tuple[np.ndarray, ...]], image: int, info: np.ndarray) -> np.ndarray:
        classes, level_limit = levels[0][0].shape[2], self.attr("nms_top_k")
        found = []
        for level, (scores, deltas, anchors) in enumerate(levels, 1):
            flat = scores[image].ravel()
            # The coarsest level has no threshold, so that there is always something to choose from.
            best = np.flatnonzero(flat > (self.attr("score_threshold") if level < len(levels) else 0))
            best = best[np.argsort(-flat[best], kind="stable")[: level_limit if level_limit >= 0 else None]]
            rows, labels = np.divmod(best, classes)
            found.append((labels, flat[best], decode_boxes(deltas[None, image, rows], anchors[rows], 1)[0]))
        labels, scores, boxes = (np.concatenate(parts) for parts in zip(*found, strict=True))
        boxes = clip_to_image(boxes / info[2], original_size(info), 1)
        by_class = np.full((classes, len(boxes)), -np.inf, boxes.dtype)
        by_class[labels, np.arange(len(boxes))] = scores
        threshold, eta = self.attr("nms_threshold", 0.3), self.attr("nms_eta", 1.0)
        labels, kept = best_boxes(by_class, np.ascontiguousarray(boxes), threshold, eta, self.attr("keep_top_k"))
        return np.concatenate([labels[:, None] + 1, scores[kept, None], boxes[kept]], axis=1, dtype=boxes.dtype)
