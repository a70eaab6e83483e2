"""Arithmetic on boxes, each (x1, y1, x2, y2). `pixel` is 1 where a box includes its far edge, and else 0."""

from itertools import pairwise

import numpy as np

from .._native.nms import decode_boxes
from .._native.operator import Operator, register
from ..framework import Error
from ._operands import batch_offsets, check_shape, image_offsets, positive, real, round_half_away, shaped


def box_sizes(boxes: np.ndarray, pixel: int) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2] + pixel


def clip_to_image(boxes: np.ndarray, height_width: np.ndarray, pixel: int) -> np.ndarray:
    limits = (height_width[[1, 0, 1, 0]] - pixel).astype(boxes.dtype)
    return np.maximum(np.minimum(boxes, limits), 0)


def original_size(im_info: np.ndarray) -> np.ndarray:
    """An image's height and width before it was resized, from its (height, width, scale)."""
    return round_half_away(im_info[:2] / im_info[2])


@register("box_clip")
class BoxClip(Operator):
    lod_from = "Input"

    def compute(self) -> None:
        boxes, infos = self.input("Input"), shaped(self, "ImInfo", "N", 3)
        if boxes.ndim < 2 or boxes.shape[-1] % 4:
            raise Error(f"Input has shape {list(boxes.shape)}; expected rows of boxes, four numbers each")
        out = np.empty(boxes.shape, boxes.dtype)
        for info, (start, end) in zip(infos, pairwise(batch_offsets(self, "Input", len(infos))), strict=True):
            out[start:end].reshape(-1, 4)[:] = clip_to_image(boxes[start:end].reshape(-1, 4), original_size(info), 1)
        self.set_output("Output", out)


@register("box_coder")
class BoxCoder(Operator):
    def prepare(self) -> None:
        kinds = ("encode_center_size", "decode_center_size")
        self._encodes = self.choice("code_type", kinds[0], kinds) == kinds[0]
        self._pixel = 0 if self.attr("box_normalized", True) else 1
        self._axis = self.choice("axis", 0, (0, 1))

    def compute(self) -> None:
        priors = real(self, "PriorBox", "M", 4)
        if self.has_input("PriorBoxVar"):
            variances = shaped(self, "PriorBoxVar", len(priors), 4)
        else:
            variances = check_shape("attribute variance", np.array(self.attr("variance", []) or [1] * 4), 4)
        variances = variances.astype(priors.dtype, copy=False)
        if self._encodes:
            out = self._encode(real(self, "TargetBox", "N", 4)[:, None], priors) / variances
        elif self._axis == 0:
            out = decode_boxes(real(self, "TargetBox", "N", len(priors), 4) * variances, priors, self._pixel)
        else:
            deltas = real(self, "TargetBox", len(priors), "N", 4).swapaxes(0, 1) * variances
            out = decode_boxes(deltas, priors, self._pixel).swapaxes(0, 1)
        self.set_output("OutputBox", out, self.lod("PriorBox" if self._axis and not self._encodes else "TargetBox"))

    def _encode(self, targets: np.ndarray, priors: np.ndarray) -> np.ndarray:
        sizes = box_sizes(priors, self._pixel)
        shifts = (targets[..., :2] + targets[..., 2:]) / 2 - (priors[:, :2] + sizes / 2)
        return np.concatenate([shifts / sizes, np.log(np.abs(box_sizes(targets, self._pixel) / sizes))], axis=-1)


@register("decode_bboxes")
class DecodeBboxes(Operator):
    """Paddle-Lite's form of Caffe's SSD decoder. Prior holds the boxes and then their variances."""

    def prepare(self) -> None:
        self._code = self.choice("code_type", "center_size", ("corner", "center_size", "corner_size"))
        self.choice("share_location", True, (True,))

    def compute(self) -> None:
        count = positive(self, "num_priors")
        locations = real(self, "Loc", "N", 4 * count)
        priors, variances = self.input("Prior").ravel()[: 8 * count].reshape(2, count, 4)
        deltas = locations.reshape(-1, count, 4)
        if not self.attr("variance_encoded_in_target", False):
            deltas = deltas * variances
        if self._code == "center_size":
            boxes = decode_boxes(deltas, priors, 0)
        else:
            boxes = priors + (deltas if self._code == "corner" else deltas * np.tile(box_sizes(priors, 0), 2))
        self.set_output("Bbox", boxes.reshape(locations.shape))


@register("iou_similarity")
class IouSimilarity(Operator):
    lod_from = "X"

    def compute(self) -> None:
        x, y = real(self, "X", "N", 4)[:, None], real(self, "Y", "M", 4)
        pixel = 0 if self.attr("box_normalized", True) else 1
        sides = np.minimum(x[..., 2:], y[:, 2:]) - np.maximum(x[..., :2], y[:, :2]) + pixel
        shared = np.maximum(sides, 0).prod(-1)
        self.set_output("Out", shared / (box_sizes(x, pixel).prod(-1) + box_sizes(y, pixel).prod(-1) - shared + 1e-10))


@register("bipartite_match")
class BipartiteMatch(Operator):
    """Pair rows with columns, closest pair first."""

    _LEAST_MATCH = 1e-6

    def prepare(self) -> None:
        self._fills = self.choice("match_type", "bipartite", ("bipartite", "per_prediction")) == "per_prediction"

    def compute(self) -> None:
        matrix, offsets = real(self, "DistMat", "K", "M"), image_offsets(self, "DistMat")
        indices = np.full((len(offsets) - 1, matrix.shape[1]), -1, np.int32)
        distances = np.zeros(indices.shape, matrix.dtype)
        for image, (start, end) in enumerate(pairwise(offsets)):
            if matrix[start:end].size:
                self._match(matrix[start:end].T, indices[image])
                columns = np.flatnonzero(indices[image] >= 0)
                distances[image, columns] = matrix[start + indices[image, columns], columns]
        self.set_output("ColToRowMatchIndices", indices)
        self.set_output("ColToRowMatchDist", distances)

    def _match(self, by_column: np.ndarray, rows: np.ndarray) -> None:
        eligible = np.where(by_column >= self._LEAST_MATCH, by_column, 0)
        free = eligible.copy()
        while free.any():
            column, row = np.unravel_index(free.argmax(), free.shape)
            rows[column] = row
            free[column] = free[:, row] = 0
        if self._fills:
            wanted = (rows < 0) & (eligible.max(1) >= max(self.attr("dist_threshold", 0.5), self._LEAST_MATCH))
            rows[wanted] = eligible[wanted].argmax(1)


@register("polygon_box_transform")
class PolygonBoxTransform(Operator):
    """EAST's geometry map: offsets from each cell, on a grid of 4 pixels, become coordinates."""

    def compute(self) -> None:
        x = real(self, "Input", "N", "C", "H", "W")
        if x.shape[1] % 2:
            raise Error(f"Input has {x.shape[1]} channels; expected pairs of x and y")
        cells = 4 * np.indices(x.shape[2:], x.dtype)[::-1]
        self.set_output("Output", np.tile(cells, (x.shape[1] // 2, 1, 1)) - x)
