"""What PaddleOCR's YAML says about a model's input."""

from dataclasses import replace

from ..config import Config
from ..models import Model
from ..normalisation import Normalisation

# These prepare labels for training, or do what every model needs.
_WITHOUT_EFFECT = ("ToCHWImage", "KeepKeys", "DetLabelEncode", "CTCLabelEncode", "MultiLabelEncode", "ClsLabelEncode")


def read_preparation(model: Model, resize: str, mean: list[float], std: list[float]) -> tuple[Config, Normalisation]:
    """The settings of the step named `resize`, and the normalisation. `mean` and `std` serve if the file has none."""
    known = ("DecodeImage", resize, "NormalizeImage", *_WITHOUT_EFFECT)
    steps = dict(model.config.section("PreProcess").steps("transform_ops", known))
    absent = Config(where=model.name)
    normalize = steps.get("NormalizeImage", absent)
    normalisation = Normalisation.read(normalize, mean, std, normalize.number("scale", 1 / 255))
    is_bgr = steps.get("DecodeImage", absent).choice("img_mode", {"bgr": True, "rgb": False, "gray": False}, "bgr")
    return steps.get(resize, absent), replace(normalisation, is_bgr=is_bgr)


def read_post_process(model: Model, role: str, *names: str) -> Config:
    """The PostProcess section, which has to be one of `names` if it has a name."""
    section = model.config.section("PostProcess")
    if (name := section.text("name", names[0])) not in names:
        raise section.error(f"the step {name!r} is not that of {role}, which has {names[0]}")
    return section


def channels_of(model: Model) -> int:
    if len(model.program.origin_program.input_names) != 1 or model.image_shape[0] not in (-1, 1, 3):
        raise model.error("expected a model that takes one grey or colour image, channels first")
    return 1 if model.image_shape[0] == 1 else 3
