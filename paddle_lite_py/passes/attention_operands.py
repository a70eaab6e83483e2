"""Attention's queries, keys and values, traced back through the operators that only scale, cut, move or repeat them."""

from ..framework import OpDesc
from ..graph.graph import Graph
from .parts import Part, as_part
from .patterns import RESHAPES, TRANSPOSES, append_operator, as_scaled, only_input, permutation

_HEADS = -3


class Operand:
    """factor * source[part].transpose(axes), with each head repeated `group` times.

    `part` is (axis, start, end). With a `head_size`, the source's last axis is first split into heads.
    """

    def __init__(self, source: str, axes: list[int]) -> None:
        self.source, self.axes, self.factor, self.group, self.head_size = source, axes, 1.0, 1, 0
        self.part: tuple[int, int, int] | None = None

    def written(self, graph: Graph, added: list[OpDesc]) -> str:
        """The name for attention to read. Any operator that this takes goes into `added`."""
        if not self.head_size:
            return self.source
        *rows, width = graph.type(self.source).shape
        shape = [0] * len(rows) + [width // self.head_size, self.head_size]
        return append_operator(graph, added, "reshape2", {"X": [self.source]}, shape=shape)

    def take(self, part: Part) -> None:
        self.source, self.part = part.source, (part.axis, part.start, part.end)
        if part.drops_axis:
            self.axes = [axis + (axis >= part.axis) for axis in self.axes]


def find_operand(
    graph: Graph,
    beside: OpDesc,
    name: str,
    transposed: bool = False,
    grouped: bool = False,
    contiguous_rows: bool = False,
) -> Operand:
    """The kernel needs contiguous rows in queries, and contiguous rows or columns in the others."""
    axes = list(range(graph.type(name).rank))
    if transposed:
        axes[-2], axes[-1] = axes[-1], axes[-2]
    operand = Operand(name, axes)
    while (
        _through_scale(graph, operand)
        or _through_transpose(graph, operand, contiguous_rows)
        or (grouped and _through_repeat(graph, operand))
        or _through_part(graph, operand, beside)
    ):
        pass
    _through_heads(graph, operand, beside)
    return operand


def _through_scale(graph: Graph, operand: Operand) -> bool:
    scaled = as_scaled(graph.sole_producer(operand.source, "scale"))
    if scaled is None or scaled.shift:
        return False
    operand.source, operand.factor = scaled.source, operand.factor * scaled.factor
    return True


def _through_transpose(graph: Graph, operand: Operand, contiguous_rows: bool) -> bool:
    # The other readers of a packed tensor are its other parts.
    transpose = (graph.producer if operand.part else graph.sole_producer)(operand.source, *TRANSPOSES)
    inner = permutation(transpose)
    if transpose is None or inner is None or len(inner) != graph.rank(operand.source):
        return False
    merged = [inner[axis] for axis in operand.axes]
    if len(inner) - 1 not in merged[-1 if contiguous_rows else -2 :]:
        return False
    operand.source, operand.axes = transpose.input("X")[0], merged
    if operand.part:
        operand.part = (inner[operand.part[0]], *operand.part[1:])
    return True


def _through_part(graph: Graph, operand: Operand, beside: OpDesc) -> bool:
    part = None if operand.part else as_part(graph, operand.source, beside)
    if part is None or (part.drops_axis and part.axis == len(operand.axes)):
        return False
    operand.take(part)
    return True


def _through_heads(graph: Graph, operand: Operand, beside: OpDesc) -> None:
    """Some columns of a packed tensor, reshaped into heads, are some heads of the whole."""
    reshape = None if operand.part else graph.producer(operand.source, *RESHAPES)
    part = None if reshape is None else as_part(graph, reshape.input("X")[0], beside)
    if part is None or part.drops_axis:
        return
    whole, shape = graph.type(part.source).shape, graph.type(operand.source).shape
    size = shape[-1]
    if part.axis != len(whole) - 1 or shape[:-2] != whole[:-1] or not isinstance(size, int) or size < 1:
        return
    if not any(columns % size for columns in (part.start, part.end, whole[-1])):
        operand.take(Part(part.source, part.axis, part.start // size, part.end // size, False))
        operand.head_size = size


def _through_repeat(graph: Graph, operand: Operand) -> bool:
    if operand.part or len(operand.axes) < -_HEADS:
        return False
    axis, shape = operand.axes[_HEADS], graph.type(operand.source).shape
    source = _interleaved(graph, operand.source, axis) or _stretched(graph, operand.source, axis)
    before = None if source is None else graph.type(source).shape
    if source is None or before is None or len(before) != len(shape):
        return False
    heads, all_heads = before[axis], shape[axis]
    if not (isinstance(heads, int) and isinstance(all_heads, int) and 0 < heads <= all_heads):
        return False
    operand.source, operand.group = source, operand.group * (all_heads // heads)
    return True


def _interleaved(graph: Graph, name: str, axis: int) -> str | None:
    op = graph.producer(name, "repeat_interleave")
    if op is None or not isinstance(op.attrs.get("Repeats"), int):
        return None
    return only_input(op) if op.attrs.get("dim", 0) % graph.type(name).rank == axis else None


def _stretched(graph: Graph, name: str, axis: int) -> str | None:
    """What is given a new axis after `axis`, stretched along it, and reshaped to merge the two."""
    merge = graph.producer(name, *RESHAPES)
    stretch = None if merge is None else graph.producer(merge.input("X")[0], "tile", "expand_v2", "expand")
    insert = None if stretch is None else graph.producer(stretch.input("X")[0], *RESHAPES)
    if merge is None or stretch is None or insert is None:
        return None
    source = insert.input("X")[0]
    first, inserted, stretched, last = (
        graph.type(each).shape for each in (source, stretch.input("X")[0], merge.input("X")[0], name)
    )
    if first is None or stretched is None or not axis < len(first) == len(stretched) - 1:
        return None
    before, heads, after, repeats = first[:axis], first[axis], first[axis + 1 :], stretched[axis + 1]
    fits = inserted == (*before, heads, 1, *after) and stretched == (*before, heads, repeats, *after)
    return source if fits and last == (*before, heads * repeats, *after) else None
