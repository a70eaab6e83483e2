"""Tell from a folder's YAML what its model does."""

from numbers import Real

from ...framework import Error
from ...runtime import Runtime
from ..models import Model, ModelName, open_model
from .boxes import ObjectDetector
from .classes import Classifier
from .masks import Segmenter
from .task import Task

_OCR_ARGUMENTS = {"DBPostProcess": "det", "CTCLabelDecode": "rec", "ClsPostProcess": "cls"}


def load(
    model: ModelName,
    threads: int | None = None,
    *,
    threshold: float | None = None,
    device: str | None = None,
    precision: str | None = None,
) -> Task:
    """A function from an image to `Classes`, `Boxes` or a `Mask`, by the YAML that was exported with the model.

    `model` is a folder, an archive or the name of a Hugging Face repository. `threshold` replaces the file's least
    score of a box or a class. Settings left as None come from `Runtime`.
    """
    if threshold is not None and not isinstance(threshold, Real):
        raise Error(f"threshold is {threshold!r}; expected a number")
    with Runtime(device, threads, precision), open_model(model, "the model") as opened:
        return task_of(opened, threshold)


def task_of(model: Model, threshold: float | None = None) -> Task:
    config = model.config
    if "Deploy" in config:
        if threshold is not None:
            raise model.error("a segmenter takes no threshold")
        return Segmenter(model)
    if "Preprocess" in config:
        return ObjectDetector(model, threshold)
    if argument := _OCR_ARGUMENTS.get(config.section("PostProcess").text("name", "")):
        raise model.error(f"this is one of OCR's models; pass it to `ocr --{argument}`, or to tasks.OCR({argument}=)")
    if "PreProcess" in config:
        return Classifier(model, threshold)
    if not list(config):
        raise model.error(
            "there is no inference.yml, infer_cfg.yml or deploy.yaml beside the model, to say what it takes"
        )
    raise config.error("there is no PreProcess, Preprocess or Deploy section, to say what the model takes")
