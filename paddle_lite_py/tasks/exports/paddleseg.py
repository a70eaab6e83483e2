"""The preprocessing steps of PaddleSeg. Sizes are width, then height."""

import math
from functools import partial

import numpy as np

from ..config import Config
from ..images import MOST_PIXELS
from ..normalisation import Normalisation
from .sample import CV2_METHODS, Builder, Sample, Step, normalise, round_up


def to_floats(sample: Sample) -> None:
    sample.pixels = sample.pixels.astype(np.float32)


def _resize_for_masks(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("target_size", "keep_ratio", "size_divisor", "interp")
    target = settings.sizes("target_size", 2) if "target_size" in settings else [512, 512]
    keeps_ratio, multiple = (
        settings.flag("keep_ratio", is_paddlex),
        settings.size("size_divisor", 32 if is_paddlex else 1),
    )
    method = settings.choice("interp", CV2_METHODS, "linear")

    def resize(sample: Sample) -> None:
        width, height = target
        if keeps_ratio:
            short, long = sorted((sample.height, sample.width))
            factor = min(min(target) / short, max(target) / long)
            width, height = round(sample.width * factor), round(sample.height * factor)
        sample.resize(round_up(width, multiple), round_up(height, multiple), method)

    return resize


def _resize_by_long(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("long_size")
    long = settings.size("long_size")
    return lambda sample: sample.rescale(long / max(sample.height, sample.width))


def _resize_by_short(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("short_size", "max_size")
    wanted, longest = settings.size("short_size"), settings.number("max_size", math.inf)

    def resize(sample: Sample) -> None:
        short, long = sorted((sample.height, sample.width))
        sample.rescale((int(longest / long * short) if wanted / short * long > longest else wanted) / short)

    return resize


def _limit_long(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("min_long", "max_long")
    least, most = settings.size("min_long", 1), settings.size("max_long", MOST_PIXELS)

    def limit(sample: Sample) -> None:
        long = max(sample.height, sample.width)
        sample.rescale(min(max(long, least), most) / long)

    return limit


def _padding(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("target_size", "im_padding_value", "label_padding_value")
    width, height = settings.sizes("target_size", 2)
    colour = settings.per_channel("im_padding_value", [127.5])
    return lambda sample: sample.pad(width, height, colour)


def _normalize_for_masks(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("mean", "std")
    return partial(normalise, Normalisation.read(settings, [0.5], [0.5], 1 / 255))


FOR_MASKS: dict[str, Builder] = {
    "Resize": _resize_for_masks,
    "ResizeByLong": _resize_by_long,
    "ResizeByShort": _resize_by_short,
    "LimitLong": _limit_long,
    "Padding": _padding,
    "Normalize": _normalize_for_masks,
}
