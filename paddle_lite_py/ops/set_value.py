"""Assignment to a slice."""

from typing import Any

from .._native.operator import Operator, normalize_axis, register
from .._native.slicing import resolve_slice
from .creation import listed_values
from .scatter import drop_leading_ones


@register("set_value")
class SetValue(Operator):
    lod_from = "Input"

    def compute(self) -> None:
        result = self.input("Input").copy()
        axes = [normalize_axis(axis, result.ndim) for axis in self.ints("axes", default=[])]
        starts = self.ints("starts", "StartsTensorList", default=[])
        ends = self.ints("ends", "EndsTensorList", default=[])
        steps = self.ints("steps", "StepsTensorList", default=[]) or [1] * len(axes)
        key: list[Any] = [slice(None)] * result.ndim
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            key[axis] = resolve_slice(start, end, step, result.shape[axis])
        target = result[(*key, ...)]
        if target.size:
            # The value broadcasts against the shape that the indexing expression had in Python.
            dropped, added = self.ints("decrease_axes", default=[]), self.ints("none_axes", default=[])
            view: list[int | slice | None] = []
            for axis in range(result.ndim):
                view += [None] * added.count(axis) + [0 if axis in dropped else slice(None)]
            view += [None for axis in added if axis >= result.ndim]
            given = self.optional_input("ValueTensor")
            target[(*view, ...)] = drop_leading_ones(listed_values(self, result.dtype) if given is None else given)
        self.set_output("Out", result)
