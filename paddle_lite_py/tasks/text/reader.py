"""From the pixels of a page to its lines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..documents import Sheet
from .geometry import directed, heights, lengths, main_direction, turned_back, upside_down
from .order import reading_order
from .orientation import Orientation
from .page import Line, Page
from .recognition import Reading, Recogniser
from .workers import side_by_side

# What scores less is a smudge or a pattern. PaddleOCR drops it too.
_LEAST_SCORE = 0.5
# Text that is read upside down scores under this, and nearly all upright text over it.
_SURE = 0.9
_CLEARLY_BETTER = 0.05
_LINES_TO_TRY = 3


@dataclass
class Reader:
    find_boxes: Callable[[np.ndarray], np.ndarray]
    recogniser: Recogniser
    workers: int
    line_orientation: Orientation | None = None
    page_orientation: Orientation | None = None

    def __call__(self, sheet: Sheet) -> Page:
        pixels = sheet.pixels
        if pixels.min() == pixels.max():
            return Page(sheet, [])
        turns = self.page_orientation.quarter_turns(pixels) if self.page_orientation else 0
        pixels = np.ascontiguousarray(np.rot90(pixels, turns))
        boxes = self.find_boxes(pixels)
        if not len(boxes):
            return Page(sheet, [])
        boxes = directed(boxes)
        readings = self._read(pixels, boxes)
        kept = [index for index in range(len(boxes)) if readings[index].score >= _LEAST_SCORE]
        height, width = sheet.pixels.shape[:2]
        corners = np.clip(turned_back(boxes, turns, height, width), 0, (width, height)).round(1)
        lines = []
        for position in reading_order(boxes[kept]):
            text, score, words = readings[kept[position]]
            lines.append(Line(text, score, tuple(map(tuple, corners[kept[position]].tolist())), words))
        return Page(sheet, lines)

    def _read(self, pixels: np.ndarray, boxes: np.ndarray) -> dict[int, Reading]:
        """The reading of each box. A box whose text is upside down is turned in place."""

        def upright(index: int, worker: int) -> np.ndarray:
            if self.line_orientation and self.line_orientation.is_upside_down(pixels, boxes[index], worker):
                boxes[index] = upside_down(boxes[index])
            return boxes[index]

        def read(indices: list[int], box_of: Callable[[int, int], np.ndarray]) -> dict[int, Reading]:
            batches = self.recogniser.batches(boxes, indices)

            def read_batch(number: int, worker: int) -> list[Reading]:
                return self.recogniser(pixels, np.array([box_of(index, worker) for index in batches[number]]), worker)

            by_index: dict[int, Reading] = {}
            for number, of_batch in side_by_side(read_batch, range(len(batches)), self.workers).items():
                by_index.update(zip(batches[number], of_batch, strict=True))
            return by_index

        def turn_where_better(indices: list[int], margin: float) -> int:
            turned = read(indices, lambda index, _: upside_down(boxes[index]))
            better = [index for index in indices if turned[index].score > readings[index].score + margin]
            for index in better:
                boxes[index], readings[index] = upside_down(boxes[index]), turned[index]
            return len(better)

        # The longest go first, so that the threads finish together.
        longest_first = np.argsort(-lengths(boxes) / heights(boxes)).tolist()
        readings = read(longest_first, upright)
        doubtful = [index for index in longest_first if readings[index].score < _SURE]
        if self.line_orientation:
            # The classifier errs on some lines, and the recogniser can tell.
            turn_where_better(doubtful, 0)
        elif lengths(boxes[doubtful]).sum() > lengths(boxes).sum() / 2:
            # The page may be upside down. A few lines tell.
            tried = doubtful[:_LINES_TO_TRY]
            if turn_where_better(tried, _CLEARLY_BETTER) > len(tried) / 2:
                turn_where_better([index for index in longest_first if index not in tried], -_CLEARLY_BETTER)
        else:
            # A line across the others, such as the title of a chart's axis, may run up or down.
            alignment = np.abs((boxes[:, 1] - boxes[:, 0]) @ main_direction(boxes)) / lengths(boxes)
            turn_where_better([index for index in doubtful if alignment[index] < 0.5], _CLEARLY_BETTER)
        return readings
