"""Slicing a tensor array."""

from .._native.operator import Operator, register
from ..framework.access import hold


@register("slice_array")
class SliceArray(Operator):
    pure = False
    _infers_from_any = True

    def _infer(self) -> None:
        if self._type("X").is_array:
            self._declare_as("Out", self._type("X"))

    def compute(self) -> None:
        tensors = self.input_vars("X")[0].get_lod_tensor_array()
        hold(self.output_vars("Out")[0], tensors[self.ints("starts")[0] : self.ints("ends")[0]])
