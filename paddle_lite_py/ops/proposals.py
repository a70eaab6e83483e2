"""The stages of two-stage and pyramid detectors that choose boxes and share them out among levels."""

import numpy as np

from .._native.nms import candidate_proposals, decode_boxes, detection_rows, suppress
from .._native.operator import Operator, register
from ..framework import Error
from ._operands import check_shape, image_offsets, offsets_of, positive, real, shaped
from .boxes import box_sizes, clip_to_image, original_size


def _image_of_each_row(offsets: list[int]) -> np.ndarray:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


@register("generate_proposals", "generate_proposals_v2")
class GenerateProposals(Operator):
    def prepare(self) -> None:
        self._knows_scale = self.type == "generate_proposals"
        self._pixel = int(self.attr("pixel_offset", True))

    def compute(self) -> None:
        scores = real(self, "Scores", "N", "A", "H", "W")
        batch, per_cell, height, width = scores.shape
        deltas = real(self, "BboxDeltas", batch, 4 * per_cell, height, width).astype(scores.dtype, copy=False)
        infos = shaped(self, "ImInfo", batch, 3) if self._knows_scale else shaped(self, "ImShape", batch, "K")
        anchors, variances = (
            np.asarray(self.input(slot), scores.dtype).reshape(-1, 4) for slot in ("Anchors", "Variances")
        )
        scores, deltas = scores.transpose(0, 2, 3, 1), deltas.transpose(0, 2, 3, 1)
        limits = self.attr("pre_nms_topN"), self.attr("min_size"), self._pixel
        found = []
        for image, info in enumerate(infos.tolist()):
            size = info[0], info[1], info[2] if self._knows_scale else 0
            rows = candidate_proposals(scores[image], deltas[image], anchors, variances, size, *limits)
            found.append(self._survivors(rows))
        rows = np.concatenate([np.empty((0, 5), scores.dtype), *found])
        counts = [len(part) for part in found]
        offsets = offsets_of(counts)
        self.set_output("RpnRois", rows[:, :4], [offsets])
        self.set_output("RpnRoiProbs", rows[:, 4:], [offsets])
        self.set_output("RpnRoisNum", np.array(counts, np.int32))
        self.set_output("RpnRoisLod", np.array(offsets[1:], np.int64))

    def _survivors(self, rows: np.ndarray) -> np.ndarray:
        # Paddle 2 gives every image at least one box. Fluid, which has this output, does not.
        if not len(rows) and not self.has_output("RpnRoisLod"):
            return np.zeros((1, 5), rows.dtype)
        if (threshold := self.attr("nms_thresh")) <= 0:
            return rows
        # Among equal scores Paddle takes the last first.
        rows = rows[::-1]
        eta, limit = self.attr("eta", 1.0), self.attr("post_nms_topN") or -1
        return rows[suppress(rows[None, :, 4], rows[:, :4], threshold, self._pixel, eta, limit)[1]]


@register("distribute_fpn_proposals")
class DistributeFpnProposals(Operator):
    def compute(self) -> None:
        rois, offsets = real(self, "FpnRois", "R", 4), image_offsets(self, "FpnRois")
        lowest, highest = self.attr("min_level"), self.attr("max_level")
        if highest - lowest + 1 != len(self.output_vars("MultiFpnRois")):
            raise Error(f"output MultiFpnRois needs a variable for each level from {lowest} to {highest}")
        sizes = box_sizes(rois, int(self.attr("pixel_offset", True)))
        areas = np.where((rois[:, 2:] >= rois[:, :2]).all(axis=1), sizes[:, 0] * sizes[:, 1], 0)
        levels = np.floor(np.log2(np.sqrt(areas) / positive(self, "refer_scale") + 1e-6) + self.attr("refer_level"))
        levels = np.fmin(np.fmax(levels, lowest), highest)
        members = [np.flatnonzero(levels == level) for level in range(lowest, highest + 1)]
        bounds = [np.searchsorted(rows, offsets) for rows in members]
        self.set_outputs("MultiFpnRois", [rois[rows] for rows in members], [[each.tolist()] for each in bounds])
        self.set_outputs("MultiLevelRoIsNum", [np.diff(each).astype(np.int32) for each in bounds])
        self.set_output("RestoreIndex", np.argsort(np.concatenate(members)).astype(np.int32)[:, None])


@register("collect_fpn_proposals")
class CollectFpnProposals(Operator):
    """The best boxes of the whole batch, grouped by image."""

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
        labels, kept = suppress(by_class, boxes, threshold, 1, eta, self.attr("keep_top_k"))
        return detection_rows(labels + 1, scores[kept], boxes[kept])
