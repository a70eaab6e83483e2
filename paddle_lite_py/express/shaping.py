"""Functions that rearrange tensors."""

from __future__ import annotations

from collections.abc import Sequence

from ..framework import Error
from .arguments import integers
from .expr import Expr, Operand, alike, as_expr, op


def reshape(x: Operand, shape: Sequence[int] | Operand) -> Expr:
    """The same values in the same order and layout. In `shape`, 0 copies a dimension of `x`, and -1 takes the rest.

    `shape` is a list, or an int32 or int64 tensor.
    """
    if not isinstance(shape, Expr):
        return op("reshape2", {"X": x}, shape=integers("shape", shape))
    outline = shape._outline
    if outline.shape is not None and (len(outline.shape) != 1 or outline.dtype not in ("int32", "int64")):
        raise Error(f"the shape is {outline.dtype}{list(outline.shape)}; expected a vector of int32 or int64")
    return op("reshape2", {"X": x, "Shape": shape})._labelled(as_expr(x)._layout)


def shape(x: Operand) -> Expr:
    """The dimensions of `x` when the program runs, as int32."""
    return op("shape", {"Input": x})._labelled(None)


def transpose(x: Operand, axes: Sequence[int]) -> Expr:
    order = integers("axes", axes)
    return op("transpose2", {"X": x}, axis=[axis + len(order) * (axis < 0) for axis in order])._labelled(None)


def flatten(x: Operand, start: int = 1, stop: int = -1) -> Expr:
    """Merge the axes from `start` to `stop`, both included."""
    return op("flatten_contiguous_range", {"X": x}, start_axis=start, stop_axis=stop)._labelled(None)


def concat(parts: Sequence[Operand], axis: int = 0) -> Expr:
    return op("concat", {"X": alike(parts)}, axis=axis)


def stack(parts: Sequence[Operand], axis: int = 0) -> Expr:
    return op("stack", {"X": alike(parts)}, "Y", axis=axis)._labelled(None)


def split(x: Operand, sections: int | Sequence[int], axis: int = 0) -> list[Expr]:
    """Into that many equal parts, or into parts of those sizes, of which one may be -1."""
    sizes = integers("sections", sections)
    count, sizes = (len(sizes), sizes) if hasattr(sections, "__len__") else (sizes[0], [])
    if count < 1:
        raise Error(f"sections is {sections!r}; expected at least one part")
    return op("split", {"X": x}, ["Out"] * count, axis=axis, num=0 if sizes else count, sections=sizes)


def gather(x: Operand, indices: Operand, axis: int = 0) -> Expr:
    """The slices of `x` at a vector of indices."""
    return op("gather", {"X": x, "Index": indices}, axis=axis)
