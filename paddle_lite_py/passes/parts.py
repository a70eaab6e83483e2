"""Values that are a fixed range along one axis of another, whichever operator cut them out."""

from ..framework import OpDesc
from ..graph.graph import Graph
from .patterns import only_input

_SPLITS = {"split": "Out", "unbind": "Out", "unstack": "Y"}


class Part:
    """source[start:end] along an axis whose size is known. If `drops_axis`, it has one position, and the axis goes."""

    def __init__(self, source: str, axis: int, start: int, end: int, drops_axis: bool) -> None:
        self.source, self.axis, self.start, self.end, self.drops_axis = source, axis, start, end, drops_axis


def as_part(graph: Graph, name: str, beside: OpDesc) -> Part | None:
    """`beside` is the operator in hand."""
    op = graph.definer(name)
    if op is None or (op.type != "slice" and op.type not in _SPLITS):
        return None
    source = only_input(op, "Input" if op.type == "slice" else "X")
    if source is None or not graph.is_free(op) or graph.home(op) is not graph.home(beside):
        return None
    whole, own = graph.shape(source), graph.shape(name)
    axes = op.attrs.get("axes", ()) if op.type == "slice" else [op.attrs.get("axis", 0)]
    if not whole or own is None or len(axes) != 1 or whole[axes[0]] < 0:
        return None
    axis, drops_axis = axes[0] % len(whole), len(own) < len(whole)
    if drops_axis and op.type == "slice" and [each % len(whole) for each in op.attrs["decrease_axis"]] != [axis]:
        return None
    length = 1 if drops_axis else own[axis]
    if op.type == "slice":
        start = slice(op.attrs["starts"][0], None).indices(whole[axis])[0]
    else:
        earlier = op.output(_SPLITS[op.type])[: op.output(_SPLITS[op.type]).index(name)]
        start = len(earlier) if drops_axis else sum(graph.type(each).shape[axis] for each in earlier)
    return Part(source, axis, start, start + length, drops_axis) if length > 0 else None


def halves_of(graph: Graph, first: str, second: str, beside: OpDesc) -> str | None:
    """The value whose last axis these two halve, in this order."""
    left, right = as_part(graph, first, beside), as_part(graph, second, beside)
    if left is None or right is None or left.source != right.source or left.drops_axis or right.drops_axis:
        return None
    shape = graph.type(left.source).shape
    if not left.axis == right.axis == len(shape) - 1:
        return None
    are_halves = left.start == 0 and left.end == right.start and 2 * left.end == right.end == shape[-1]
    return left.source if are_halves else None
