"""Running sums, products and extremes along an axis."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register


def scan(op: Operator, combine: np.ufunc, axis_name: str) -> np.ndarray:
    """Input X accumulated along the axis that an attribute names."""
    x = op.input("X").ravel() if op.attr("flatten", False) else op.input("X")
    axis = normalize_axis(op.attr(axis_name, -1), x.ndim)
    result = np.empty(x.shape, x.dtype)
    source, target = (np.atleast_1d(array).swapaxes(0, axis) for array in (x, result))
    if op.attr("reverse", False):
        source, target = source[::-1], target[::-1]
    if op.attr("exclusive", False):
        target[:1] = combine.identity
        source, target = source[:-1], target[1:]
    combine.accumulate(source, axis=0, dtype=x.dtype, out=target)
    return result


@register("cumprod", "logcumsumexp")
class Scan(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", [x.size] if self.attr("flatten", False) else x.shape, x.dtype)

    def compute(self) -> None:
        if self.type == "cumprod":
            self.set_output("Out", scan(self, np.multiply, "dim"))
            return
        result = scan(self, np.logaddexp, "axis")
        # Paddle starts from the lowest finite number.
        self.set_output("Out", np.maximum(result, np.finfo(result.dtype).min))


@register("cummax", "cummin")
class RunningExtreme(Operator):
    """The extreme so far, and the last position that held it."""

    def _infer(self) -> None:
        x = self._type("x")
        self._declare("out", x.shape, x.dtype)
        self._declare("indices", x.shape, self.dtype_attr(default=np.int64))

    def compute(self) -> None:
        x = self.input("x")
        rows = np.atleast_1d(x).swapaxes(axis := normalize_axis(self.attr("axis", -1), x.ndim), -1)
        extremes = (np.maximum if self.type == "cummax" else np.minimum).accumulate(rows, axis=-1)
        holds = (rows == extremes) | np.isnan(rows)
        positions = np.maximum.accumulate(holds * np.arange(rows.shape[-1]), axis=-1)
        self.set_output("out", extremes.swapaxes(axis, -1).reshape(x.shape))
        self.set_output("indices", positions.swapaxes(axis, -1).reshape(x.shape).astype(self.dtype_attr(default="i8")))
