"""OCR with no download, for the demo: lines are found by their ink, and read by the bundled recogniser."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ...runtime import Runtime
from ..config import Config
from ..documents import Sheet
from ..models import open_model
from .geometry import rectangle
from .page import Page
from .reader import Reader
from .recognition import Recogniser

# The bundled model takes grey values from 0 to 1.
_SETTINGS = {"PreProcess": {"transform_ops": [{"NormalizeImage": {"mean": "0", "std": "1"}}]}}
# The paper's colour is estimated on a copy that has this many pixels on its longer side, over a window this wide.
_PAPER_SIDE, _PAPER_WINDOW = 256, 15
# Less than this many grey levels from the paper is its grain.
_FAINTEST_INK = 40
_SMALLEST_LETTER = 4
# These are in the usual height of a letter: the widest gap within a line, and the blots that may be letters.
_WIDEST_GAP, _LOWEST_LETTER, _TALLEST_LETTER = 2.0, 0.7, 6
# The model was trained on lines that are 2.5 times as high as a small letter, whose middle is just below theirs.
_LINE_HEIGHT, _LIFT = 2.5, 0.02
# Small letters make the rows that have at least this share of the ink of the fullest.
_DENSE_ROW = 0.4


class BundledReader:
    def __init__(self, folder: Path, characters: list[str]) -> None:
        workers = Runtime.current().threads
        with open_model(folder, "the demo's model") as model:
            recogniser = Recogniser(replace(model, config=Config(_SETTINGS)), characters, workers)
        self._read = Reader(find_lines, recogniser, workers)

    def __call__(self, sheet: Sheet) -> Page:
        return self._read(replace(sheet, pixels=black_on_white(sheet.pixels)))


def black_on_white(pixels: np.ndarray) -> np.ndarray:
    """Whatever the colours, and however uneven the light."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    size = np.array(grey.shape[::-1])
    small_size = np.maximum(size * _PAPER_SIDE // size.max(), 1).tolist()
    # Most of any neighbourhood is paper.
    small = cv2.resize(grey, small_size, interpolation=cv2.INTER_NEAREST)
    window = _PAPER_WINDOW
    padded = cv2.copyMakeBorder(small, window, window, window, window, cv2.BORDER_CONSTANT, value=[np.median(small)])
    paper = cv2.medianBlur(padded, 2 * window + 1)[window:-window, window:-window]
    ink = cv2.absdiff(grey, cv2.resize(paper, size.tolist()))
    ink = cv2.convertScaleAbs(ink, alpha=255 / max(int(ink.max()), 2 * _FAINTEST_INK))
    return cv2.cvtColor(255 - ink, cv2.COLOR_GRAY2RGB)


def find_lines(pixels: np.ndarray) -> np.ndarray:
    """The boxes of level or slightly slanted lines of black print."""
    grey = np.ascontiguousarray(pixels[:, :, 0])
    level, _ = cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)
    ink = (grey <= min(level, 255 - _FAINTEST_INK)).view(np.uint8)
    _, blots, measures, _ = cv2.connectedComponentsWithStats(ink)
    blot_heights = measures[:, cv2.CC_STAT_HEIGHT]
    letters = blot_heights[1:][blot_heights[1:] >= _SMALLEST_LETTER]
    if not len(letters):
        return np.empty((0, 4, 2))
    usual = float(np.median(letters))
    is_letter = blot_heights <= _TALLEST_LETTER * usual
    is_letter[0] = False
    ink = np.take(is_letter, blots.astype(int)).view(np.uint8)
    # Only the middle of each letter is smeared, so that descenders do not join two lines.
    middles = np.zeros_like(ink)
    for left, top, width, height, _ in measures[is_letter & (blot_heights >= _LOWEST_LETTER * usual)].tolist():
        reach = round(max(usual, height / 1.4) * _WIDEST_GAP / 2)
        middles[top + height // 4 : top + height - height // 4, max(left - reach, 0) : left + width + reach] = 1
    contours, _ = cv2.findContours(middles, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    boxes: list[np.ndarray] = []
    taken = np.zeros_like(ink)
    for contour in sorted(contours, key=cv2.contourArea, reverse=True):
        # What lies inside a larger line is one of its dots or commas.
        x, y = contour[:, 0].mean(0).astype(int)
        if not taken[y, x] and (box := _line_box(ink, contour)) is not None:
            boxes.append(box)
            cv2.fillConvexPoly(taken, box.astype(np.int32), [1])
    return np.reshape(boxes, (-1, 4, 2))


def _line_box(ink: np.ndarray, contour: np.ndarray) -> np.ndarray | None:
    """A box of the proportions that the model knows, around the ink of one smeared line."""
    left, top, width, height = cv2.boundingRect(contour)
    (x, y), sides, _ = cv2.minAreaRect(contour)
    thickness = min(sides) + 1
    slope = np.polyfit(contour[:, 0, 0], contour[:, 0, 1], 1)[0] if width > 8 * thickness else 0
    first_row = max(top - round(thickness), 0)
    rows, columns = np.nonzero(ink[first_row : top + height + round(thickness), left : left + width])
    below = rows + first_row - y - slope * (columns + left - x)
    is_near = np.abs(below) <= thickness
    if thickness < 2 or not is_near.any():
        return None
    below, columns = below[is_near], columns[is_near] + left
    profile = np.bincount(np.rint(below - below.min()).astype(int))
    dense = np.flatnonzero(profile >= _DENSE_ROW * profile.max())
    line_height = _LINE_HEIGHT * (dense[-1] - dense[0] + 1)
    middle_x = (columns.min() + columns.max()) / 2
    middle_y = y + slope * (middle_x - x) + below.min() + (dense[0] + dense[-1]) / 2 - _LIFT * line_height
    length = np.ptp(columns) * np.hypot(1, slope) + line_height / 2
    return rectangle((middle_x, middle_y), length, line_height, np.degrees(np.arctan(slope)))
