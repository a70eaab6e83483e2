"""Operators that Paddle 3 added and that are not a short run of Paddle 2.6's."""

import math

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from ..framework.limits import within_limits


@register("masked_fill")
class MaskedFill(Operator):
    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", np.where(self.input("Mask"), self.input("Value").astype(x.dtype), x))


@register("copysign")
class Copysign(Operator):
    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", np.copysign(x, self.input("Y")).astype(x.dtype))


@register("bitwise_left_shift", "bitwise_right_shift")
class BitwiseShift(Operator):
    """A shift by less than 0, or by the whole width or more, moves every bit out."""

    def compute(self) -> None:
        x, count = self.input("X"), self.input("Y")
        width = 8 * x.itemsize
        if x.dtype.kind not in "iu":
            raise Error("only integers can be shifted")
        bits = x if self.attr("is_arithmetic", True) else x.astype(f"u{x.itemsize}")
        shift = np.left_shift if self.type == "bitwise_left_shift" else np.right_shift
        steps = np.where((count < 0) | (count > width), width, count).astype(bits.dtype)
        self.set_output("Out", shift(bits, steps).astype(x.dtype))


@register("range_v2")
class RangeV2(Operator):
    """Unlike `range`, it includes the end."""

    def compute(self) -> None:
        start, end, step = (self.input(slot).item() for slot in ("Start", "End", "Step"))
        if step == 0 or (end - start) * step < 0:
            raise Error(f"steps of {step} do not lead from {start} to {end}")
        (count,) = within_limits([int((end - start) / step) + 1], np.int64)
        self.set_output("Out", (start + step * np.arange(count)).astype(self.dtype_attr()))


@register("median")
class Median(Operator):
    """With mode "min" an even count gives the lower of the middle two. MedianIndex has the positions used.

    A NaN is the median of its row, unless `ignore_nan` is set.
    """

    def compute(self) -> None:
        x, ignore_nan = self.input("X"), self.attr("ignore_nan", False)
        axes = sorted({normalize_axis(axis, x.ndim) for axis in self.ints("axis", default=[])}) if x.ndim else []
        axes = axes or list(range(x.ndim))
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        rows = np.moveaxis(x, axes, range(len(kept), x.ndim)).reshape(*kept, math.prod(x.shape[axis] for axis in axes))
        if not rows.shape[-1]:
            rows = np.full((*kept, 1), np.nan).astype(x.dtype)
        order = rows.argsort(kind="stable")
        counts = (~np.isnan(rows)).sum(-1, keepdims=True)
        middle = np.concatenate([(counts - 1) // 2, counts // 2], -1)
        if not ignore_nan:
            # NaN sorts last, so this picks the first one in a row that has any.
            middle = np.where(counts < rows.shape[-1], counts, middle)
        positions = np.take_along_axis(order, middle, -1)
        pair = np.take_along_axis(rows, positions, -1)
        positions = np.where((counts == 0) & ignore_nan, -1, positions)
        keep = self.attr("keepdim", True)
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)] if keep else kept
        if self.choice("mode", "avg", ("avg", "min")) == "min":
            self.set_output("Out", pair[..., 0].reshape(shape))
            self.set_output("MedianIndex", positions[..., 0].reshape(shape))
        else:
            self.set_output("Out", pair.mean(-1).astype(x.dtype).reshape(shape))
            self.set_output("MedianIndex", positions.reshape(*shape, 2))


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

    def compute(self) -> None:
        x, first = self.input("X"), 1 if self.choice("data_layout", "NCHW", ("NCHW", "NHWC")) == "NHWC" else 2
        if x.ndim != 4:
            raise Error("X must have rank 4")
        factors = self.input("Scale").ravel().tolist() if self.has_input("Scale") else self.attr("scale", [])
        if self.has_input("SizeTensor") or self.has_input("OutSize"):
            factors, sizes = [], self.ints("", "SizeTensor", "OutSize")
        elif factors := (factors * 2)[:2]:
            sizes = [int(size * factor) for size, factor in zip(x.shape[first:], factors, strict=False)]
        else:
            sizes = [self.attr("out_h"), self.attr("out_w")]
        if len(sizes) != 2 or min(sizes) <= 0:
            raise Error(f"the size must be two positive numbers; got {sizes}")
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


@register("slice_array")
class SliceArray(Operator):
    pure = False

    def compute(self) -> None:
        tensors = self.input_vars("X")[0].get_lod_tensor_array()
        self.output_vars("Out")[0]._value = tensors[self.ints("starts")[0] : self.ints("ends")[0]]
