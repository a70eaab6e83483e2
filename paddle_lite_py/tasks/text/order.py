"""The order in which a person reads the lines of a page: down each column of prose, and across the rows of a table."""

from typing import NamedTuple

import numpy as np

from .geometry import heights, main_direction

# A column of prose has at least this many lines, and most of them are this many times as long as they are high.
_LEAST_LINES, _PROSE_LENGTH = 3, 6
# These are in line heights. A gutter is sought this far to the left of where a line begins.
_GUTTER_OFFSET = 0.25
# A blank band this high, across all columns, ends them: a footer or the next article follows.
_SECTION_GAP = 3


class _Extents(NamedTuple):
    """Of each line, on the page turned so that its text runs to the right."""

    left: np.ndarray
    right: np.ndarray
    middle: np.ndarray
    height: np.ndarray


def reading_order(boxes: np.ndarray) -> list[int]:
    if not len(boxes):
        return []
    along = main_direction(boxes)
    x, y = boxes @ along, boxes @ np.array([-along[1], along[0]])
    lines = _Extents(x.min(1), x.max(1), y.mean(1), heights(boxes))
    order: list[int] = []
    regions = [np.arange(len(boxes))]
    while regions:
        rows = _rows(lines, regions.pop())
        if parts := _split_at_gutter(lines, rows):
            regions += [part for part in reversed(parts) if len(part)]
        else:
            order += np.concatenate(rows).tolist()
    return order


def _rows(lines: _Extents, region: np.ndarray) -> list[np.ndarray]:
    """The lines that lie side by side, from the top, each row from the left."""
    rows: list[list[int]] = []
    for line in region[np.argsort(lines.middle[region], kind="stable")]:
        first = rows[-1][0] if rows else line
        if rows and lines.middle[line] - lines.middle[first] < min(lines.height[line], lines.height[first]) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [np.array(sorted(row, key=lambda line: lines.left[line])) for row in rows]


def _split_at_gutter(lines: _Extents, rows: list[np.ndarray]) -> list[np.ndarray]:
    """What lies above, left of, right of and below the longest gutter. Empty if there is no gutter."""
    region = np.concatenate(rows)
    row_starts = np.cumsum([0, *map(len, rows)])
    left, right = lines.left[region], lines.right[region]
    is_long = right - left >= _PROSE_LENGTH * lines.height[region]
    usual_height = np.median(lines.height[region])
    gaps = np.diff(lines.middle[region[row_starts[:-1]]], prepend=-np.inf) - usual_height
    follows_gap = gaps > _SECTION_GAP * usual_height
    offset = _GUTTER_OFFSET * usual_height

    most_lines, parts = _LEAST_LINES - 1, []
    for gutter in np.unique(left[is_long] // offset) * offset - offset:
        is_crossed = np.logical_or.reduceat((left < gutter) & (gutter < right), row_starts[:-1])
        is_left = right <= gutter
        for first, last in _open_stretches(is_crossed, follows_gap):
            start, end = row_starts[first], row_starts[last]
            sides = is_left[start:end], ~is_left[start:end]
            count = min(int(side.sum()) for side in sides)
            if count > most_lines and all(is_long[start:end][side].mean() >= 0.5 for side in sides):
                columns = [region[start:end][side] for side in sides]
                most_lines, parts = count, [region[:start], *columns, region[end:]]
    return parts


def _open_stretches(is_crossed: np.ndarray, follows_gap: np.ndarray) -> list[tuple[int, int]]:
    """The first row, and the one after the last, of each run of rows that leave the gutter free."""
    edges = np.flatnonzero(is_crossed | follows_gap | np.roll(is_crossed, 1)).tolist()
    stretches = zip(edges, [*edges[1:], len(is_crossed)], strict=True)
    return [(first, last) for first, last in stretches if not is_crossed[first] and last - first >= _LEAST_LINES]
