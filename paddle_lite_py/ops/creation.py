"""Tensors made from attributes and shapes."""

import numpy as np

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.limits import within_limits


def requested_shape(op: Operator) -> list[int]:
    """The shape to create. A *_batch_size_like operator takes one dimension from its input."""
    shape = op.ints("shape", "ShapeTensor", "ShapeTensorList", default=[])
    if op.has_input("Input"):
        shape[op.attr("output_dim_idx", 0)] = op.input("Input").shape[op.attr("input_dim_idx", 0)]
    if any(size < 0 for size in shape):
        raise Error(f"cannot make a tensor of shape {shape}")
    within_limits(shape, op.dtype_attr(default=np.float32))
    return shape


@register("empty")
class Empty(Operator):
    """Zeros, so that no stale memory shows."""

    def _infer(self) -> None:
        shape = self.ints("shape", "ShapeTensor", "ShapeTensorList", default=[])
        self._declare("Out", shape, self.dtype_attr(default=np.float32))

    def compute(self) -> None:
        self.set_output("Out", np.zeros(requested_shape(self), self.dtype_attr(default=np.float32)))


@register("eye")
class Eye(Operator):
    def _infer(self) -> None:
        (rows,), (columns,) = self.ints("num_rows"), self.ints("num_columns", default=-1)
        columns = rows if columns == -1 else columns if isinstance(columns, int) else UNKNOWN
        self._declare("Out", (rows, columns), self.dtype_attr(default=np.float32))

    def compute(self) -> None:
        rows, columns = int(self.attr("num_rows")), int(self.attr("num_columns", -1))
        dtype = self.dtype_attr(default=np.float32)
        rows, columns = within_limits((rows, rows if columns == -1 else columns), dtype)
        self.set_output("Out", np.eye(rows, columns, dtype=dtype))


@register("linspace", "logspace")
class Linspace(Operator):
    def _infer(self) -> None:
        self._declare("Out", self.ints("", "Num"), self.dtype_attr(default=self._type("Start").dtype))

    def compute(self) -> None:
        dtype = self.dtype_attr(default=self.input("Start").dtype)
        start, stop = (self.input(slot).astype(dtype).item() for slot in ("Start", "Stop"))
        (count,) = within_limits([int(self.input("Num").item())], dtype)
        points = np.linspace(start, stop, count)
        if self.type == "logspace":
            points = self.input("Base").astype(dtype).item() ** points
        self.set_output("Out", points.astype(dtype))


@register("is_empty")
class IsEmpty(Operator):
    shape_only = ("X",)

    def _infer(self) -> None:
        self._declare("Out", (), np.bool_)

    def compute(self) -> None:
        self.set_output("Out", self.input("X").size == 0)
