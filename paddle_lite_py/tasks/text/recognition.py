"""Read lines with a CTC recogniser."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from ...framework import Error, OpDesc, Program
from ...runtime import Predictor
from ..config import Config
from ..models import Model
from .characters import Keys, characters_of
from .geometry import cut_out, heights, lengths
from .preparation import channels_of, read_post_process, read_preparation

# A line that is longer than this many heights is squeezed, which bounds the time and memory of its attention.
_LONGEST = 100
# The networks need a few steps. Widths are multiples of one step.
_LEAST_WIDTH, _STEP = 48, 8
# A GPU reads a few lines as fast as one. They are padded to the longest, and much padding would change what is read.
_MOST_LINES_ON_A_GPU, _LEAST_SHARE_OF_BATCH = 8, 0.8
# On blurred pages, PP-OCRv4's lost spaces have more probability than this and gaps inside words have less.
_FAINT_SPACE = 0.05
# Digits and Latin words run from the left, also inside a line that runs from the right.
_LEFT_TO_RIGHT_RUN = re.compile(r"[A-Za-z\d](?:[A-Za-z\d:.,/%+*-]|(?<=[A-Za-z]) (?=[A-Za-z]))*(?<=[A-Za-z\d%])|.")


class Word(NamedTuple):
    """It begins and ends at these shares of its line's length."""

    text: str
    start: float
    end: float


class Reading(NamedTuple):
    text: str
    score: float
    words: tuple[Word, ...]


class Recogniser:
    """It has a predictor of one thread for each of the `workers`. They share the weights."""

    def __init__(self, model: Model, keys: Keys | None, workers: int) -> None:
        read_post_process(model, "a text recogniser", "CTCLabelDecode", "DistillationCTCLabelDecode")
        resize, normalisation = read_preparation(model, "RecResizeImg", [0.5], [0.5])
        self._channels = channels_of(model)
        self._height = line_height(model, resize)
        self._normalisation = normalisation.folded_into(model.program, model.image_input)
        first = Predictor(_with_best_classes(model), threads=1)
        # PP-OCRv2 declares a width that it does not need, and SVTR one that it does.
        self._fixed_width = 0
        declared_width = model.image_shape[2]
        try:
            shape = self._output_shape(first, max(declared_width, 0) + _LEAST_WIDTH)
        except Error as error:
            if declared_width < 0:
                raise model.error(f"this is no text recogniser for lines {self._height} high: {error}") from None
            self._fixed_width = declared_width
            shape = self._output_shape(first, declared_width)
        if len(shape) != 3:
            raise model.error(f"this is no text recogniser: its output has shape {shape}, not [lines, steps, classes]")
        self._characters = characters_of(model, keys, shape[2])
        self._most_lines = _MOST_LINES_ON_A_GPU if first.settings.device != "cpu" and self._takes_batches(first) else 1
        self._predictors = [first, *(first.clone() for _ in range(workers - 1))]

    def _output_shape(self, predictor: Predictor, width: int, lines: int = 1) -> list[int]:
        return predictor.run([np.zeros((lines, self._channels, self._height, width), np.float32)])[-1].tolist()

    def _takes_batches(self, predictor: Predictor) -> bool:
        try:
            return self._output_shape(predictor, self._fixed_width or _LEAST_WIDTH, lines=2)[0] == 2
        except Error:
            return False

    def _width(self, box: np.ndarray) -> int:
        width = round(self._height * min(lengths(box) / heights(box), _LONGEST) / _STEP) * _STEP
        return min(max(width, _STEP), self._fixed_width or _LONGEST * self._height)

    def batches(self, boxes: np.ndarray, indices: list[int]) -> list[list[int]]:
        """Those to read together, given the longest first."""
        batches: list[list[int]] = []
        widest = 0
        for index in indices:
            width = max(self._width(boxes[index]), self._fixed_width or _LEAST_WIDTH)
            if batches and len(batches[-1]) < self._most_lines and width >= _LEAST_SHARE_OF_BATCH * widest:
                batches[-1].append(index)
            else:
                batches.append([index])
                widest = width
        return batches

    def __call__(self, pixels: np.ndarray, boxes: np.ndarray, worker: int) -> list[Reading]:
        widths = [self._width(box) for box in boxes]
        padded = max(*widths, self._fixed_width or _LEAST_WIDTH)
        lines = [cut_out(pixels, box, width, self._height) for box, width in zip(boxes, widths, strict=True)]
        batch = np.concatenate([self._normalisation.batch(line, self._channels, padded) for line in lines])
        *outputs, _ = self._predictors[worker].run([batch])
        readings = []
        for width, classes, probabilities, of_last in zip(widths, *outputs, strict=True):
            if self._characters[-1] == " ":
                classes = with_faint_spaces(classes, of_last, self._characters)
            readings.append(decode(classes, probabilities, self._characters, padded / width))
        return readings


