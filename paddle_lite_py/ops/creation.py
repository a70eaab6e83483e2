"""Tensors made from attributes and shapes."""

import math
from typing import Any

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.limits import within_limits
from ._operands import listed_values


def requested_shape(op: Operator) -> list[int]:
    """The shape to create. A *_batch_size_like operator takes one dimension from its input."""
    shape = op.ints("shape", "ShapeTensor", "ShapeTensorList", default=[])
    if op.has_input("Input"):
        batch_axis, lod = op.attr("input_dim_idx", 0), op.lod("Input")
        by_sequences = lod and batch_axis == 0 and op.type == "fill_constant_batch_size_like"
        size = len(lod[-1]) - 1 if by_sequences else op.input("Input").shape[batch_axis]
        shape[op.attr("output_dim_idx", 0)] = size
    if any(size < 0 for size in shape):
        raise Error(f"cannot make a tensor of shape {shape}")
    within_limits(shape, op.dtype_attr(default=np.float32))
    return shape


def _filled(shape: Any, value: Any, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "iu" and math.isfinite(value):
        # A float attribute holds the largest integer as the power of two just above it.
        value = np.iinfo(dtype).max if isinstance(value, float) and value == np.iinfo(dtype).max + 1 else int(value)
    return np.full(shape, np.asarray(value).astype(dtype))


@register("fill_constant", "fill_constant_batch_size_like")
class FillConstant(Operator):
    shape_only = ("Input",)

    def prepare(self) -> None:
        self._dtype = self.dtype_attr(default=np.float32)
        # `value` is a float32, so the text is the exact one.
        text = self.attr("str_value", "")
        parse = int if text.lstrip("-").isdigit() else complex if text.endswith(("j", "j)")) else float
        self._exact = parse(text) if text else None

    def compute(self) -> None:
        exact = self._exact is not None and not self.has_input("ValueTensor")
        value = self._exact if exact else self.scalar("value", "ValueTensor", 0.0)
        self.set_output("Out", _filled(requested_shape(self), value, self._dtype))


@register("fill_any_like", "fill_any", "fill_zeros_like", "fill_zeros_like2")
class FillLike(Operator):
    shape_only = ("X",)
    lod_from = "X"

    def compute(self) -> None:
        x = self.input("X")
        # Before 2.5, fill_any had one attribute for floats and one for integers.
        value = self.attr("value", self.attr("value_float" if x.dtype.kind == "f" else "value_int", 0))
        self.set_output("Out", _filled(x.shape, value, self.dtype_attr(default=x.dtype)))


@register("assign_value")
class AssignValue(Operator):
    def compute(self) -> None:
        self.set_output("Out", listed_values(self, self.dtype_attr()))


@register("empty")
class Empty(Operator):
    """Zeros, so that no stale memory shows."""

    def compute(self) -> None:
        self.set_output("Out", np.zeros(requested_shape(self), self.dtype_attr(default=np.float32)))


@register("eye")
class Eye(Operator):
    def compute(self) -> None:
        rows, columns = int(self.attr("num_rows")), int(self.attr("num_columns", -1))
        dtype = self.dtype_attr(default=np.float32)
        rows, columns = within_limits((rows, rows if columns == -1 else columns), dtype)
        self.set_output("Out", np.eye(rows, columns, dtype=dtype))


@register("range")
class Range(Operator):
    def compute(self) -> None:
        dtype = self.dtype_attr(default=self.input("Start").dtype)
        start, end, step = (self.input(slot).astype(dtype).reshape(()) for slot in ("Start", "End", "Step"))
        if step == 0:
            raise Error("the step is 0")
        within_limits([math.ceil((float(end) - float(start)) / float(step))], dtype)
        if dtype.kind != "f":
            self.set_output("Out", np.arange(int(start), int(end), int(step), dtype=dtype))
            return
        # Paddle adds the step again and again, and the rounding errors are part of its answer.
        steps = np.full(max(math.ceil((end - start) / step), 0), step)
        steps[:1] = start
        self.set_output("Out", steps.cumsum(dtype=dtype))


@register("linspace", "logspace")
class Linspace(Operator):
    def compute(self) -> None:
        dtype = self.dtype_attr(default=self.input("Start").dtype)
        start, stop = (self.input(slot).astype(dtype).item() for slot in ("Start", "Stop"))
        (count,) = within_limits([int(self.input("Num").item())], dtype)
        points = np.linspace(start, stop, count)
        if self.type == "logspace":
            points = self.input("Base").astype(dtype).item() ** points
        self.set_output("Out", points.astype(dtype))


@register("size")
class Size(Operator):
    shape_only = ("Input",)

    def compute(self) -> None:
        self.set_output("Out", np.int64(self.input("Input").size))


@register("is_empty")
class IsEmpty(Operator):
    shape_only = ("X",)

    def compute(self) -> None:
        self.set_output("Out", self.input("X").size == 0)
