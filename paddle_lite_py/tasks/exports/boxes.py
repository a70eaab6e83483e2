"""Object detection, layout analysis and instance segmentation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from ..documents import Sheet
from ..drawing import Canvas, Point, caption_of, colour_of, tinted
from ..models import Model
from ..results import Result
from .sample import Sample
from .steps import Preprocessing
from .task import Task

# A row is a class, a score and two corners. Layout models add one or two keys of the reading order.
_PLAIN, _ORDERED, _TWICE_ORDERED = 6, 7, 8
# A class, a score and four corners.
_ROTATED = 10
# Steps after the model that would change the boxes.
_UNKNOWN_STEPS = ("layout_nms", "layout_unclip_ratio", "layout_merge_bboxes_mode", "tracker")


@dataclass(frozen=True)
class Box:
    """`box` is (left, top, right, bottom) in the image's pixels, and `corners` are four (x, y), which may be rotated.

    `mask` is a boolean array of the image's size, if the model segments instances.
    """

    id: int
    label: str
    score: float
    box: tuple[float, ...]
    corners: tuple[Point, ...] = field(repr=False)
    mask: np.ndarray | None = field(default=None, repr=False, compare=False)


class Boxes(Result):
    """What was found in an image: the best first, or in reading order if the model gives one."""

    def __init__(self, sheet: Sheet, boxes: list[Box]) -> None:
        super().__init__(sheet)
        self.boxes = boxes

    def draw(self) -> Image.Image:
        pixels = self._sheet.pixels.copy()
        for each in self.boxes:
            if each.mask is not None:
                pixels[each.mask] = tinted(pixels[each.mask], np.array(colour_of(each.id)))
        canvas = Canvas(pixels)
        for each in reversed(self.boxes):
            canvas.outline(each.corners, colour_of(each.id))
            caption = f"{caption_of(each.label, each.id)} {each.score:.2f}"
            canvas.caption(caption, (each.box[0], each.box[1]), colour_of(each.id))
        return canvas.image

    def _findings(self) -> dict[str, Any]:
        boxes = []
        for each in self.boxes:
            place = {"box": np.round(each.box, 2).tolist(), "corners": np.round(each.corners, 2).tolist()}
            boxes.append({"id": each.id, "label": each.label, "score": round(each.score, 5), **place})
        return {"boxes": boxes}

    def _rows(self) -> list[str]:
        return [f"{each.score:.3f}  {each.label}  {[round(edge) for edge in each.box]}" for each in self.boxes]

    def __repr__(self) -> str:
        return f"<Boxes: {len(self.boxes)} in {self.source or 'an image'}>"


class ObjectDetector(Task):
    def __init__(self, model: Model, threshold: float | None) -> None:
        config = model.config
        for name in _UNKNOWN_STEPS:
            if name in config:
                raise config.error(f"the step {name!r} is not known")
        self._threshold = config.number("draw_threshold", 0.5) if threshold is None else threshold
        self.labels = config.texts("label_list") if "label_list" in config else []
        super().__init__(model, Preprocessing.for_boxes(config))

    def _result(self, sheet: Sheet, sample: Sample, outputs: list[np.ndarray]) -> Boxes:
        rows = outputs[0]
        # Older NMS operators give a single -1 when they find nothing.
        if rows.size <= 1:
            return Boxes(sheet, [])
        if rows.ndim != 2 or rows.shape[1] not in (_PLAIN, _ORDERED, _TWICE_ORDERED, _ROTATED):
            raise self._unexpected(outputs, "rows of a class, a score and a box; export it with its NMS")
        height, width = sheet.pixels.shape[:2]
        masks = next((output for output in outputs if output.shape == (len(rows), height, width)), None)
        boxes = []
        for index in _in_order(rows):
            class_id, score, *place = rows[index].tolist()
            if not (score > self._threshold and class_id >= 0 and np.isfinite(rows[index]).all()):
                continue
            if rows.shape[1] != _ROTATED:
                left, top, right, bottom = place[:4]
                if right <= left or bottom <= top:
                    continue
                place = [left, top, right, top, right, bottom, left, bottom]
            corners = np.clip(np.reshape(place, (4, 2)), 0, (width, height))
            if np.ptp(corners, axis=0).all():
                edges = (*corners.min(0).tolist(), *corners.max(0).tolist())
                mask = None if masks is None else masks[index] > 0
                label = self._label(int(class_id))
                boxes.append(Box(int(class_id), label, score, edges, tuple(map(tuple, corners.tolist())), mask))
        return Boxes(sheet, boxes)


def _in_order(rows: np.ndarray) -> np.ndarray:
    if rows.shape[1] == _TWICE_ORDERED:
        return np.lexsort((-rows[:, 7], rows[:, 6]))
    return np.argsort(rows[:, 6] if rows.shape[1] == _ORDERED else -rows[:, 1], kind="stable")
