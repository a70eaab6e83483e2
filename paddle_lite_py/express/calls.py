"""A Program, applied to expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..framework import Error, Program, VarDesc
from ..runtime.executor import check_operators
from ..runtime.feeds import check_shape, checked_feed, declared_inputs, in_feed_order
from .expr import Expr, Operand, const
from .graph import Call, Port


def call(model: Program, values: Sequence[Operand], named: Mapping[str, Operand]) -> Expr | list[Expr]:
    origin = model.origin_program
    check_operators(origin)
    if values and named:
        raise Error("pass the inputs either in feed order or by name")
    declared = declared_inputs(origin)
    given = in_feed_order(origin.input_names, named or values)
    node = Call(model, [_fitted(var, value)._port for var, value in zip(declared, given, strict=True)])
    results = [Expr(Port(node, at)) for at in range(len(origin.output_names))]
    return results[0] if len(results) == 1 else results


def _fitted(var: VarDesc, value: Operand) -> Expr:
    if not isinstance(value, Expr):
        return const(checked_feed(var, value), var.dtype)
    shape, dtype = value._outline.shape, value._outline.dtype
    if shape is not None:
        check_shape(var, shape)
    if dtype is None or var.dtype is None or dtype == var.dtype:
        return value
    if dtype.kind != var.dtype.kind:
        raise Error(f"input {var.name!r} is {dtype}; the model expects {var.dtype}. Convert it with astype()")
    return value.astype(var.dtype)
