"""Overwriting the items that a mask picks."""

import numpy as np

from .._native.operator import Operator, register
from ._rules import (
    declare_broadcast,
)


@register("masked_fill")
class MaskedFill(Operator):
    def _infer(self) -> None:
        declare_broadcast(self, "Out", ("X", "Mask", "Value"), self._type("X").dtype)

    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", np.where(self.input("Mask"), self.input("Value").astype(x.dtype), x))
