"""Evenly spaced numbers that include their end."""

import numpy as np

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.limits import within_limits


@register("range_v2")
class RangeV2(Operator):
    """Unlike `range`, it includes the end."""

    def _bounds(self) -> tuple[float, float, int]:
        """The start, the step and the count."""
        start, end, step = (self.input(slot).item() for slot in ("Start", "End", "Step"))
        if step == 0 or (end - start) * step < 0:
            raise Error(f"steps of {step} do not lead from {start} to {end}")
        (count,) = within_limits([int((end - start) / step) + 1], np.int64)
        return start, step, count

    def _infer(self) -> None:
        is_constant = all(self._type(slot).value is not None for slot in ("Start", "End", "Step"))
        self._declare("Out", [self._bounds()[-1] if is_constant else UNKNOWN], self.dtype_attr())

    def compute(self) -> None:
        start, step, count = self._bounds()
        self.set_output("Out", (start + step * np.arange(count)).astype(self.dtype_attr()))
