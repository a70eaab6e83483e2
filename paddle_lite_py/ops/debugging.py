"""Operators that report on a running model."""

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.errors import printable
from ._rules import (
    KeepsType,
)


def _first_values(array: np.ndarray, count: int) -> list[float]:
    """The first `count` elements, or all of them for -1."""
    return array.flat[: None if count < 0 else count].tolist()


@register("print")
class Print(KeepsType):
    """Passes a tensor on, and describes it on standard output."""

    pure = False
    lod_from = _like = "In"

    def prepare(self) -> None:
        self._runs = 0

    def compute(self) -> None:
        x = self.input("In")
        self.set_output("Out", x)
        self._runs += 1
        if self.attr("print_phase", "BOTH").upper() == "BACKWARD" or 0 < self.attr("first_n", -1) < self._runs:
            return
        facts = {"name": self.inputs["In"][0], "type": x.dtype, "shape": list(x.shape), "lod": self.lod("In")}
        shown = [f"{fact}={value}" for fact, value in facts.items() if self.attr(f"print_tensor_{fact}", True)]
        data = f"data={_first_values(x, self.attr('summarize', -1))}"
        print(printable(" ".join([self.attr("message", ""), *shown, data]).strip()))


@register("assert")
class Assert(Operator):
    pure = False

    def compute(self) -> None:
        if not self.input("Cond").item():
            data = [_first_values(array, self.attr("summarize", -1)) for array in self.input_list("Data")]
            raise Error("the model's assertion failed" + (f"; its data is {data}" if data else ""))
