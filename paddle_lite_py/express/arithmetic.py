"""Functions of several operands, which broadcast and promote."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..framework import Error
from .expr import Expr, Operand, as_expr, const, op

_FLOAT32 = np.dtype(np.float32)


def _kind_rank(dtype: np.dtype) -> int:
    return {"b": 0, "f": 2, "c": 3}.get(dtype.kind, 1)


def alike(operands: Sequence[Operand], floating: bool = False) -> list[Expr]:
    """The operands in one dtype and one order of axes. A number or an array adapts to the expressions beside it."""
    values = [as_expr(operand) for operand in operands]
    if not values:
        raise Error("there are no operands")
    layouts = {value._layout for value in values} - {None}
    if "NHWC" in layouts and len(layouts) > 1:
        raise Error(f"the operands have layouts {sorted(map(str, layouts))}; convert one")
    dtypes = [value._outline.dtype for value in values]
    known = [(each, dtype) for each, dtype in zip(operands, dtypes, strict=True) if dtype is not None]
    highest = max((_kind_rank(dtype) for _, dtype in known), default=0)
    if len(known) < len(values) and highest < 2 and not floating:
        # Only a run tells the dtype, so a whole number takes it then.
        model = next(value for value, dtype in zip(values, dtypes, strict=True) if dtype is None)
        return [
            op("fill_any_like", {"X": model}, value=float(each)) if isinstance(each, int) else value
            for each, value in zip(operands, values, strict=True)
        ]
    # An integer beside a float takes the float's width, so that float32 stays float32.
    leading = [(each, dtype) for each, dtype in known if _kind_rank(dtype) == highest]
    preferred = [dtype for each, dtype in leading if isinstance(each, Expr)] or [dtype for _, dtype in leading]
    common = _FLOAT32 if floating and highest < 2 else np.result_type(*preferred)
    return [
        _converted(each, dtype, common) if isinstance(each, Expr) else _literal(each, common)
        for each, dtype in zip(operands, dtypes, strict=True)
    ]


def _converted(x: Expr, source: np.dtype | None, target: np.dtype) -> Expr:
    return x if source is not None and source == target else x.astype(target)


def _literal(value: Operand, dtype: np.dtype) -> Expr:
    array = np.asarray(value)
    if dtype.kind in "iu" and not np.array_equal(array.astype(dtype), array):
        raise Error(f"{array if array.size == 1 else 'an operand'} does not fit in {dtype}; use astype() first")
    return const(array, dtype)


def binary(op_type: str, left: Operand, right: Operand) -> Expr:
    x, y = alike([left, right], floating=op_type == "elementwise_div")
    if op_type == "elementwise_floordiv":
        # Paddle's rounds toward zero, and Python's toward minus infinity.
        if (x._outline.dtype or _FLOAT32).kind == "f":
            return op("floor", {"X": x / y})
        x = x - x % y
    if op_type == "elementwise_div" and _grows(x._outline.shape, y._outline.shape):
        # Under oneDNN, Paddle 2.6 swaps the operands of a division if the first is the smaller.
        x = x * op("fill_any_like", {"X": y}, value=1.0)
    result = op(op_type, {"X": x, "Y": y})
    return result._labelled(None) if op_type == "matmul_v2" and result.layout == "NC4HW4" else result


def _grows(shape: tuple[int, ...] | None, other: tuple[int, ...] | None) -> bool:
    """Whether broadcasting with `other` may enlarge `shape`."""
    if shape is None or other is None:
        return other != ()
    return len(shape) < len(other) or any(a == 1 != b for a, b in zip(shape[::-1], other[::-1], strict=False))


def maximum(x: Operand, y: Operand) -> Expr:
    return binary("elementwise_max", x, y)


def minimum(x: Operand, y: Operand) -> Expr:
    return binary("elementwise_min", x, y)


def add_n(terms: Sequence[Operand]) -> Expr:
    """The sum of any number of tensors of one shape."""
    return op("sum", {"X": alike(terms)})


def where(condition: Operand, x: Operand, y: Operand) -> Expr:
    """`x` where the condition holds, and `y` elsewhere. The three broadcast."""
    mask, (x, y) = as_expr(condition).astype(bool), alike([x, y])
    # Paddle's operator wants one shape, and its broadcast_tensors refuses 0-d tensors.
    blanks = [op("fill_any_like", {"X": each}, value=0.0, dtype=0) for each in (x, y)]
    mask = op("logical_or", {"X": mask, "Y": op("logical_or", {"X": blanks[0], "Y": blanks[1]})})
    zeros = op("fill_any_like", {"X": mask}, value=0.0, dtype=0).astype(x._outline.dtype or _FLOAT32)
    x, y = (each | zeros if x._outline.dtype == bool else each + zeros for each in (x, y))
    return op("where", {"Condition": mask, "X": x, "Y": y})
