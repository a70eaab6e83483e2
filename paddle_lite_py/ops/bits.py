"""Operators on the bits of numbers: their signs, and shifts."""

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ._rules import (
    declare_broadcast,
)


@register("copysign")
class Copysign(Operator):
    def _infer(self) -> None:
        declare_broadcast(self, "Out", ("X", "Y"), self._type("X").dtype)

    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", np.copysign(x, self.input("Y")).astype(x.dtype))


@register("bitwise_left_shift", "bitwise_right_shift")
class BitwiseShift(Operator):
    """A shift by less than 0, or by the whole width or more, moves every bit out."""

    def _infer(self) -> None:
        declare_broadcast(self, "Out", ("X", "Y"), self._type("X").dtype)

    def compute(self) -> None:
        x, count = self.input("X"), self.input("Y")
        width = 8 * x.itemsize
        if x.dtype.kind not in "iu":
            raise Error("only integers can be shifted")
        bits = x if self.attr("is_arithmetic", True) else x.astype(f"u{x.itemsize}")
        shift = np.left_shift if self.type == "bitwise_left_shift" else np.right_shift
        steps = np.where((count < 0) | (count > width), width, count).astype(bits.dtype)
        self.set_output("Out", shift(bits, steps).astype(x.dtype))
