"""`x[...]` with integers, slices, None and an ellipsis."""

from __future__ import annotations

from typing import Any

from ..framework import Error
from .expr import Expr, integers, op

_FAR = 2**31 - 1


def index(x: Expr, key: Any) -> Expr:
    items = _without_ellipsis(x, list(key) if isinstance(key, tuple) else [key])
    indices = [item for item in items if item is not None]
    sizes = x._outline.shape
    if sizes is not None and len(indices) > len(sizes):
        raise Error(f"{len(indices)} indices are too many for a tensor of rank {len(sizes)}")
    spans = {
        axis: _span(item, sizes[axis] if sizes else -1) for axis, item in enumerate(indices) if item != slice(None)
    }
    dropped = [axis for axis, item in enumerate(indices) if not isinstance(item, slice)]
    # Paddle reads the bounds of a backward slice in its own way, so the axis is flipped instead.
    backward = [axis for axis, (_, _, stride) in spans.items() if stride < 0]
    result = op("flip", {"X": x}, axis=backward) if backward else x
    if spans:
        starts, ends, steps = zip(*spans.values(), strict=True)
        strides = [abs(step) for step in steps]
        attrs = {"axes": list(spans), "starts": starts, "ends": ends}
        if set(strides) == {1}:
            result = op("slice", {"Input": result}, **attrs)
        else:
            result = op("strided_slice", {"Input": result}, **attrs, strides=strides)
    if dropped:
        result = op("squeeze2", {"X": result}, axes=dropped)._labelled(None)
    if None in items:
        kept = [item for item in items if item is None or isinstance(item, slice)]
        result = op("unsqueeze2", {"X": result}, axes=[at for at, item in enumerate(kept) if item is None])
        result = result._labelled(None)
    return result


def _without_ellipsis(x: Expr, items: list[Any]) -> list[Any]:
    for item in items:
        if not (item is None or item is ... or isinstance(item, slice) or _is_integer(item)):
            raise Error(f"an index is an integer, a slice, None or ..., not a {type(item).__name__}; use gather()")
    if ... not in items:
        return items
    if items.count(...) > 1:
        raise Error("an index can have only one ...")
    at, rank = items.index(...), len(x.shape if x._outline.shape is None else x._outline.shape)
    return [*items[:at], *[slice(None)] * (rank - len(items) + items.count(None) + 1), *items[at + 1 :]]


def _is_integer(item: Any) -> bool:
    return hasattr(item, "__index__") and not isinstance(item, bool) and not getattr(item, "ndim", 0)


def _span(item: Any, size: int) -> tuple[int, int, int]:
    """(start, end, stride), counted from the far end if the stride is negative. `size` is -1 if it is not known."""
    if not isinstance(item, slice):
        (at,) = integers("an index", item)
        if size >= 0 and not -size <= at < size:
            raise Error(f"index {at} is out of range for an axis of size {size}")
        return at, at + 1 or _FAR, 1
    (stride,) = integers("a step", 1 if item.step is None else item.step)
    if stride == 0:
        raise Error("a slice cannot have a step of 0")
    start, end = (None if bound is None else integers("a slice", bound)[0] for bound in (item.start, item.stop))
    if stride < 0:
        start, end = (None if bound is None else -1 - bound for bound in (start, end))
    return start or 0, _FAR if end is None else end, stride
