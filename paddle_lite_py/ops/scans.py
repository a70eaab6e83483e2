"""Running sums, products and extremes along an axis."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register

# The function that combines two elements, and the attribute that holds the axis.
_SCANS = {"cumsum": (np.add, "axis"), "cumprod": (np.multiply, "dim"), "logcumsumexp": (np.logaddexp, "axis")}


@register(*_SCANS)
class Scan(Operator):
    lod_from = "X"

    def compute(self) -> None:
        combine, axis_name = _SCANS[self.type]
        x = self.input("X").ravel() if self.attr("flatten", False) else self.input("X")
        axis = normalize_axis(self.attr(axis_name, -1), x.ndim)
        result = np.empty(x.shape, x.dtype)
        source, target = (np.atleast_1d(array).swapaxes(0, axis) for array in (x, result))
        if self.attr("reverse", False):
            source, target = source[::-1], target[::-1]
        if self.attr("exclusive", False):
            target[:1] = combine.identity
            source, target = source[:-1], target[1:]
        combine.accumulate(source, axis=0, dtype=x.dtype, out=target)
        if self.type == "logcumsumexp":
            # Paddle starts from the lowest finite number.
            result = np.maximum(result, np.finfo(result.dtype).min)
        self.set_output("Out", result)


@register("cummax", "cummin")
class RunningExtreme(Operator):
    """The extreme so far, and the last position that held it."""

    def compute(self) -> None:
        x = self.input("x")
        rows = np.atleast_1d(x).swapaxes(axis := normalize_axis(self.attr("axis", -1), x.ndim), -1)
        extremes = (np.maximum if self.type == "cummax" else np.minimum).accumulate(rows, axis=-1)
        holds = (rows == extremes) | np.isnan(rows)
        positions = np.maximum.accumulate(holds * np.arange(rows.shape[-1]), axis=-1)
        self.set_output("out", extremes.swapaxes(axis, -1).reshape(x.shape))
        self.set_output("indices", positions.swapaxes(axis, -1).reshape(x.shape).astype(self.dtype_attr(default="i8")))
