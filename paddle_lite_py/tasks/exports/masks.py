"""Semantic segmentation."""

from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..documents import Sheet
from ..drawing import Canvas, caption_of, colour_of, tinted
from ..models import Model, read_lines
from ..results import Result
from .sample import Sample
from .steps import Preprocessing
from .task import Task


class Mask(Result):
    """`mask` is the class of each pixel, as int32 [height, width]. `labels` names the classes that occur in it."""

    def __init__(self, sheet: Sheet, mask: np.ndarray, labels: dict[int, str]) -> None:
        super().__init__(sheet)
        self.mask, self.labels = mask, labels

    def draw(self) -> Image.Image:
        colours = np.array([colour_of(class_id) for class_id in self.labels], np.uint8)
        canvas = Canvas(tinted(self._sheet.pixels, colours[np.searchsorted(list(self.labels), self.mask)]))
        canvas.legend([(caption_of(label, class_id), colour_of(class_id)) for class_id, label in self.labels.items()])
        return canvas.image

    def _areas(self) -> list[tuple[int, int]]:
        """Each class with its number of pixels, the largest first."""
        classes, counts = np.unique(self.mask, return_counts=True)
        return sorted(zip(classes.tolist(), counts.tolist(), strict=True), key=lambda area: -area[1])

    def _findings(self) -> dict[str, Any]:
        return {"classes": [{"id": each, "label": self.labels[each], "pixels": count} for each, count in self._areas()]}

    def _rows(self) -> list[str]:
        return [f"{count / self.mask.size:6.1%}  {self.labels[each]}" for each, count in self._areas()]

    def __repr__(self) -> str:
        return f"<Mask of {self.size[0]}x{self.size[1]}: {list(self.labels.values())}>"


class Segmenter(Task):
    def __init__(self, model: Model) -> None:
        # PaddleSeg's YAML names no classes, but its data sets come with such a file.
        files = model.files_like("labels.txt", "class_names.txt")
        self.labels = [line for line in read_lines(files[0]) if line.strip()] if files else []
        super().__init__(model, Preprocessing.for_masks(model.config))

    def _result(self, sheet: Sheet, sample: Sample, outputs: list[np.ndarray]) -> Mask:
        classes = outputs[0]
        if classes.ndim == 4 and classes.shape[1] > 1:
            classes = classes.argmax(1)
        if classes.dtype.kind not in "iu" or classes.ndim not in (3, 4):
            raise self._unexpected(outputs, "a class for each pixel, or a score for each class and pixel")
        classes = classes.reshape(classes.shape[-2:])
        rows, columns = np.maximum(np.rint(np.multiply(classes.shape, sample.filled)), 1).astype(int)
        height, width = sheet.pixels.shape[:2]
        mask = cv2.resize(classes[:rows, :columns].astype(np.int32), (width, height), interpolation=cv2.INTER_NEAREST)
        return Mask(sheet, mask, {class_id: self._label(class_id) for class_id in np.unique(mask).tolist()})
