"""Images as a model's own inputs, for `quantize` to calibrate on."""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from ..framework import Error
from .documents import expanded, sheets
from .exports.loading import task_of
from .models import Model, open_model
from .normalisation import IMAGENET_MEAN, IMAGENET_STD
from .text.geometry import cut_out, heights, lengths
from .text.ink import black_on_white, find_lines
from .text.preparation import channels_of, read_preparation
from .text.recognition import line_height

Feeds = dict[str, np.ndarray]
Prepare = Callable[[np.ndarray], list[Feeds]]

_PAGE_SIDE, _MULTIPLE = 960, 32
_LINES_OF_A_PAGE = 8
# A line is at least this many times as long as it is high, and no more of it than the second is used.
_SHORTEST_LINE, _LONGEST_LINE = 2, 20


class ImageSamples:
    """The feeds for the images and PDFs of a folder, made anew on each pass. `paths` has the file of each."""

    def __init__(self, folder: Path, model: str) -> None:
        self._folder = folder
        with open_model(Path(model), "the model") as opened:
            self._prepare = _preparation(opened)
        self.paths = [path for path, _ in self._samples()]
        if not self.paths:
            raise Error(f"{folder}: no line of text was found in its images")

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[Feeds]:
        return (feeds for _, feeds in self._samples())

    def _samples(self) -> Iterator[tuple[Path, Feeds]]:
        for sheet in sheets(expanded(self._folder)):
            if isinstance(sheet, Error):
                raise sheet
            for feeds in self._prepare(sheet.pixels):
                yield Path(str(sheet.source)), feeds


def _preparation(model: Model) -> Prepare:
    ending = model.config.section("PostProcess").text("name", "")
    if not list(model.config):
        ending = _ending_by_shape(model)
    if ending.endswith("DBPostProcess"):
        return _for_text_detector(model)
    if ending.endswith("CTCLabelDecode"):
        return _for_recogniser(model)
    task = task_of(model)
    return lambda pixels: [task._feeds(task._steps(pixels))]


def _ending_by_shape(model: Model) -> str:
    """PP-OCR's older downloads have no YAML."""
    output = model.declared_shape(model.program.origin_program.output_names[0])
    if model.image_shape == (3, -1, -1) and output[1:] == (1, -1, -1):
        return "DBPostProcess"
    return "CTCLabelDecode" if model.image_shape[:2] in ((3, 32), (3, 48), (3, -1)) and len(output) == 3 else ""


def _for_text_detector(model: Model) -> Prepare:
    _, normalisation = read_preparation(model, "DetResizeForTest", IMAGENET_MEAN, IMAGENET_STD)
    name, channels = model.image_input, channels_of(model)

    def prepare(pixels: np.ndarray) -> list[Feeds]:
        size = np.array(pixels.shape[1::-1])
        size = np.ceil(size * min(_PAGE_SIDE / size.max(), 1) / _MULTIPLE).astype(int) * _MULTIPLE
        return [{name: normalisation.batch(cv2.resize(pixels, size.tolist()), channels)}]

    return prepare


def _for_recogniser(model: Model) -> Prepare:
    """The same pages serve as for the detector. With no detector at hand, their lines are found by their ink."""
    resize, normalisation = read_preparation(model, "RecResizeImg", [0.5], [0.5])
    name, channels, height = model.image_input, channels_of(model), line_height(model, resize)

    def prepare(pixels: np.ndarray) -> list[Feeds]:
        boxes = find_lines(black_on_white(pixels))
        boxes = boxes[lengths(boxes) >= _SHORTEST_LINE * heights(boxes)]
        feeds = []
        for box in boxes[:: len(boxes) // _LINES_OF_A_PAGE + 1]:
            line = cut_out(pixels, box, round(height * lengths(box) / heights(box)), height)
            feeds.append({name: normalisation.batch(line[:, : _LONGEST_LINE * height], channels)})
        return feeds

    return prepare
