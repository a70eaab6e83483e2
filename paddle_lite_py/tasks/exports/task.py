"""What a classifier, a detector and a segmenter do alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...framework import Error
from ...runtime import Predictor
from ..documents import Sheet, Source, each_result, only_sheet
from ..models import Model
from .sample import Sample
from .steps import Preprocessing


class Task(ABC):
    """An exported model with the steps before and after it. `labels` is empty if the folder names no classes."""

    labels: list[str]

    def __init__(self, model: Model, steps: Preprocessing) -> None:
        self._name, self._steps, self._image_input = model.name, steps, model.image_input
        for name in model.program.origin_program.input_names:
            if name not in (self._image_input, "im_shape", "scale_factor"):
                raise model.error(f"the model's input {name!r} is not known; expected image, im_shape or scale_factor")
        self._predictor = Predictor(model.program)

    def __call__(self, image: Source) -> Any:
        """The result for one image: a path, the bytes of a file, a PIL image, or an array of grey or RGB(A) pixels."""
        return self._run(only_sheet(image, "run it with pages()"))

    def pages(
        self, sources: Source | Iterable[Source], on_error: Callable[[Error], object] | None = None
    ) -> Iterator[Any]:
        """The result for each page of a file, a folder, or a list of them. `on_error` is as for `OCR.pages`."""
        return each_result(sources, self._run, on_error)

    def _feeds(self, sample: Sample) -> dict[str, np.ndarray]:
        known = {
            self._image_input: sample.batch(),
            "im_shape": np.array([sample.size], np.float32),
            "scale_factor": np.array([sample.scale], np.float32),
        }
        return {name: known[name] for name in self._predictor.input_names}

    def _run(self, sheet: Sheet) -> Any:
        sample = self._steps(sheet.pixels)
        return self._result(sheet, sample, self._predictor.run(self._feeds(sample)))

    @abstractmethod
    def _result(self, sheet: Sheet, sample: Sample, outputs: list[np.ndarray]) -> Any: ...

    def _label(self, class_id: int) -> str:
        if not self.labels:
            return str(class_id)
        if not 0 <= class_id < len(self.labels):
            raise Error(f"{self._name}: the model gave class {class_id}, but only {len(self.labels)} labels are listed")
        return self.labels[class_id]

    def _unexpected(self, outputs: list[np.ndarray], expected: str) -> Error:
        found = ", ".join(f"{output.dtype}{list(output.shape)}" for output in outputs)
        return Error(f"{self._name}: the model gave {found}; expected {expected}")
