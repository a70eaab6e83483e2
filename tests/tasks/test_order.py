import numpy as np
import pytest

from paddle_lite_py.tasks.text.order import reading_order


def line(left, row, length):
    top = 30 * row
    return [(left, top), (left + length, top), (left + length, top + 24), (left, top + 24)]


def column(left, rows, length=280):
    return [line(left, row, length - 9 * (at % 3)) for at, row in enumerate(rows)]


LAYOUTS = {
    "one column": column(0, range(6)),
    "two columns": column(0, range(5)) + column(320, range(4)),
    "columns out of step": column(0, range(5)) + column(320, np.arange(5) + 0.4),
    "three columns": column(0, range(4)) + column(300, range(4)) + column(600, range(4)),
    "paragraphs that end together": column(0, [0, 1, 2, 4, 5, 6]) + column(320, [0, 1, 2, 4, 5, 6]),
    "a heading between two pairs of columns": [
        *(line(200, 0, 200), *column(0, [1, 2, 3]), *column(320, [1, 2, 3])),
        *(line(0, 4, 600), *column(0, [5, 6, 7]), *column(320, [5, 6, 7])),
    ],
    "a page number under the left column": [*column(0, range(4)), *column(320, range(4)), line(0, 9, 20)],
    "a receipt": [box for row in range(6) for box in (line(0, row, 250), line(400, row + 0.1, 60))],
    "a form": [box for row in range(6) for box in (line(0, row + 0.1, 80), line(200, row, 300))],
    "nothing": [],
}


@pytest.mark.parametrize("degrees", [0, 7, 90, 183])
@pytest.mark.parametrize("name", LAYOUTS)
def test_lines_come_back_in_order(name, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    boxes = np.reshape(LAYOUTS[name], (-1, 4, 2)) @ [[cos, sin], [-sin, cos]]
    shuffled = np.random.default_rng(0).permutation(len(boxes))
    assert shuffled[reading_order(boxes[shuffled])].tolist() == list(range(len(boxes)))
