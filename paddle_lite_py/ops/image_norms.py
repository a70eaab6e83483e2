"""Normalisation across neighbouring channels, and of weights."""

import numpy as np

from .._native.operator import normalize_axis, register
from ..framework import Error
from ..framework.limits import few_enough
from ._operands import check_shape, positive
from ._rules import (
    KeepsType,
    declare_like,
)
from .rearrange import ImageTransform


@register("lrn")
class Lrn(ImageTransform):
    lod_from = "X"

    def _infer(self) -> None:
        super()._infer()
        declare_like(self, "MidOut", "X")

    def _transform(self, x: np.ndarray) -> np.ndarray:
        size = positive(self, "n", 5)
        # Paddle-Lite has this attribute, and runs only this value.
        self.choice("norm_region", "AcrossChannels", ("AcrossChannels",))
        if size % 2 == 0:
            raise Error(f"attribute n is {size}; expected an odd number")
        squares = np.square(x)
        total = squares.copy(order="K")
        for distance in range(1, min(size // 2 + 1, x.shape[1])):
            total[:, distance:] += squares[:, :-distance]
            total[:, :-distance] += squares[:, distance:]
        total *= self.attr("alpha", 1e-4)
        total += self.attr("k", 2.0)
        self.set_output("MidOut", total.transpose(0, 2, 3, 1) if self._channels_last else total)
        return x * total ** -self.attr("beta", 0.75)


@register("spectral_norm")
class SpectralNorm(KeepsType):
    """A weight over its largest singular value, which power iteration estimates from U and V."""

    _like = "Weight"

    def compute(self) -> None:
        weight = self.input("Weight")
        axis = normalize_axis(self.attr("dim", 0), weight.ndim)
        matrix = np.moveaxis(weight, axis, 0).reshape(weight.shape[axis], -1)
        u = check_shape("U", self.input("U").ravel(), matrix.shape[0])
        v = check_shape("V", self.input("V").ravel(), matrix.shape[1])
        for _ in range(few_enough("power_iters", self.attr("power_iters", 1))):
            v = self._unit(u @ matrix)
            u = self._unit(matrix @ v)
        self.set_output("Out", weight / (u @ matrix @ v))

    def _unit(self, vector: np.ndarray) -> np.ndarray:
        return vector / (np.linalg.norm(vector) + vector.dtype.type(self.attr("eps", 1e-12)))
