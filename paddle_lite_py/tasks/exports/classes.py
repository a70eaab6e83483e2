"""Image classification."""

import warnings
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from ...framework import Error
from ..config import Config
from ..documents import Sheet
from ..drawing import Canvas, caption_of, colour_of
from ..models import Model, read_lines
from ..results import Result
from .sample import Sample
from .steps import Preprocessing
from .task import Task

_ENDINGS = ("Topk", "MultiLabelThreshOutput", "ThreshOutput")
# These say which step is printed, or copy images into folders.
_WITHOUT_EFFECT = ("main_indicator", "SavePreLabel")


@dataclass(frozen=True)
class Class:
    id: int
    label: str
    score: float


class Classes(Result):
    """The likeliest classes of an image, the best first."""

    def __init__(self, sheet: Sheet, classes: list[Class]) -> None:
        super().__init__(sheet)
        self.classes = classes

    def draw(self) -> Image.Image:
        canvas = Canvas(self._sheet.pixels)
        canvas.legend([(f"{caption_of(each.label, each.id)} {each.score:.2f}", colour_of(0)) for each in self.classes])
        return canvas.image

    def _findings(self) -> dict[str, Any]:
        return {"classes": [{**vars(each), "score": round(each.score, 5)} for each in self.classes]}

    def _rows(self) -> list[str]:
        return [f"{each.score:.3f}  {each.label}" for each in self.classes]

    def __repr__(self) -> str:
        return f"<Classes {[(each.label, round(each.score, 3)) for each in self.classes]}>"


class Classifier(Task):
    def __init__(self, model: Model, threshold: float | None) -> None:
        post = model.config.section("PostProcess")
        for name in post:
            if name not in (*_ENDINGS, *_WITHOUT_EFFECT):
                step = post.text("name") if "name" in post else name
                raise post.error(f"the step {step!r} is not known; the known ones are {', '.join(_ENDINGS)}")
        endings = [name for name in post if name in _ENDINGS]
        if not endings:
            raise post.error(f"expected one of the steps {', '.join(_ENDINGS)}")
        self._ending, settings = endings[0], post.section(endings[0])
        self._count = settings.size("topk", 1)
        usual = {"Topk": -np.inf, "MultiLabelThreshOutput": 0.5, "ThreshOutput": 0}[self._ending]
        self._threshold = settings.number("threshold", usual) if threshold is None else threshold
        self._default_class = int(settings.number("default_label_index", 0))
        self.labels = _read_labels(model, settings)
        super().__init__(model, Preprocessing.for_classes(model.config))

    def _result(self, sheet: Sheet, sample: Sample, outputs: list[np.ndarray]) -> Classes:
        if outputs[0].ndim != 2:
            raise self._unexpected(outputs, "a score for each class")
        scores = outputs[0][0]
        if self.labels and len(self.labels) != len(scores):
            raise Error(f"{self._name}: {len(self.labels)} labels are listed, but the model has {len(scores)} classes")
        chosen = self._chosen(scores)
        return Classes(sheet, [Class(each, self._label(each), float(scores[each])) for each in chosen])

    def _chosen(self, scores: np.ndarray) -> list[int]:
        ranked = np.argsort(-scores, kind="stable")
        passing = ranked[scores[ranked] > self._threshold].tolist()
        if self._ending != "ThreshOutput":
            return passing[: self._count] if self._ending == "Topk" else passing
        if len(scores) == 2:
            return [int(scores[1] >= self._threshold)]
        return passing[:1] or [self._default_class % len(scores)]


def _read_labels(model: Model, settings: Config) -> list[str]:
    if "label_list" in settings:
        return settings.texts("label_list")
    if "label_0" in settings or "label_1" in settings:
        return [settings.text("label_0", "0"), settings.text("label_1", "1")]
    if "class_id_map_file" not in settings:
        return []
    # The path is one of the machine that trained the model, so only its last part is of use.
    path = model.folder / PureWindowsPath(settings.text("class_id_map_file")).name
    if not path.is_file():
        warnings.warn(f"{path.name!r} is not beside the model, so classes go by their numbers", stacklevel=1)
        return []
    labels = {}
    delimiter = settings.text("delimiter", " ")
    for line in filter(str.strip, read_lines(path)):
        number, _, label = (line.replace("\t", " ", 1) if delimiter == " " else line).partition(delimiter)
        if not number.strip().isdecimal():
            raise Error(f"{path}: the line {line!r} is not a class number, {delimiter!r} and a label")
        labels[int(number)] = label.strip()
    if missing := set(range(len(labels))) - set(labels):
        raise Error(f"{path}: class {min(missing)} has no label")
    return [labels[number] for number in range(len(labels))]
