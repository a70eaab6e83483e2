"""Resizing images without aliasing."""

import numpy as np

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.errors import Unknowable
from ..framework.limits import within_limits
from ._rules import Shape, any_below, known


def _triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(distance: np.ndarray) -> np.ndarray:
    """Keys' kernel with a = -0.5, where resizing without antialiasing has -0.75."""
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, -0.5 * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


_FILTERS = {"bilinear": _triangle, "bicubic": _cubic}


@register("interp_antialias")
class InterpAntialias(Operator):
    """Resizes with a filter that widens as the image shrinks, so that every pixel counts."""

    def _first_axis(self, rank: int) -> int:
        first = 1 if self.choice("data_layout", "NCHW", ("NCHW", "NHWC")) == "NHWC" else 2
        if rank != 4:
            raise Error("X must have rank 4")
        return first

    def _factors(self) -> list[float]:
        """Two, or none if the size is given."""
        if self.has_input("SizeTensor") or self.has_input("OutSize"):
            return []
        factors = self.input("Scale").ravel().tolist() if self.has_input("Scale") else self.attr("scale", [])
        return (factors * 2)[:2]

    def _out_sizes(self, old: Shape) -> Shape:
        sizes: Shape
        if self.has_input("SizeTensor") or self.has_input("OutSize"):
            sizes = self.ints("", "SizeTensor", "OutSize")
        elif factors := self._factors():
            sizes = [int(size * factor) if known(size) else UNKNOWN for size, factor in zip(old, factors, strict=True)]
        else:
            sizes = [self.attr("out_h"), self.attr("out_w")]
        if len(sizes) != 2 or any_below(1, sizes):
            raise Error(f"the size must be two positive numbers; got {sizes}")
        return sizes

    def _infer(self) -> None:
        x = self._type("X")
        first, shape = self._first_axis(x.rank), list(x.shape)
        try:
            shape[first : first + 2] = self._out_sizes(shape[first : first + 2])
        except Unknowable:
            shape[first : first + 2] = UNKNOWN, UNKNOWN
        self._declare("Out", shape, x.dtype)

    def compute(self) -> None:
        x = self.input("X")
        first = self._first_axis(x.ndim)
        sizes, factors = self._out_sizes(x.shape[first : first + 2]), self._factors()
        within_limits([*x.shape[:first], *map(max, sizes, x.shape[first:]), *x.shape[first + 2 :]], np.float64)
        for axis, size, factor in zip((first, first + 1), sizes, factors or (0, 0), strict=True):
            weights = self._weights(x.shape[axis], size, factor).astype(x.dtype)
            x = np.moveaxis(np.tensordot(x, weights, (axis, 1)), -1, axis)
        self.set_output("Out", x)

    def _weights(self, old: int, new: int, factor: float) -> np.ndarray:
        if self.attr("align_corners", False):
            step = (old - 1) / (new - 1) if new > 1 else 0
        else:
            step = 1 / factor if factor else old / new
        within_limits([new, old], np.float64)
        distances = np.abs(np.arange(old) + 0.5 - step * (np.arange(new)[:, None] + 0.5)) / max(step, 1)
        weights = _FILTERS[self.choice("interp_method", "bilinear", _FILTERS)](distances)
        return weights / weights.sum(1, keepdims=True)
