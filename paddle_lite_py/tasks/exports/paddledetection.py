"""The preprocessing steps of PaddleDetection. Sizes are height, then width."""

from functools import partial

import cv2
import numpy as np

from ..config import Config
from ..normalisation import IMAGENET_MEAN, IMAGENET_STD, Normalisation
from .sample import CV2_METHODS, Builder, Sample, Step, checked, normalise, nothing, round_up, swap_red_and_blue


def _resize_for_boxes(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("target_size", "keep_ratio", "interp")
    height, width = settings.sizes("target_size", 2)
    method = settings.choice("interp", CV2_METHODS, "cubic" if is_paddlex else "linear")
    if not settings.flag("keep_ratio", not is_paddlex):
        return lambda sample: sample.resize(width, height, method)

    def fit(sample: Sample) -> None:
        short, long = sorted((sample.height, sample.width))
        if is_paddlex:
            return sample.rescale(min(min(height, width) / short, max(height, width) / long), method)
        factor = min(height, width) / short
        if round(factor * long) > max(height, width):
            factor = max(height, width) / long
        if factor * short < 1:
            return sample.rescale(factor, method)
        # PaddleDetection samples by the factor itself, not by the ratio of the rounded sizes.
        sample.pixels = cv2.resize(sample.pixels, None, fx=factor, fy=factor, interpolation=method)
        sample.size, sample.scale = (sample.height, sample.width), (factor, factor)

    return fit


def _normalize_for_boxes(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("mean", "std", "is_scale", "norm_type")
    scale = 1 / 255 if settings.flag("is_scale", True) else 1
    only_scales = settings.choice("norm_type", {"mean_std": False, "none": True}, "mean_std")
    # PaddleX applies the mean and the deviation even then.
    if only_scales and not is_paddlex:
        return partial(normalise, Normalisation.of([0], [1], scale))
    return partial(normalise, Normalisation.read(settings, IMAGENET_MEAN, IMAGENET_STD, scale))


def _pad(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("size", "fill_value")
    height, width = settings.sizes("size", 2)
    colour = settings.per_channel("fill_value", [127.5 if is_paddlex else 114])
    return lambda sample: sample.pad(width, height, colour)


def _pad_stride(settings: Config, is_paddlex: bool) -> Step:
    settings.allow("stride")
    default = 32 if is_paddlex else 1
    stride = settings.size("stride", default) if settings.number("stride", default) > 0 else 1
    return lambda sample: sample.pad(round_up(sample.width, stride), round_up(sample.height, stride), [0])


def _warp_affine(settings: Config, is_paddlex: bool) -> Step:
    """CenterNet's: the image in the middle of a black one, in BGR."""
    settings.allow("keep_res", "pad", "input_h", "input_w", "scale", "shift", "down_ratio")
    keeps_size, low_bits = settings.flag("keep_res", is_paddlex), settings.size("pad", 31)
    given = settings.size("input_w", 512), settings.size("input_h", 512)

    def warp(sample: Sample) -> None:
        swap_red_and_blue(sample)
        if keeps_size:
            width, height = (sample.width | low_bits) + 1, (sample.height | low_bits) + 1
            factor, middle = 1.0, (sample.width // 2 * 1.0, sample.height // 2 * 1.0)
        else:
            width, height = given
            factor, middle = width / max(sample.width, sample.height), (sample.width / 2, sample.height / 2)
        matrix = np.array([[factor, 0, width / 2 - factor * middle[0]], [0, factor, height / 2 - factor * middle[1]]])
        sample.pixels = cv2.warpAffine(sample.pixels, matrix, checked(width, height), flags=cv2.INTER_LINEAR)

    return warp


FOR_BOXES: dict[str, Builder] = {
    "Resize": _resize_for_boxes,
    "NormalizeImage": _normalize_for_boxes,
    "Pad": _pad,
    "PadStride": _pad_stride,
    "WarpAffine": _warp_affine,
    "Permute": nothing,
}
