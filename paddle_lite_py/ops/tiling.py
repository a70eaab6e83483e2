"""Repeating tensors and their items."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from .._native.typed import UNKNOWN
from ..framework.limits import within_limits
from ._rules import broadcast


@register("broadcast_tensors")
class BroadcastTensors(Operator):
    def _infer(self) -> None:
        shape = broadcast(*(x.shape for x in self._types("X")))
        for index, x in enumerate(self._types("X")):
            self._declare("Out", shape, x.dtype, index)

    def compute(self) -> None:
        arrays = self.input_list("X")
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        self.set_outputs("Out", [np.broadcast_to(array, shape) for array in arrays])


@register("meshgrid")
class Meshgrid(Operator):
    def _infer(self) -> None:
        for index, x in enumerate(self._types("X")):
            self._declare("Out", [each.size for each in self._types("X")], x.dtype, index)

    def compute(self) -> None:
        self.set_outputs("Out", np.meshgrid(*self.input_list("X"), indexing="ij", copy=False))


def _repeated_size(size: int, repeats: list[int]) -> int:
    return sum(map(abs, repeats)) * (size if len(repeats) == 1 else 1)


@register("repeat_interleave")
class RepeatInterleave(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        axis, shape = normalize_axis(self.attr("dim", 0), x.rank), list(x.shape or (1,))
        shape[axis] = UNKNOWN if self.has_input("RepeatsTensor") else _repeated_size(shape[axis], self.ints("Repeats"))
        self._declare("Out", shape, x.dtype)

    def compute(self) -> None:
        x = self.input("X")
        repeats = self.ints("Repeats", "RepeatsTensor")
        axis, shape = normalize_axis(self.attr("dim", 0), x.ndim), list(x.shape or (1,))
        # NumPy adds up the counts without looking for overflow.
        shape[axis] = _repeated_size(shape[axis], repeats)
        within_limits(shape, x.dtype)
        self.set_output("Out", x.repeat(repeats, axis))
