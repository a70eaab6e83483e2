"""An image on its way to a model, and what the toolkits' steps have in common.

A builder reads a step's settings, and returns a function that changes a Sample.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from ...framework import Error
from ..config import Config
from ..images import MOST_PIXELS
from ..normalisation import Normalisation

CV2_METHODS = {
    **dict.fromkeys(("0", "nearest"), cv2.INTER_NEAREST),
    **dict.fromkeys(("1", "linear", "bilinear"), cv2.INTER_LINEAR),
    **dict.fromkeys(("2", "cubic", "bicubic"), cv2.INTER_CUBIC),
    **dict.fromkeys(("3", "area"), cv2.INTER_AREA),
    **dict.fromkeys(("4", "lanczos", "lanczos4"), cv2.INTER_LANCZOS4),
}


@dataclass
class Sample:
    """An image on its way to a model, channels last. Pairs are (down, across)."""

    pixels: np.ndarray
    # What a detector is told: the size before padding, and how it compares with the original's.
    size: tuple[float, float]
    scale: tuple[float, float] = (1, 1)
    # The share of `pixels` that is not padding.
    filled: tuple[float, float] = (1, 1)

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    def batch(self) -> np.ndarray:
        return np.ascontiguousarray(self.pixels.transpose(2, 0, 1)[None], np.float32)

    def resize(self, width: float, height: float, method: int = cv2.INTER_LINEAR, with_pil: bool = False) -> None:
        size = checked(round(width), round(height))
        self.scale = self.scale[0] * size[1] / self.height, self.scale[1] * size[0] / self.width
        self.size = size[1], size[0]
        if with_pil:
            self.pixels = np.asarray(Image.fromarray(self.pixels.astype(np.uint8)).resize(size, method))
        else:
            self.pixels = cv2.resize(self.pixels, size, interpolation=method)

    def rescale(self, factor: float, method: int = cv2.INTER_LINEAR, with_pil: bool = False) -> None:
        self.resize(self.width * factor, self.height * factor, method, with_pil)

    def pad(self, width: int, height: int, colour: list[float]) -> None:
        if self.width > width or self.height > height:
            raise Error(f"the image is {self.width}x{self.height}, and cannot be padded to {width}x{height}")
        self.filled = self.filled[0] * self.height / height, self.filled[1] * self.width / width
        padded = np.full((*checked(width, height)[::-1], 3), colour, np.float32)
        padded[: self.height, : self.width] = self.pixels
        self.pixels = padded


def checked(width: int, height: int) -> tuple[int, int]:
    if width * height > MOST_PIXELS:
        raise Error(f"the model's steps would make the image {width}x{height}; the limit is {MOST_PIXELS:,} pixels")
    return max(width, 1), max(height, 1)


def round_up(size: float, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


Step = Callable[[Sample], None]
# The flag says whether PaddleX wrote the file.
Builder = Callable[[Config, bool], Step]


def nothing(settings: Config, is_paddlex: bool) -> Step:
    """Every sample ends up with its channels first."""
    return leave


def leave(sample: Sample) -> None:
    pass


def normalise(normalisation: Normalisation, sample: Sample) -> None:
    sample.pixels = normalisation(sample.pixels)


def swap_red_and_blue(sample: Sample) -> None:
    sample.pixels = cv2.cvtColor(sample.pixels, cv2.COLOR_RGB2BGR)
