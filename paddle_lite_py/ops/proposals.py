"""The stages of two-stage and pyramid detectors that choose boxes and share them out among levels."""

import math

import numpy as np

from .._native.nms import best_scores, detection_rows, suppress
from .._native.operator import Operator, register
from ..framework import Error
from ._operands import check_shape, image_offsets, offsets_of, positive, real, shaped
from .boxes import box_sizes, clip_to_image, decode, original_size

_MAX_LOG_SCALE = math.log(1000 / 16)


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
        deltas = real(self, "BboxDeltas", batch, 4 * per_cell, height, width).reshape(batch, per_cell, 4, height, width)
        infos = shaped(self, "ImInfo", batch, 3) if self._knows_scale else shaped(self, "ImShape", batch, "K")
        anchors, variances = (
            check_shape(slot, self.input(slot).reshape(-1, 4), height * width * per_cell, 4)
            for slot in ("Anchors", "Variances")
        )
        rois, probabilities = [np.empty((0, 4), scores.dtype)], [np.empty(0, scores.dtype)]
        for image, info in enumerate(infos):
            flat = scores[image].transpose(1, 2, 0).ravel()
            best = best_scores(flat, self.attr("pre_nms_topN"))
            row, column, anchor = np.unravel_index(best, (height, width, per_cell))
            moves = deltas[image, anchor, :, row, column] * variances[best]
            boxes = clip_to_image(decode(anchors[best], moves, self._pixel, _MAX_LOG_SCALE), info, self._pixel)
            boxes, chosen = self._choose(boxes.astype(scores.dtype, copy=False), flat[best], info)
            rois.append(boxes)
            probabilities.append(chosen)
        counts = [len(boxes) for boxes in rois[1:]]
        offsets = offsets_of(counts)
        self.set_output("RpnRois", np.concatenate(rois), [offsets])
        self.set_output("RpnRoiProbs", np.concatenate(probabilities)[:, None], [offsets])
        self.set_output("RpnRoisNum", np.array(counts, np.int32))
        self.set_output("RpnRoisLod", np.array(offsets[1:], np.int64))

    def _choose(self, boxes: np.ndarray, scores: np.ndarray, info: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = box_sizes(boxes, self._pixel)
        original_sizes = box_sizes(boxes, 0) / info[2] + 1 if self._knows_scale else sizes
        usable = original_sizes >= max(self.attr("min_size"), 1)
        if self._pixel:
            usable &= boxes[:, :2] + sizes / 2 <= info[[1, 0]]
        chosen = np.flatnonzero(usable[:, 0] & usable[:, 1])
        # Paddle 2 gives every image at least one box. Fluid, which has this output, does not.
        if not len(chosen) and not self.has_output("RpnRoisLod"):
            return np.zeros((1, 4), boxes.dtype), np.zeros(1, boxes.dtype)
        if (threshold := self.attr("nms_thresh")) > 0:
            # Among equal scores Paddle takes the last first.
            chosen = chosen[::-1]
            eta, limit = self.attr("eta", 1.0), self.attr("post_nms_topN") or -1
            chosen = chosen[suppress(scores[None, chosen], boxes[chosen], threshold, self._pixel, eta, limit)[1]]
        return boxes[chosen], scores[chosen]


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
            found.append((labels, flat[best], decode(anchors[rows], deltas[image, rows], 1)))
        labels, scores, boxes = (np.concatenate(parts) for parts in zip(*found, strict=True))
        boxes = clip_to_image(boxes / info[2], original_size(info), 1)
        by_class = np.full((classes, len(boxes)), -np.inf, boxes.dtype)
        by_class[labels, np.arange(len(boxes))] = scores
        threshold, eta = self.attr("nms_threshold", 0.3), self.attr("nms_eta", 1.0)
        labels, kept = suppress(by_class, boxes, threshold, 1, eta, self.attr("keep_top_k"))
        return detection_rows(labels + 1, scores[kept], boxes[kept])
