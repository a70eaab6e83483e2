"""Random tensors.

A `seed` other than 0 gives the same values on every run. For uniform and Gaussian tensors they are also Paddle's.
"""

from __future__ import annotations

import math

import numpy as np

from .._native.operator import normalize_axis, register
from ..framework import Error
from ..framework.limits import within_limits
from . import _twister
from ._operands import Operand
from ._rules import (
    Dim,
    KeepsType,
    Shape,
    any_below,
)
from .vector_norms import log_softmax


class _Random(KeepsType):
    pure = False

    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def compute(self) -> None:
        # A fresh generator for each run keeps forked processes from drawing the same values.
        self.set_output("Out", self._draw(np.random.default_rng(self.attr("seed", 0) % 2**64 or None)))


class _OfGivenShape(_Random):
    """A *_batch_size_like operator takes one dimension from its input."""

    shape_only = ("Input",)
    _usual_dtype = "float32"

    def _dtype(self) -> np.dtype:
        return self.dtype_attr(default=self._usual_dtype)

    def _out_shape(self, model: Operand | None) -> list[Dim]:
        shape = self.ints("shape", "ShapeTensor", "ShapeTensorList", default=[])
        if model is not None:
            shape[self.attr("output_dim_idx", 0)] = model.shape[self.attr("input_dim_idx", 0)]
        if any_below(0, shape):
            raise Error(f"cannot make a tensor of shape {shape}")
        return shape

    def _infer(self) -> None:
        self._declare("Out", self._out_shape(self._type("Input") if self.has_input("Input") else None), self._dtype())

    def _shape_to_draw(self) -> Shape:
        return within_limits(self._out_shape(self.optional_input("Input")), self._dtype())


@register("uniform_random", "uniform_random_batch_size_like")
class UniformRandom(_OfGivenShape):
    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        dtype, low, high = self._dtype(), self.attr("min", -1.0), self.attr("max", 1.0)
        shape, seed, working = self._shape_to_draw(), self.attr("seed", 0), np.promote_types(dtype, np.float32)
        size = math.prod(shape)
        unit = _twister.uniform(seed, size, working) if seed else generator.random(size, working)
        values = (unit * (high - low) + low).astype(dtype, copy=False).reshape(shape)
        if (count := self.attr("diag_num", 0)) > size:
            raise Error(f"attribute diag_num is {count}, for a tensor of {size} values")
        values.flat[np.arange(count) * (self.attr("diag_step", 0) + 1)] = self.attr("diag_val", 1.0)
        return values


@register("gaussian_random", "gaussian_random_batch_size_like")
class GaussianRandom(_OfGivenShape):
    def _standard(self, generator: np.random.Generator, size: int, dtype: np.dtype) -> np.ndarray:
        seed = self.attr("seed", 0)
        return _twister.normal(seed, size, dtype) if seed else generator.standard_normal(size, dtype)

    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        shape, dtype = self._shape_to_draw(), self._dtype()
        values = self._standard(generator, math.prod(shape), np.promote_types(dtype, np.float32))
        return (values * self.attr("std", 1.0) + self.attr("mean", 0.0)).astype(dtype, copy=False).reshape(shape)


@register("truncated_gaussian_random")
class TruncatedGaussianRandom(GaussianRandom):
    """Within two standard deviations of the mean."""

    def _standard(self, generator: np.random.Generator, size: int, dtype: np.dtype) -> np.ndarray:
        values = generator.standard_normal(size, dtype)
        while (outside := np.abs(values) > 2).any():
            values[outside] = generator.standard_normal(np.count_nonzero(outside))
        return values


@register("randint")
class Randint(_OfGivenShape):
    _usual_dtype = "int64"

    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        values = generator.integers(self.attr("low", 0), self.attr("high"), self._shape_to_draw())
        return values.astype(self._dtype())


@register("randperm")
class Randperm(_Random):
    def _infer(self) -> None:
        self._declare("Out", [self.attr("n")], self.dtype_attr(default=np.int64))

    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        (count,) = within_limits([self.attr("n")], np.int64)
        return generator.permutation(count).astype(self.dtype_attr(default=np.int64))


@register("bernoulli")
class Bernoulli(_Random):
    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        chances = self.input("X")
        if not ((chances >= 0) & (chances <= 1)).all():
            raise Error("probabilities must lie between 0 and 1")
        return np.asarray(generator.random(chances.shape) < chances, chances.dtype)


@register("poisson")
class Poisson(_Random):
    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        rates = self.input("X")
        return np.asarray(generator.poisson(rates), rates.dtype)


@register("exponential")
class Exponential(_Random):
    shape_only = ("X",)

    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        x = self.input("X")
        return generator.exponential(1 / self.attr("lambda", 1.0), x.shape).astype(x.dtype)


@register("multinomial")
class Multinomial(_Random):
    def _infer(self) -> None:
        self._declare("Out", [*self._type("X").shape[:-1], *self.ints("num_samples", default=1)], np.int64)

    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        weights, count = self.input("X").astype(np.float64), int(self.attr("num_samples", 1))
        replace = self.attr("replacement", False)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise Error("weights must be finite and not negative")
        if (np.count_nonzero(weights, axis=-1) < (needed := 1 if replace else count)).any():
            raise Error(f"each row needs at least {needed} weights above 0")
        drawn = np.empty(within_limits((*weights.shape[:-1], count), np.int64), np.int64)
        for row in np.ndindex(weights.shape[:-1]):
            drawn[row] = generator.choice(weights.shape[-1], count, replace, weights[row] / weights[row].sum())
        return drawn


@register("sampling_id")
class SamplingId(_Random):
    """For each row of probabilities, the first column at which their running sum passes a uniform draw."""

    def _infer(self) -> None:
        self._declare("Out", self._type("X").shape[:1], np.int64)

    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        x = self.input("X")
        rows, columns = x.shape
        draws = generator.uniform(self.attr("min", 0.0), self.attr("max", 1.0), (rows, 1))
        return np.minimum((x.cumsum(1) <= draws).sum(1, dtype=np.int64), columns - 1)


@register("gumbel_softmax")
class GumbelSoftmax(_Random):
    def _draw(self, generator: np.random.Generator) -> np.ndarray:
        x = self.input("X")
        axis = normalize_axis(self.attr("axis", -1), x.ndim)
        scores = log_softmax((x + generator.gumbel(size=x.shape)) / self.attr("temperature", 1.0), axis)
        hard = self.attr("hard", False)
        return np.asarray(scores == scores.max(axis, keepdims=True) if hard else np.exp(scores), x.dtype)
