"""Comparisons, logic, and the broadcast arithmetic that has no SIMD kernel."""

from collections.abc import Callable

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.broadcast import aligned_shapes, broadcast_shape
from ..framework.limits import within_limits


def _checked_divisor(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "iu" and not y.all():
        raise Error("integer division by zero")
    return y


def _equal(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # Paddle takes floats within 1e-8 of each other as equal.
    return (x == y) | (np.abs(x - y) < 1e-8) if x.dtype.kind == "f" else x == y


def _power(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind in "iu" and (y.dtype.kind == "f" or (y < 0).any()):
        return np.power(x.astype(np.float64), y).astype(x.dtype)
    return np.power(x, y.astype(x.dtype, copy=False))


_BINARY: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "equal": _equal,
    "not_equal": lambda x, y: ~_equal(x, y),
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "elementwise_pow": _power,
    "elementwise_mod": lambda x, y: np.mod(x, _checked_divisor(y)),
}


class _Broadcasting(Operator):
    lod_from = "X"

    def operands(self) -> tuple[np.ndarray, np.ndarray]:
        x, y = self.input("X"), self.input("Y")
        if x.shape == y.shape:
            return x, y
        x_shape, y_shape = aligned_shapes(x.shape, y.shape, self.attr("axis", -1))
        within_limits(broadcast_shape(x_shape, y_shape), x.dtype)
        return x.reshape(x_shape), y.reshape(y_shape)


@register(*_BINARY)
class _Binary(_Broadcasting):
    def compute(self) -> None:
        self.set_output("Out", _BINARY[self.type](*self.operands()))


@register("elementwise_floordiv")
class ElementwiseFloordiv(_Broadcasting):
    """It rounds down, as Paddle 2.6.2 and 3 do, or towards zero, as before 2.5, if `round_down` is false."""

    def compute(self) -> None:
        x, y = self.operands()
        y = _checked_divisor(y)
        if self.attr("round_down", True):
            self.set_output("Out", x // y)
        else:
            self.set_output("Out", np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y)


@register("logical_not", "bitwise_not")
class _Not(Operator):
    lod_from = "X"

    def compute(self) -> None:
        self.set_output("Out", (np.logical_not if self.type == "logical_not" else np.invert)(self.input("X")))
