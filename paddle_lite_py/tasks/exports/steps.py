"""The preprocessing that a file lists.

Steps of one name differ from toolkit to toolkit, in the order of their sizes, their rounding and their defaults.
"""

from __future__ import annotations

import numpy as np

from ..config import Config
from .paddleclas import FOR_CLASSES
from .paddledetection import FOR_BOXES
from .paddleseg import FOR_MASKS, to_floats
from .sample import Builder, Sample


class Preprocessing:
    """The steps that a file lists. It pickles as that file's settings."""

    def __init__(self, config: Config, section: str | None, key: str, builders: dict[str, Builder]) -> None:
        self._arguments = config, section, key, builders
        is_paddlex = "model_name" in config.section("Global")
        holder = config.section(section) if section else config
        if key not in holder:
            raise holder.error(f"{key} is missing")
        self._steps = [builders[name](settings, is_paddlex) for name, settings in holder.steps(key, builders)]
        # PaddleSeg resizes floats, where the others round to bytes.
        if section == "Deploy" and not is_paddlex:
            self._steps.insert(0, to_floats)

    @classmethod
    def for_classes(cls, config: Config) -> Preprocessing:
        return cls(config, "PreProcess", "transform_ops", FOR_CLASSES)

    @classmethod
    def for_boxes(cls, config: Config) -> Preprocessing:
        return cls(config, None, "Preprocess", FOR_BOXES)

    @classmethod
    def for_masks(cls, config: Config) -> Preprocessing:
        return cls(config, "Deploy", "transforms", FOR_MASKS)

    def __call__(self, rgb: np.ndarray) -> Sample:
        sample = Sample(rgb, (rgb.shape[0], rgb.shape[1]))
        for step in self._steps:
            step(sample)
        return sample

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), self._arguments
