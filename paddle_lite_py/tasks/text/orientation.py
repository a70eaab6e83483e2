"""Classifiers that tell which way up a line or a page is."""

import math
import re

import numpy as np

from ...runtime import Predictor
from ..config import Config
from ..exports.steps import Preprocessing
from ..models import Model
from .geometry import cut_out, heights, lengths, part_of
from .preparation import channels_of, read_preparation

_LINE_ANGLES, _PAGE_ANGLES = [0, 180], [0, 90, 180, 270]
# What PaddleOCR's own line classifier takes.
_LINE_HEIGHT, _LINE_WIDTH = 48, 192
# How PaddleClas feeds a model whose folder does not say.
_PAGE_STEPS = [{"ResizeImage": {"resize_short": "256"}}, {"CropImage": {"size": "224"}}, {"NormalizeImage": {}}]


class Orientation:
    """A model with two classes is for lines, and one with four for pages."""

    def __init__(self, model: Model, workers: int) -> None:
        self._channels = channels_of(model)
        shape = model.declared_shape(model.program.origin_program.output_names[0])
        if len(shape) != 2 or shape[1] not in (len(_LINE_ANGLES), len(_PAGE_ANGLES)):
            raise model.error(
                f"this is no orientation classifier: its output has shape {list(shape)}, "
                "not 2 classes for a line or 4 for a page"
            )
        self.is_for_pages = shape[1] == len(_PAGE_ANGLES)
        self._angles = _read_angles(model, _PAGE_ANGLES if self.is_for_pages else _LINE_ANGLES)
        self._steps = _paddleclas_steps(model, self.is_for_pages)
        if self._steps is None:
            _, normalisation = read_preparation(model, "ClsResizeImg", [0.5], [0.5])
            self._normalisation = normalisation.folded_into(model.program, model.image_input)
        first = Predictor(model.program, threads=None if self.is_for_pages else 1)
        self._predictors = [first, *(first.clone() for _ in range(0 if self.is_for_pages else workers - 1))]

    def _angle(self, pixels: np.ndarray, worker: int) -> int:
        if self._steps is None:
            batch = self._normalisation.batch(pixels, self._channels, _LINE_WIDTH)
        else:
            batch = self._steps(pixels).batch()
        return self._angles[self._predictors[worker].run([batch])[0].argmax()]

    def quarter_turns(self, page: np.ndarray) -> int:
        """How many turns to the left set the page upright."""
        return self._angle(page, 0) // 90

    def is_upside_down(self, pixels: np.ndarray, box: np.ndarray, worker: int) -> bool:
        """Judged by the middle of a long line, since the whole would be squeezed out of shape."""
        natural_width = _LINE_HEIGHT * lengths(box) / heights(box)
        share = min(_LINE_WIDTH / natural_width, 1)
        middle = part_of(box, (1 - share) / 2, (1 + share) / 2)
        width = min(math.ceil(natural_width), _LINE_WIDTH)
        return self._angle(cut_out(pixels, middle, width, _LINE_HEIGHT), worker) == 180


def _read_angles(model: Model, usual: list[int]) -> list[int]:
    """From labels such as `180` or `180_degree`."""
    post = model.config.section("PostProcess")
    section = post.section("Topk") if "Topk" in post else post
    if "label_list" not in section:
        return usual
    labels = section.texts("label_list")
    angles = [int(found[0]) if (found := re.match("[0-9]{1,3}", label)) else -1 for label in labels]
    if sorted(angles) != usual:
        raise section.error(f"the labels are {labels}; an orientation classifier's are the angles {usual}")
    return angles


def _paddleclas_steps(model: Model, is_for_pages: bool) -> Preprocessing | None:
    """None for PaddleOCR's own line classifier, which is older than these."""
    if "Topk" in model.config.section("PostProcess"):
        return Preprocessing.for_classes(model.config)
    _, height, width = model.image_shape
    if is_for_pages:
        steps = _PAGE_STEPS
    elif height > 0 and width > 0 and height != _LINE_HEIGHT:
        steps = [{"ResizeImage": {"size": [str(width), str(height)]}}, {"NormalizeImage": {}}]
    else:
        return None
    return Preprocessing.for_classes(Config({"PreProcess": {"transform_ops": steps}}, model.name))
