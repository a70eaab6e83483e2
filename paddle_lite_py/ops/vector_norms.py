"""Norms, and other statistics that run along axes."""

import math

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from .._native.reduce import log_softmax as log_softmax
from ._rules import real_dtype


def _p_norm(x: np.ndarray, order: float, axis: int | tuple[int, ...] | None, keepdims: bool = False) -> np.ndarray:
    magnitude = np.abs(x)
    if order == 0:
        result = (magnitude != 0).sum(axis, keepdims=keepdims)
    elif order == np.inf:
        result = np.max(magnitude, axis, keepdims=keepdims, initial=0)
    elif order == -np.inf:
        result = np.min(magnitude, axis, keepdims=keepdims, initial=np.inf)
    else:
        wide = magnitude.astype(np.promote_types(magnitude.dtype, np.float32), copy=False)
        result = (wide**order).sum(axis, keepdims=keepdims) ** (1 / order)
    return np.asarray(result, magnitude.dtype)


def _reduced_axes(op: Operator, name: str, rank: int) -> tuple[int, ...] | None:
    axes = op.ints(name, default=[0])
    if op.attr("reduce_all", False) or not axes or rank == 0:
        return None
    return tuple({normalize_axis(axis, rank) for axis in axes})


def _declare_reduced(
    op: Operator, slot: str, axes: tuple[int, ...] | None, keepdims: bool, dtype: np.dtype | None
) -> None:
    """An output that is input X reduced over these axes, or over all."""
    shape = []
    for axis, size in enumerate(op._type("X").shape):
        if axes is not None and axis not in axes:
            shape.append(size)
        elif keepdims:
            shape.append(1)
    op._declare(slot, shape, dtype)


def _fraction_dtype(dtype: np.dtype) -> np.dtype | None:
    """Unknown for integers, which Paddle does not take, and which NumPy turns into one float or another."""
    return dtype if dtype.kind in "fc" else None


@register("p_norm")
class PNorm(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        axes = None if self.attr("asvector", False) else (normalize_axis(self.attr("axis", -1), x.rank),)
        _declare_reduced(self, "Out", axes, self.attr("keepdim", False), real_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        axis = None if self.attr("asvector", False) else normalize_axis(self.attr("axis", -1), x.ndim)
        self.set_output("Out", _p_norm(x, self.attr("porder", 2.0), axis, self.attr("keepdim", False)))


@register("frobenius_norm")
class FrobeniusNorm(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        axes = _reduced_axes(self, "dim", x.rank)
        _declare_reduced(self, "Out", axes, self.attr("keep_dim", False), real_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", _p_norm(x, 2, _reduced_axes(self, "dim", x.ndim), self.attr("keep_dim", False)))


@register("dist")
class Dist(Operator):
    def _infer(self) -> None:
        self._declare("Out", (), real_dtype(np.promote_types(self._type("X").dtype, self._type("Y").dtype)))

    def compute(self) -> None:
        self.set_output("Out", _p_norm(self.input("X") - self.input("Y"), self.attr("p", 2.0), None))


@register("l1_norm")
class L1Norm(Operator):
    def _infer(self) -> None:
        self._declare("Out", (), real_dtype(self._type("X").dtype))

    def compute(self) -> None:
        self.set_output("Out", _p_norm(self.input("X"), 1, None))


@register("squared_l2_norm")
class SquaredL2Norm(Operator):
    def _infer(self) -> None:
        self._declare("Out", (1,), _fraction_dtype(self._type("X").dtype))

    def compute(self) -> None:
        self.set_output("Out", np.square(self.input("X")).sum().reshape(1))


@register("norm")
class Norm(Operator):
    """X scaled to unit length along an axis."""

    lod_from = "X"

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", x.shape, _fraction_dtype(x.dtype))
        _declare_reduced(self, "Norm", (normalize_axis(self.attr("axis", 1), x.rank),), True, _fraction_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        axis = normalize_axis(self.attr("axis", 1), x.ndim)
        length = np.sqrt(np.square(x).sum(axis, keepdims=True) + self.attr("epsilon", 1e-10))
        self.set_output("Out", x / length)
        self.set_output("Norm", length)


@register("clip_by_norm")
class ClipByNorm(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", x.shape, _fraction_dtype(x.dtype))

    def compute(self) -> None:
        x, limit = self.input("X"), self.attr("max_norm")
        length = float(_p_norm(x, 2, None))
        self.set_output("Out", x * (limit / length) if length > limit else x)


@register("renorm")
class Renorm(Operator):
    """Each slice along an axis, scaled down if its norm exceeds `max_norm`."""

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", x.shape, _fraction_dtype(x.dtype))

    def compute(self) -> None:
        x, limit = self.input("X"), self.attr("max_norm")
        kept = normalize_axis(self.attr("axis"), x.ndim)
        lengths = _p_norm(x, self.attr("p"), tuple(axis for axis in range(x.ndim) if axis != kept), keepdims=True)
        self.set_output("Out", np.where(lengths > limit, x * (limit / lengths), x))


@register("mean")
class Mean(Operator):
    def _infer(self) -> None:
        self._declare("Out", (), self._type("X").dtype)

    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", np.asarray(x.mean() if x.size else np.nan, x.dtype))


@register("nanmedian")
class Nanmedian(Operator):
    """The median of the values that are not NaN. MedianIndex, which only gradients need, is not given."""

    def _infer(self) -> None:
        x = self._type("X")
        _declare_reduced(self, "Out", _reduced_axes(self, "axis", x.rank), self.attr("keepdim", True), x.dtype)

    def compute(self) -> None:
        x = self.input("X")
        axes = _reduced_axes(self, "axis", x.ndim) or tuple(range(x.ndim))
        kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        length = math.prod(x.shape[axis] for axis in axes)
        rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, length)
        ordered = np.sort(rows) if length else np.full((*kept, 1), np.nan)
        counts = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
        low, high = (np.take_along_axis(ordered, middle, -1)[..., 0] for middle in ((counts - 1) // 2, counts // 2))
        median = low if self.choice("mode", "avg", ("avg", "min")) == "min" else (low + high) / 2
        median = np.asarray(median, x.dtype)
        self.set_output("Out", np.expand_dims(median, axes) if self.attr("keepdim", True) else median)


@register("logsumexp")
class Logsumexp(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        axes = _reduced_axes(self, "axis", x.rank)
        _declare_reduced(self, "Out", axes, self.attr("keepdim", False), _fraction_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        axes = _reduced_axes(self, "axis", x.ndim)
        peak = x.max(axes, keepdims=True, initial=-np.inf)
        result = np.log(np.exp(x - peak).sum(axes, keepdims=True)) + peak
        self.set_output("Out", result if self.attr("keepdim", False) else result.squeeze(axes))
