"""The operators that mark a model's inputs and outputs. Values go in and out through the variables that they name."""

from .._native.operator import Operator, register
from ..framework import Error


@register("feed")
class Feed(Operator):
    pure = False

    def compute(self) -> None:
        for variable in self.output_vars("Out"):
            if variable.get_tensor()._array is None:
                raise Error(f"input {variable.name!r} has not been set")


@register("fetch")
class Fetch(Operator):
    pure = False

    def compute(self) -> None:
        """The result stays in the variable that slot X names."""
