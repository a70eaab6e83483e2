"""Repeating, mirroring and taking apart."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from ..framework.limits import within_limits


def _tile(x: np.ndarray, times: list[int]) -> np.ndarray:
    """np.tile in one pass; that copies once for each axis."""
    if any(count < 0 for count in times):
        raise Error(f"repeat counts must not be negative; got {times}")
    rank = max(x.ndim, len(times))
    pairs = list(zip([1] * (rank - len(times)) + times, (1,) * (rank - x.ndim) + x.shape, strict=True))
    shape = within_limits([count * size for count, size in pairs], x.dtype)
    result = np.empty([size for pair in pairs for size in pair], x.dtype)
    result[...] = x.reshape([each for _, size in pairs for each in (1, size)])
    return result.reshape(shape)


@register("tile")
class Tile(Operator):
    lod_from = "X"

    def compute(self) -> None:
        self.set_output("Out", _tile(self.input("X"), self.ints("repeat_times", "RepeatTimes", "repeat_times_tensor")))


@register("expand")
class Expand(Operator):
    """Fluid's name for tile."""

    lod_from = "X"

    def compute(self) -> None:
        self.set_output("Out", _tile(self.input("X"), self.ints("expand_times", "ExpandTimes", "expand_times_tensor")))


@register("expand_as")
class ExpandAs(Operator):
    """Tiles X up to the target's shape. Paddle-Lite calls the target's slot Target."""

    shape_only = ("target_tensor", "Target")

    def compute(self) -> None:
        x, shape = self.input("X"), self.input("Target" if self.has_input("Target") else "target_tensor").shape
        if len(shape) != x.ndim or any(goal % size for goal, size in zip(shape, x.shape, strict=True)):
            raise Error("each dimension of the target must be a multiple of that of X")
        self.set_output("Out", _tile(x, [goal // size for goal, size in zip(shape, x.shape, strict=True)]))


@register("expand_as_v2")
class ExpandAsV2(Operator):
    shape_only = ("Y",)

    def compute(self) -> None:
        shape = self.input("Y").shape if self.has_input("Y") else self.ints("target_shape")
        self.set_output("Out", np.broadcast_to(self.input("X"), shape))


@register("broadcast_tensors")
class BroadcastTensors(Operator):
    def compute(self) -> None:
        arrays = self.input_list("X")
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        self.set_outputs("Out", [np.broadcast_to(array, shape) for array in arrays])


@register("meshgrid")
class Meshgrid(Operator):
    def compute(self) -> None:
        self.set_outputs("Out", np.meshgrid(*self.input_list("X"), indexing="ij", copy=False))


@register("repeat_interleave")
class RepeatInterleave(Operator):
    def compute(self) -> None:
        x = self.input("X")
        repeats = self.ints("Repeats", "RepeatsTensor")
        axis, shape = normalize_axis(self.attr("dim", 0), x.ndim), list(x.shape or (1,))
        # NumPy adds up the counts without looking for overflow.
        shape[axis] = sum(map(abs, repeats)) * (shape[axis] if len(repeats) == 1 else 1)
        within_limits(shape, x.dtype)
        self.set_output("Out", x.repeat(repeats, axis))


@register("flip", "reverse")
class Flip(Operator):
    """`reverse` also turns a tensor array around."""

    lod_from = "X"

    def compute(self) -> None:
        if isinstance(items := self.input_vars("X")[0]._value, list):
            self.output_vars("Out")[0]._value = items[::-1]
            return
        x = self.input("X")
        axes = {normalize_axis(axis, x.ndim) for axis in self.ints("axis")}
        self.set_output("Out", np.flip(x, tuple(axes)) if x.ndim else x)


@register("unbind", "unstack")
class Unbind(Operator):
    def compute(self) -> None:
        x = self.input("X")
        parts = np.moveaxis(x, normalize_axis(self.attr("axis", 0), x.ndim), 0)
        self.set_outputs("Out" if self.type == "unbind" else "Y", parts)
