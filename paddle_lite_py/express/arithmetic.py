"""Functions of several operands, which broadcast and promote."""

from __future__ import annotations

from collections.abc import Sequence

from .expr import Expr, Operand, alike, as_expr, binary, op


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
    zeros = op("fill_any_like", {"X": mask}, value=0.0, dtype=0).astype(x._outline.dtype or "float32")
    x, y = (each | zeros if x._outline.dtype == bool else each + zeros for each in (x, y))
    return op("where", {"Condition": mask, "X": x, "Y": y})
