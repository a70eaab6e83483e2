"""From 8-bit pixels to a model's input."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..framework import Program, VarDesc
from .config import Config

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@dataclass(frozen=True)
class Normalisation:
    """(pixel - centre) * gain for each of the model's channels. There is no gain once the model has taken it over."""

    centre: np.ndarray
    gain: np.ndarray | None
    is_bgr: bool = False

    @classmethod
    def of(cls, mean: list[float], std: list[float], scale: float = 1 / 255, is_bgr: bool = False) -> Normalisation:
        """(pixel * scale - mean) / std"""
        centre, gain = np.broadcast_to(mean, 3) / scale, scale / np.broadcast_to(std, 3)
        return cls(centre.astype(np.float32), gain.astype(np.float32), is_bgr)

    @classmethod
    def read(cls, step: Config, mean: list[float], std: list[float], scale: float) -> Normalisation:
        """From a step's `mean` and `std`, or else from those that are given."""
        mean, std = step.per_channel("mean", mean), step.per_channel("std", std)
        if not all(std) or not scale:
            raise step.error("std and scale cannot be 0")
        return cls.of(mean, std, scale)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Channels last, as they came."""
        return (pixels - self.centre) * self.gain

    def batch(self, rgb: np.ndarray, channels: int, width: int = 0) -> np.ndarray:
        """[1, channels, height, width]. If `width` is more than the image's, zeros follow it."""
        planes = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)] if channels == 1 else cv2.split(rgb)
        height, filled = rgb.shape[:2]
        batch = np.empty((1, channels, height, max(width, filled)), np.float32)
        batch[..., filled:] = 0
        for channel, plane in enumerate(planes[::-1] if self.is_bgr else planes):
            target = batch[0, channel, :, :filled]
            np.subtract(plane, self.centre[channel], out=target, dtype=np.float32)
            if self.gain is not None:
                target *= self.gain[channel]
        return batch

    def folded_into(self, program: Program, image: str) -> Normalisation:
        """Multiply the first convolution's weights by the gain, if it alone reads `image`, and return what is left.

        The centre stays out of the bias: the convolution pads with zeros, which have to stand for the mean colour.
        Taking it off costs nothing, as that is the pass which turns the bytes into floats.
        """
        ops = [op for block in program.origin_program.blocks for op in block.ops]
        readers = [op for op in ops if image in op.input_names and op.type != "shape"]
        if self.gain is None or len(readers) != 1 or readers[0].type != "conv2d":
            return self
        conv, main = readers[0], program.origin_program.blocks[0]
        if conv.attrs.get("groups", 1) != 1 or conv.attrs.get("data_format") == "NHWC" or not conv.input("Filter"):
            return self
        name = conv.input("Filter")[0]
        stored = program.scope.find_var(name)
        # A quantised model computes its filter.
        if stored is None or any(name in op.output_names for op in ops):
            return self
        weights = np.asarray(stored.get_tensor())
        if weights.dtype != np.float32 or weights.ndim != 4 or weights.shape[1] not in (1, 3):
            return self
        folded = f"{name}.normalising"
        program.scope.var(folded).get_tensor().set(weights * self.gain[: weights.shape[1], None, None])
        main.vars.append(VarDesc(folded, weights.shape, weights.dtype, persistable=True))
        conv.inputs["Filter"] = [folded]
        return replace(self, gain=None)
