"""`x[...]` with integers, slices, None and an ellipsis."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..framework import Error
from .arguments import integers

_FAR = 2**31 - 1


class Step(NamedTuple):
    """An operator, and the slot that takes the result so far."""

    type: str
    slot: str
    attrs: dict[str, Any]
    changes_rank: bool = False


def index_steps(key: Any, sizes: tuple[int, ...] | None, find_rank: Callable[[], int]) -> Iterator[Step]:
    """For a tensor of these sizes. Without them, an ellipsis needs `find_rank`, which may have to compute it."""
    items = list(key) if isinstance(key, tuple) else [key]
    _check_items(items)
    if ... in items:
        items = _without_ellipsis(items, find_rank() if sizes is None else len(sizes))
    indices = [item for item in items if item is not None]
    if sizes is not None and len(indices) > len(sizes):
        raise Error(f"{len(indices)} indices are too many for a tensor of rank {len(sizes)}")
    spans = {
        axis: _span(item, sizes[axis] if sizes else -1) for axis, item in enumerate(indices) if item != slice(None)
    }
    dropped = [axis for axis, item in enumerate(indices) if not isinstance(item, slice)]
    # Paddle reads the bounds of a backward slice in its own way, so the axis is flipped instead.
    backward = [axis for axis, (_, _, stride) in spans.items() if stride < 0]
    if backward:
        yield Step("flip", "X", {"axis": backward})
    if spans:
        starts, ends, steps = zip(*spans.values(), strict=True)
        strides = [abs(step) for step in steps]
        attrs = {"axes": list(spans), "starts": starts, "ends": ends}
        if set(strides) == {1}:
            yield Step("slice", "Input", attrs)
        else:
            yield Step("strided_slice", "Input", {**attrs, "strides": strides})
    if dropped:
        yield Step("squeeze2", "X", {"axes": dropped}, changes_rank=True)
    if None in items:
        kept = [item for item in items if item is None or isinstance(item, slice)]
        added = [at for at, item in enumerate(kept) if item is None]
        yield Step("unsqueeze2", "X", {"axes": added}, changes_rank=True)


def _check_items(items: list[Any]) -> None:
    for item in items:
        if not (item is None or item is ... or isinstance(item, slice) or _is_integer(item)):
            raise Error(f"an index is an integer, a slice, None or ..., not a {type(item).__name__}; use gather()")
    if items.count(...) > 1:
        raise Error("an index can have only one ...")


def _without_ellipsis(items: list[Any], rank: int) -> list[Any]:
    at = items.index(...)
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
