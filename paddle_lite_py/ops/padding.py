"""Adding and removing borders."""

from typing import Any

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.limits import within_limits

Borders = list[tuple[int, int]]

_NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "edge": "edge",
    "replicate": "edge",
    "circular": "wrap",
}


def _pairs(paddings: list[int], count: int) -> Borders:
    if len(paddings) != 2 * count:
        raise Error(f"expected {2 * count} paddings; got {paddings}")
    return list(zip(paddings[::2], paddings[1::2], strict=True))


def _pad(x: np.ndarray, borders: Borders, value: float, mode: Any = "constant") -> np.ndarray:
    """A negative border cuts."""
    grown = [(max(before, 0), max(after, 0)) for before, after in borders]
    if mode == "reflect" and any(max(pair) >= size > 0 for pair, size in zip(grown, x.shape, strict=True)):
        raise Error("a reflected border must be narrower than the axis")
    if any(size + sum(pair) < 0 for pair, size in zip(borders, x.shape, strict=True)):
        raise Error("negative paddings remove more than the whole axis")
    shape = within_limits([size + sum(pair) for pair, size in zip(grown, x.shape, strict=True)], x.dtype)
    if mode != "constant":
        x = np.pad(x, grown, mode)
    elif any(map(any, grown)):
        result = np.full(shape, value, x.dtype)
        result[tuple(slice(before, before + size) for (before, _), size in zip(grown, x.shape, strict=True))] = x
        x = result
    return x[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in borders)]


@register("pad")
class Pad(Operator):
    lod_from = "X"

    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", _pad(x, _pairs(self.ints("paddings"), x.ndim), self.attr("pad_value", 0.0)))


@register("pad2d", "pad3d")
class PadImage(Operator):
    """pad2d lists its borders from the first spatial axis, and pad3d from the last."""

    lod_from = "X"

    def prepare(self) -> None:
        self._mode = _NUMPY_MODES[self.choice("mode", "constant", _NUMPY_MODES)]
        self._formats = ("NCHW", "NHWC") if self.type == "pad2d" else ("NCDHW", "NDHWC")
        self._channels_last = self.choice("data_format", self._formats[0], self._formats).endswith("C")

    def compute(self) -> None:
        x, rank = self.input("X"), len(self._formats[0])
        if x.ndim != rank:
            raise Error(f"X must have rank {rank}")
        spatial = _pairs(self.ints("paddings", "Paddings"), rank - 2)
        if self.type == "pad3d":
            spatial.reverse()
        borders = [(0, 0), *spatial, (0, 0)] if self._channels_last else [(0, 0), (0, 0), *spatial]
        value = self.attr("pad_value" if self.type == "pad2d" else "value", 0.0)
        self.set_output("Out", _pad(x, borders, value, self._mode))


@register("pad_constant_like")
class PadConstantLike(Operator):
    """Y, padded at the end of each axis to the shape of X."""

    shape_only = ("X",)
    lod_from = "X"

    def compute(self) -> None:
        shape, y = self.input("X").shape, self.input("Y")
        if len(shape) != y.ndim or any(np.less(shape, y.shape)):
            raise Error("Y must have the rank of X and fit inside it")
        borders = [(0, goal - size) for goal, size in zip(shape, y.shape, strict=True)]
        self.set_output("Out", _pad(y, borders, self.attr("pad_value", 0.0)))


@register("crop", "crop_tensor")
class Crop(Operator):
    """A size of -1 reaches to the end of the axis."""

    shape_only = ("Y",)
    lod_from = "X"

    def compute(self) -> None:
        x = self.input("X")
        offsets = self.ints("offsets", "OffsetsTensor", "Offsets", default=[]) or [0] * x.ndim
        sizes = self.input("Y").shape if self.has_input("Y") else self.ints("shape", "ShapeTensor", "Shape")
        if not len(offsets) == len(sizes) == x.ndim:
            raise Error(f"offsets {offsets} and shape {list(sizes)} must each have {x.ndim} values")
        key = []
        for offset, size, limit in zip(offsets, sizes, x.shape, strict=True):
            end = limit if size == -1 else offset + size
            if not 0 <= offset <= end <= limit:
                raise Error(f"shape {list(sizes)} at offsets {offsets} does not fit inside X")
            key.append(slice(offset, end))
        self.set_output("Out", x[tuple(key)])
