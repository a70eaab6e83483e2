"""Place a diagram's boxes in rows, so that arrows point down and pass between the boxes."""

from __future__ import annotations

import statistics
import unicodedata
from dataclasses import dataclass, field

from .diagram import Box

LINE_HEIGHT, PADDING = 15, 6
# That of a 12-pixel monospaced font.
_CHARACTER_WIDTH = 7.3
_ROW_GAP, _COLUMN_GAP = 26, 16
_SWEEPS = 4


@dataclass(eq=False)
class Node:
    """A box, or the lane that one box's arrows share to cross a row. `x` is its middle, and `y` its top."""

    box: Box | None
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    row_bottom: float = 0
    above: list[Node] = field(default_factory=list)
    below: list[Node] = field(default_factory=list)


def lay_out(boxes: list[Box]) -> tuple[list[Node], float, float]:
    """The nodes, and the width and height that they fill."""
    rows = _rows(boxes)
    for _ in range(_SWEEPS):
        for row in reversed(rows):
            _place(row, [node.below for node in row])
        for row in rows:
            _place(row, [node.above for node in row])
    nodes = [node for row in rows for node in row]
    left, top = min((node.x - node.width / 2 for node in nodes), default=0), 0.0
    for row in rows:
        bottom = top + max(node.height for node in row)
        for node in row:
            node.x, node.y, node.row_bottom = node.x - left, top, bottom
        top = bottom + _ROW_GAP
    return nodes, max((node.x + node.width / 2 for node in nodes), default=0), top


def _depths(boxes: list[Box]) -> list[int]:
    """Each box lies as low as its readers allow, so that a constant sits beside its use."""
    depths: list[int] = []
    for box in boxes:
        depths.append(max((depths[source] + 1 for source in box.sources), default=0))
    limits: dict[int, int] = {}
    for index in reversed(range(len(boxes))):
        depths[index] = limits.get(index, depths[index])
        for source in boxes[index].sources:
            limits[source] = min(limits.get(source, depths[index]), depths[index] - 1)
    return depths


def _rows(boxes: list[Box]) -> list[list[Node]]:
    depths = _depths(boxes)
    rows: list[list[Node]] = [[] for _ in range(max(depths, default=-1) + 1)]
    # For each box: its own node, and then its lanes in the rows below.
    trails: list[list[Node]] = []
    for box, depth in zip(boxes, depths, strict=True):
        width = _CHARACTER_WIDTH * max(map(_columns, box.lines))
        node = Node(box, width + 2 * PADDING, LINE_HEIGHT * len(box.lines) + 2 * PADDING)
        for source in box.sources:
            trail = trails[source]
            for crossed in range(depths[source] + len(trail), depth):
                trail.append(_join(trail[-1], Node(None)))
                rows[crossed].append(trail[-1])
            _join(trail[depth - depths[source] - 1], node)
        rows[depth].append(node)
        trails.append([node])
    return rows


def _columns(line: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)


def _join(upper: Node, lower: Node) -> Node:
    upper.below.append(lower)
    lower.above.append(upper)
    return lower


def _place(row: list[Node], neighbours: list[list[Node]]) -> None:
    """Put each node as near to the middle of its neighbours as it can be without an overlap."""
    wishes = {
        node: statistics.fmean(other.x for other in others) if others else node.x
        for node, others in zip(row, neighbours, strict=True)
    }
    row.sort(key=lambda node: (wishes[node], node.x))
    offsets, edge = {}, 0.0
    # Nodes that touch move as one, by the mean of the shifts that they wish for.
    groups: list[tuple[float, list[Node]]] = []
    for node in row:
        offsets[node], edge = edge + node.width / 2, edge + node.width + _COLUMN_GAP
        total, members = wishes[node] - offsets[node], [node]
        while groups and groups[-1][0] / len(groups[-1][1]) > total / len(members):
            earlier_total, earlier = groups.pop()
            total, members = total + earlier_total, earlier + members
        groups.append((total, members))
    for total, members in groups:
        for node in members:
            node.x = offsets[node] + total / len(members)
