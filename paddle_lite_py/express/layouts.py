"""Inputs, and the layouts NCHW, NHWC and NC4HW4."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from ..framework import Error, VarDesc
from ..framework.dtypes import code_of
from .arguments import as_dtype, integers
from .expr import Expr, Operand, as_expr, op
from .graph import Input, Port
from .lanes import block_count

_LAYOUTS = ("NCHW", "NHWC", "NC4HW4")


def _check(layout: str) -> None:
    if layout not in _LAYOUTS:
        raise Error(f"layout is {layout!r}; expected one of {', '.join(_LAYOUTS)}")


def input(
    shape: Sequence[int | None],
    dtype: DTypeLike = "float32",
    *,
    name: str | None = None,
    layout: str | None = None,
    lod_level: int = 0,
) -> Expr:
    """A value to be written or fed later. A dimension of -1 or None takes any size.

    Under NC4HW4, `shape` is in NCHW order, and what is written or fed is packed.
    """
    dims = tuple(
        integers("shape", [-1 if size is None else size for size in shape] if hasattr(shape, "__len__") else shape)
    )
    if min(dims, default=0) < -1:
        raise Error(f"shape is {list(dims)}; a dimension is a size, or -1 for any")
    if layout is not None:
        _check(layout)
    stored = (*dims[:1], block_count(dims), *dims[2:], 4) if layout == "NC4HW4" else dims
    node = Input(VarDesc("", stored, as_dtype(dtype), lod_level=lod_level))
    port = _unpacked(Expr(Port(node)), dims)._port if layout == "NC4HW4" else Port(node)
    result = Expr(port, layout, node)
    return result if name is None else result.named(name)


def convert(x: Operand, layout: str) -> Expr:
    """`x` in another layout. To or from NHWC, the channel axis moves. NC4HW4 has the dimensions of NCHW."""
    _check(layout)
    x = as_expr(x)
    if x._layout == layout:
        return x
    rank = 4 if x._outline.shape is None else len(x._outline.shape)
    if (x.layout == "NHWC") == (layout == "NHWC") or rank < 3:
        return op("assign", {"X": x})._labelled(layout)
    axes = [0, *range(2, rank), 1] if layout == "NHWC" else [0, rank - 1, *range(1, rank - 1)]
    return op("transpose2", {"X": x}, axis=axes)._labelled(layout)


def packed(x: Expr) -> Expr:
    """Operators that do what `in_blocks` does, for a program's output."""
    shape = x._outline.shape or ()
    blocks, spatial = block_count(x._outline.shape), len(shape) - 2
    if spare := -shape[1] % 4:
        # Not `pad`: under oneDNN, Paddle 2.6 applies it to the wrong axis.
        lane = op("fill_any_like", {"X": x[:, :1]}, value=0.0, dtype=code_of(bool)).astype(
            x._outline.dtype or "float32"
        )
        x = op("concat", {"X": [x, *[lane] * spare]}, axis=1)
    x = op("reshape2", {"X": op("unsqueeze2", {"X": x}, axes=[2])}, shape=[0, blocks, 4, *[0] * spatial])
    return op("transpose2", {"X": x}, axis=[0, 1, *range(3, 3 + spatial), 2])._labelled(None)


def _unpacked(x: Expr, shape: tuple[int, ...]) -> Expr:
    x = op("transpose2", {"X": x}, axis=[0, 1, len(shape), *range(2, len(shape))])
    x = op("flatten_contiguous_range", {"X": x}, start_axis=1, stop_axis=2)
    return x[:, : shape[1]] if shape[1] % 4 else x
