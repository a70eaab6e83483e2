"""Arithmetic on boxes, each (x1, y1, x2, y2). `pixel` is 1 where a box includes its far edge, and else 0."""

from itertools import pairwise

import numpy as np

from .._native.box_coding import decode_boxes
from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ._operands import batch_offsets, image_offsets, positive, real, real_type, round_half_away, shaped
from ._rules import declare_like, promoted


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

    def _infer(self) -> None:
        declare_like(self, "Output", "Input")

    def compute(self) -> None:
        boxes, infos = self.input("Input"), shaped(self, "ImInfo", "N", 3)
        if boxes.ndim < 2 or boxes.shape[-1] % 4:
            raise Error(f"Input has shape {list(boxes.shape)}; expected rows of boxes, four numbers each")
        out = np.empty(boxes.shape, boxes.dtype)
        for info, (start, end) in zip(infos, pairwise(batch_offsets(self, "Input", len(infos))), strict=True):
            out[start:end].reshape(-1, 4)[:] = clip_to_image(boxes[start:end].reshape(-1, 4), original_size(info), 1)
        self.set_output("Output", out)


@register("decode_bboxes")
class DecodeBboxes(Operator):
    """Paddle-Lite's form of Caffe's SSD decoder. Prior holds the boxes and then their variances."""

    def prepare(self) -> None:
        self._code = self.choice("code_type", "center_size", ("corner", "center_size", "corner_size"))
        self.choice("share_location", True, (True,))

    def _infer(self) -> None:
        locations = real_type(self, "Loc", "N", 4 * positive(self, "num_priors"))
        self._declare("Bbox", locations.shape, promoted(self, "Loc", "Prior"))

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

    def _infer(self) -> None:
        x, y = real_type(self, "X", "N", 4), real_type(self, "Y", "M", 4)
        self._declare("Out", (x.shape[0], y.shape[0]), promoted(self, "X", "Y"))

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

    def _infer(self) -> None:
        matrix = real_type(self, "DistMat", "K", "M")
        self._declare("ColToRowMatchIndices", (UNKNOWN, matrix.shape[1]), np.int32)
        self._declare("ColToRowMatchDist", (UNKNOWN, matrix.shape[1]), matrix.dtype)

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

    def _infer(self) -> None:
        x = real_type(self, "Input", "N", "C", "H", "W")
        self._declare("Output", x.shape, x.dtype)

    def compute(self) -> None:
        x = real(self, "Input", "N", "C", "H", "W")
        if x.shape[1] % 2:
            raise Error(f"Input has {x.shape[1]} channels; expected pairs of x and y")
        cells = 4 * np.indices(x.shape[2:], x.dtype)[::-1]
        self.set_output("Output", np.tile(cells, (x.shape[1] // 2, 1, 1)) - x)
