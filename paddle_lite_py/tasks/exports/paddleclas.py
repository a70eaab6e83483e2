"""The preprocessing steps of PaddleClas. Sizes are width, then height."""

from functools import partial

from PIL import Image

from ...framework import Error
from ..config import Config
from ..normalisation import IMAGENET_MEAN, IMAGENET_STD, Normalisation
from .sample import CV2_METHODS, Builder, Sample, Step, leave, normalise, nothing, swap_red_and_blue

_PIL_METHODS = {method.name.lower(): method for method in Image.Resampling} | {"lanczos4": Image.Resampling.LANCZOS}


def _decode(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("to_rgb", "to_np", "channel_first", "backend")
    return leave if settings.flag("to_rgb", True) else swap_red_and_blue


def _resize_image(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("size", "resize_short", "interpolation", "backend", "return_numpy")
    with_pil = settings.choice("backend", {"cv2": False, "pil": True}, "cv2")
    methods: dict[str, int] = {**_PIL_METHODS} if with_pil else CV2_METHODS
    method = settings.choice("interpolation", methods, "bilinear")
    if "resize_short" in settings:
        short = settings.size("resize_short")
        return lambda sample: sample.rescale(short / min(sample.height, sample.width), method, with_pil)
    width, height = settings.sizes("size", 2)
    return lambda sample: sample.resize(width, height, method, with_pil)


def _crop_image(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("size")
    width, height = settings.sizes("size", 2)

    def crop(sample: Sample) -> None:
        left, top = (sample.width - width) // 2, (sample.height - height) // 2
        if min(left, top) < 0:
            raise Error(f"the image is {sample.width}x{sample.height}, and cannot be cropped to {width}x{height}")
        sample.pixels = sample.pixels[top : top + height, left : left + width]

    return crop


def _normalize_for_classes(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("scale", "mean", "std", "order", "channel_num", "output_fp16")
    if settings.size("channel_num", 3) != 3:
        raise settings.error("channel_num is not 3")
    scale = settings.number("scale", 1 / 255)
    return partial(normalise, Normalisation.read(settings, IMAGENET_MEAN, IMAGENET_STD, scale))


FOR_CLASSES: dict[str, Builder] = {
    "DecodeImage": _decode,
    "ResizeImage": _resize_image,
    "CropImage": _crop_image,
    "NormalizeImage": _normalize_for_classes,
    "ToCHWImage": nothing,
}
