"""Padding and cropping to a given shape."""

import numpy as np

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.limits import within_limits


@register("pad_constant_like")
class PadConstantLike(Operator):
    """Y, padded at the end of each axis to the shape of X."""

    shape_only = ("X",)
    lod_from = "X"

    def _infer(self) -> None:
        self._declare("Out", self._type("X").shape, self._type("Y").dtype)

    def compute(self) -> None:
        shape, y = self.input("X").shape, self.input("Y")
        if len(shape) != y.ndim or any(np.less(shape, y.shape)):
            raise Error("Y must have the rank of X and fit inside it")
        result = np.full(within_limits(shape, y.dtype), self.attr("pad_value", 0.0), y.dtype)
        result[tuple(map(slice, y.shape))] = y
        self.set_output("Out", result)


@register("crop", "crop_tensor")
class Crop(Operator):
    """A size of -1 reaches to the end of the axis."""

    shape_only = ("Y",)
    lod_from = "X"

    def _infer(self) -> None:
        sizes = self._type("Y").shape if self.has_input("Y") else self.ints("shape", "ShapeTensor", "Shape")
        # A number in a tensor may turn out to be -1.
        shape = [size if isinstance(size, int) and size >= 0 else UNKNOWN for size in sizes]
        self._declare("Out", shape, self._type("X").dtype)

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