def with_faint_spaces(classes: np.ndarray, of_space: np.ndarray, characters: list[str]) -> np.ndarray:
    """`classes`, with the space, which is the last class, at each blank step that may be one.

    Models that are trained mostly on Chinese prefer the blank between words as soon as the print is a little soft.
    """
    classes, written = classes.copy(), np.flatnonzero(classes)
    for step in np.flatnonzero((classes == 0) & (of_space > _FAINT_SPACE)):
        after = np.searchsorted(written, step)
        if 0 < after < len(written):
            neighbours = "".join(characters[each] for each in classes[written[after - 1 : after + 1]])
            # Scripts of wide characters have no spaces.
            if " " not in neighbours and not any(unicodedata.east_asian_width(each) in "WF" for each in neighbours):
                classes[step] = len(characters) - 1
    return classes


def decode(classes: np.ndarray, probabilities: np.ndarray, characters: list[str], span: float = 1) -> Reading:
    """From the best class of each step, and its probability. The steps cover `span` times the line's length."""
    steps = np.flatnonzero((classes != 0) & (np.diff(classes, prepend=0) != 0))
    words, start, text = [], 0.0, ""
    for step in steps.tolist():
        character = characters[classes[step]]
        if character != " ":
            text += character
            continue
        middle = min((step + 0.5) / len(classes) * span, 1)
        if text:
            words.append(Word(text, start, middle))
        start, text = middle, ""
    if text:
        words.append(Word(text, start, 1.0))
    if not words:
        return Reading("", 0.0, ())
    text = " ".join(word.text for word in words)
    if _runs_from_the_right(text):
        text = _reversed(text)
        words = [word._replace(text=_reversed(word.text)) for word in reversed(words)]
    return Reading(text, float(probabilities[steps].mean()), tuple(words))


def _runs_from_the_right(text: str) -> bool:
    if text.isascii():
        return False
    kinds = list(map(unicodedata.bidirectional, text))
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def _reversed(text: str) -> str:
    """The model reads from the left, whatever the script."""
    return "".join(reversed(_LEFT_TO_RIGHT_RUN.findall(text)))


def line_height(model: Model, resize: Config) -> int:
    if "image_shape" in resize:
        return resize.sizes("image_shape", 3)[1]
    if model.image_shape[1] > 0:
        return model.image_shape[1]
    # PP-OCRv2 and its elders have an LSTM, and take lower lines.
    is_recurrent = any(op.type in ("rnn", "lstm") for op in model.program.origin_program.blocks[0].ops)
    return 32 if is_recurrent else 48


def _with_best_classes(model: Model) -> Program:
    """The outputs become each step's best class, its probability, the last class's, and the former output's shape."""
    program = model.program
    block = program.origin_program.blocks[0]
    # Exporters put a scale by 1 before each output.
    output = program.origin_program.output_names[0]
    while (last := _producer(program, output)) and _copies(last):
        output = last.input("X")[0]
    best, of_best, of_last, shape = outputs = [f"{output}.{part}" for part in ("best", "of_best", "of_last", "shape")]
    if last and last.type == "softmax" and last.attrs.get("axis", -1) in (-1, 2):
        output = last.input("X")[0]
        block.append_op("best_class", {"X": output}, {"Indices": best, "Out": of_best, "Last": of_last})
    else:
        block.append_op("arg_max", {"X": output}, {"Out": best}, axis=-1)
        block.append_op("reduce_max", {"X": output}, {"Out": of_best}, dim=[-1])
        ends = {"starts": [-1], "ends": [np.iinfo(np.int32).max]}
        block.append_op("slice", {"Input": output}, {"Out": of_last}, axes=[-1], decrease_axis=[-1], **ends)
    block.append_op("shape", {"Input": output}, {"Out": shape})
    return program.prune(outputs=outputs)


def _producer(program: Program, name: str) -> OpDesc | None:
    return next((op for op in program.origin_program.blocks[0].ops if name in op.output_names), None)


def _copies(op: OpDesc) -> bool:
    if op.type not in ("scale", "assign") or len(op.input_names) != 1 or op.input_names == op.output_names:
        return False
    return op.attrs.get("scale", 1) == 1 and op.attrs.get("bias", 0) == 0
