"""The middle value along some axes."""

import math

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ._rules import (
    Shape,
)


@register("median")
class Median(Operator):
    """With mode "min" an even count gives the lower of the middle two. MedianIndex has the positions used.

    A NaN is the median of its row, unless `ignore_nan` is set.
    """

    def _axes(self, rank: int) -> list[int]:
        axes = {normalize_axis(axis, rank) for axis in self.ints("axis", default=[])} if rank else ()
        return sorted(axes or range(rank))

    def _out_shape(self, shape: Shape) -> Shape:
        axes = self._axes(len(shape))
        if self.attr("keepdim", True):
            return [1 if axis in axes else size for axis, size in enumerate(shape)]
        return [size for axis, size in enumerate(shape) if axis not in axes]

    def _takes_lower(self) -> bool:
        return self.choice("mode", "avg", ("avg", "min")) == "min"

    def _infer(self) -> None:
        x = self._type("X")
        shape = self._out_shape(x.shape)
        self._declare("Out", shape, x.dtype)
        self._declare("MedianIndex", shape if self._takes_lower() else [*shape, 2], np.int64)

    def compute(self) -> None:
        x, ignore_nan = self.input("X"), self.attr("ignore_nan", False)
        axes = self._axes(x.ndim)
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        rows = np.moveaxis(x, axes, range(len(kept), x.ndim)).reshape(*kept, math.prod(x.shape[axis] for axis in axes))
        if not rows.shape[-1]:
            rows = np.full((*kept, 1), np.nan).astype(x.dtype)
        order = rows.argsort(kind="stable")
        counts = (~np.isnan(rows)).sum(-1, keepdims=True)
        middle = np.concatenate([(counts - 1) // 2, counts // 2], -1)
        if not ignore_nan:
            # NaN sorts last, so this picks the first one in a row that has any.
            middle = np.where(counts < rows.shape[-1], counts, middle)
        positions = np.take_along_axis(order, middle, -1)
        pair = np.take_along_axis(rows, positions, -1)
        positions = np.where((counts == 0) & ignore_nan, -1, positions)
        shape = self._out_shape(x.shape)
        if self._takes_lower():
            self.set_output("Out", pair[..., 0].reshape(shape))
            self.set_output("MedianIndex", positions[..., 0].reshape(shape))
        else:
            self.set_output("Out", pair.mean(-1).astype(x.dtype).reshape(shape))
            self.set_output("MedianIndex", positions.reshape(*shape, 2))
