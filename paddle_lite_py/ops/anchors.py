"""Reference boxes laid over every cell of a feature map."""

import math

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.limits import within_limits
from ._operands import check_shape, round_half_away, shaped, shaped_type
from ._rules import (
    Shape,
)


def _tile(cells: tuple[int, ...], step: np.ndarray, origin: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[H, W, len(boxes), 4]: `boxes` moved to each cell. `step` and `origin` are (x, y)."""
    within_limits([*cells, *boxes.shape], np.float64)
    centers = np.moveaxis(np.indices(cells)[::-1], 0, -1) * step + origin
    return np.tile(centers, 2)[:, :, None] + boxes


def _centered(sizes: np.ndarray | list[tuple[float, float]]) -> np.ndarray:
    return np.tile(np.reshape(sizes, (-1, 2)), 2) * [-0.5, -0.5, 0.5, 0.5]


def _with_ratio(size: float, ratio: float) -> tuple[float, float]:
    return size * math.sqrt(ratio), size / math.sqrt(ratio)


def _box_dtype(features: np.dtype) -> np.dtype:
    return np.dtype(np.float64 if features == np.float64 else np.float32)


class _Boxes(Operator):
    """A subclass sets `_per_cell`, the number of boxes in each cell."""

    shape_only = ("Input", "Image")
    _slot = "Boxes"
    _per_cell: int

    def prepare(self) -> None:
        self._variances = check_shape("attribute variances", np.array(self.attr("variances")), 4)

    def _cells(self) -> tuple[int, ...]:
        return shaped(self, "Input", "N", "C", "H", "W").shape[2:]

    def _out_shape(self, cells: Shape) -> Shape:
        return (*cells, self._per_cell, 4)

    def _infer(self) -> None:
        features = shaped_type(self, "Input", *"NCHW")
        for slot in (self._slot, "Variances"):
            self._declare(slot, self._out_shape(features.shape[2:]), _box_dtype(features.dtype))

    def _emit(self, boxes: np.ndarray) -> None:
        dtype = _box_dtype(self.input("Input").dtype)
        boxes = boxes.reshape(self._out_shape(self._cells()))
        self.set_output(self._slot, boxes.astype(dtype))
        self.set_output("Variances", np.full(boxes.shape, self._variances, dtype))


@register("anchor_generator")
class AnchorGenerator(_Boxes):
    _slot = "Anchors"

    def prepare(self) -> None:
        super().prepare()
        self._per_cell = len(self.attr("aspect_ratios")) * len(self.attr("anchor_sizes"))

    def compute(self) -> None:
        stride = check_shape("attribute stride", np.array(self.attr("stride", [16, 16]), np.float32), 2)
        ratios = np.array(self.attr("aspect_ratios"), np.float32)
        widths = round_half_away(np.sqrt(stride.prod() / ratios))
        bases = np.stack([widths, round_half_away(widths * ratios)], axis=-1)
        sizes = bases[:, None] * (np.array(self.attr("anchor_sizes"))[:, None] / stride)
        origin = self.attr("offset", 0.5) * (stride - 1)
        self._emit(_tile(self._cells(), stride, origin, _centered(sizes - 1)))


class _Priors(_Boxes):
    """Boxes as fractions of the image."""

    def _image_size(self) -> np.ndarray:
        height, width = shaped(self, "Image", "N", "C", "H", "W").shape[2:]
        # Only Paddle-Lite has these attributes.
        given = [self.attr("img_w", 0), self.attr("img_h", 0)]
        return np.array(given if all(given) else [width, height], np.float32)

    def _step(self) -> np.ndarray:
        step = np.array([self.attr("step_w", 0), self.attr("step_h", 0)], np.float32)
        return step if step.all() else self._image_size() / np.array(self._cells()[::-1], np.float32)

    def _spread(self, boxes: np.ndarray) -> np.ndarray:
        step = self._step()
        return _tile(self._cells(), step, self.attr("offset", 0.5) * step, boxes) / np.tile(self._image_size(), 2)

    def _emit_priors(self, boxes: np.ndarray) -> None:
        self._emit(boxes.clip(0, 1) if self.attr("clip", True) else boxes)


@register("prior_box")
class PriorBox(_Priors):
    def prepare(self) -> None:
        super().prepare()
        ratios = [1.0]
        for ratio in self.attr("aspect_ratios", []):
            if all(abs(ratio - known) >= 1e-6 for known in ratios):
                ratios += [ratio, 1 / ratio] if self.attr("flip", True) else [ratio]
        min_sizes, max_sizes = self.attr("min_sizes"), self.attr("max_sizes", [])
        if max_sizes and len(max_sizes) != len(min_sizes):
            raise Error(f"there are {len(min_sizes)} min_sizes but {len(max_sizes)} max_sizes")
        sizes = []
        for index, size in enumerate(min_sizes):
            group = [_with_ratio(size, ratio) for ratio in ratios]
            if max_sizes:
                place = 1 if self.attr("min_max_aspect_ratios_order", False) else len(group)
                group.insert(place, _with_ratio(math.sqrt(size * max_sizes[index]), 1))
            sizes += group
        self._boxes, self._per_cell = _centered(sizes), len(sizes)

    def compute(self) -> None:
        self._emit_priors(self._spread(self._boxes))


@register("density_prior_box")
class DensityPriorBox(_Priors):
    def prepare(self) -> None:
        super().prepare()
        sizes, densities = self.attr("fixed_sizes"), self.attr("densities", self.attr("density_sizes", []))
        if len(sizes) != len(densities) or min(densities, default=0) < 1:
            raise Error(f"each of {len(sizes)} fixed_sizes needs a positive density; got {densities}")
        if self.attr("min_sizes", []):
            raise Error("attribute min_sizes is not supported together with densities")
        self._levels = list(zip(sizes, densities, strict=True))
        self._per_cell = len(self.attr("fixed_ratios")) * sum(density**2 for density in densities)

    def _out_shape(self, cells: Shape) -> Shape:
        shape = super()._out_shape(cells)
        return (math.prod(shape[:-1]), 4) if self.attr("flatten_to_2d", False) else shape

    def compute(self) -> None:
        cell = int(self._step().mean())
        groups = []
        for size, density in self._levels:
            shift = np.full(2, cell // density)
            for ratio in self.attr("fixed_ratios"):
                box = _centered([_with_ratio(size, ratio)])
                groups.append(_tile((density, density), shift, (shift - cell) / 2, box).reshape(-1, 4))
        boxes = self._spread(np.concatenate(groups)).clip([0, 0, -np.inf, -np.inf], [np.inf, np.inf, 1, 1])
        self._emit_priors(boxes)
