"""Pooling over three axes, and pooling that records where each maximum was. Both go one axis at a time."""

import math
from typing import NamedTuple

import numpy as np

from .._native.image import is_channels_last
from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.limits import within_limits
from ._operands import extents, real, real_type, shaped, shaped_type
from ._rules import (
    Dim,
    Shape,
    known,
    window_padding,
)

# Where Paddle starts each maximum, in any data type.
_LOWEST = np.finfo(np.float32).min


class _Bins(NamedTuple):
    """The windows along one axis."""

    # [windows, longest]: the positions in each. A short window repeats its last, and `inside` is false there.
    positions: np.ndarray
    inside: np.ndarray
    # The length of each, without and with padding. As in Paddle, it is negative for a window past the end.
    lengths: np.ndarray
    padded_lengths: np.ndarray


def _bins(starts: np.ndarray, ends: np.ndarray, size: int) -> _Bins:
    first, stop = np.maximum(starts, 0)[:, None], np.minimum(ends, size)[:, None]
    positions = first + np.arange(max((stop - first).max(), 1))
    return _Bins(
        np.minimum(positions, stop - 1).clip(0, size - 1), positions < stop, (stop - first)[:, 0], ends - starts
    )


def _along(values: np.ndarray, axis: int, rank: int) -> np.ndarray:
    """`values` shaped to broadcast from `axis` on."""
    return values.reshape(values.shape + (1,) * (rank - axis - 1))


def _layout_of(op: Operator) -> str:
    return "NCDHW" if "3d" in op.type else "NCHW"


class _Pooling(Operator):
    def _axes(self, sizes: tuple[int, ...]) -> list[_Bins]:
        rank = len(sizes)
        if self.attr("global_pooling", False):
            return [_bins(np.array([0]), np.array([size]), size) for size in sizes]
        kernel = extents(self, "ksize", rank)
        if self.attr("adaptive", False):
            within_limits([count + 1 for count in kernel], np.float64)
            edges = [np.arange(count + 1) * size / count for count, size in zip(kernel, sizes, strict=True)]
            return [
                _bins(edge[:-1].astype(np.intp), np.ceil(edge[1:]).astype(np.intp), size)
                for edge, size in zip(edges, sizes, strict=True)
            ]
        return [self._sliding(*slide) for slide in self._slides(sizes)]

    def _out_sizes(self, sizes: Shape) -> Shape:
        if self.attr("global_pooling", False):
            return [1] * len(sizes)
        if self.attr("adaptive", False):
            return extents(self, "ksize", len(sizes))
        return [self._count(*slide) for slide in self._slides(sizes)]

    def _slides(self, sizes: Shape) -> list[tuple[Dim, int, int, tuple[int, int]]]:
        """For each axis: its size, the window's length, the stride and the padding."""
        kernel, strides = extents(self, "ksize", len(sizes)), extents(self, "strides", len(sizes), 1)
        if any(dilation != 1 for dilation in self.ints("dilations", default=[])):
            raise Error("dilated pooling is not supported")
        return list(zip(sizes, kernel, strides, window_padding(self, sizes, kernel, strides), strict=True))

    def _count(self, size: Dim, length: int, stride: int, pads: tuple[int, int]) -> Dim:
        if not known(size):
            return UNKNOWN
        room = size + sum(pads) - length + (stride - 1 if self.attr("ceil_mode", False) else 0)
        # C's division, under which a window that is a little too long still has one place.
        count = math.trunc(room / stride) + 1
        if count < 1:
            raise Error(f"a window of {length} does not fit in {size + sum(pads)}, the size with padding")
        return count

    def _sliding(self, size: int, length: int, stride: int, pads: tuple[int, int]) -> _Bins:
        count = self._count(size, length, stride, pads)
        within_limits([count, min(length, size)], np.int64)
        starts = np.arange(count) * stride - pads[0]
        # Paddle takes the leading padding for both ends here.
        return _bins(starts, np.minimum(starts + length, size + pads[0]), size)


def _candidates(x: np.ndarray, axis: int, bins: _Bins, filler: float | np.floating) -> np.ndarray:
    """`x` with `axis` replaced by [longest, windows], and `filler` where a window has no value."""
    within_limits([*x.shape[:axis], bins.positions.size, *x.shape[axis + 1 :]], x.dtype)
    values = x.take(bins.positions.T, axis)
    return values if bins.inside.all() else np.where(_along(bins.inside.T, axis, x.ndim), values, filler)


@register("pool3d")
class Pool3d(_Pooling):
    def prepare(self) -> None:
        self._is_max = self.choice("pooling_type", None, ("max", "avg")) == "max"
        self._first_axis = 1 if is_channels_last(self, "data_format") else 2
        self._layout = "NDHWC" if self._first_axis == 1 else "NCDHW"

    def _infer(self) -> None:
        x, spatial = real_type(self, "X", *self._layout), slice(self._first_axis, self._first_axis + 3)
        shape = list(x.shape)
        shape[spatial] = self._out_sizes(shape[spatial])
        self._declare("Out", shape, x.dtype)

    def compute(self) -> None:
        x = real(self, "X", *self._layout)
        for axis, bins in enumerate(self._axes(x.shape[self._first_axis :][:3]), self._first_axis):
            if self._is_max:
                x = _candidates(x, axis, bins, _LOWEST).max(axis, initial=_LOWEST)
            else:
                lengths = bins.lengths if self.attr("exclusive", True) else bins.padded_lengths
                x = _candidates(x, axis, bins, 0).sum(axis) / _along(lengths.astype(x.dtype), axis, x.ndim)
        self.set_output("Out", x)


@register("max_pool2d_with_index", "max_pool3d_with_index")
class MaxPoolWithIndex(_Pooling):
    def _infer(self) -> None:
        x = real_type(self, "X", *_layout_of(self))
        shape = (*x.shape[:2], *self._out_sizes(x.shape[2:]))
        self._declare("Out", shape, x.dtype)
        self._declare("Mask", shape, np.int32)

    def compute(self) -> None:
        # Paddle passes over NaN, and gives -1 as the place if it finds nothing else.
        x = np.fmax(real(self, "X", *_layout_of(self)), _LOWEST)
        sizes = x.shape[2:]
        places = np.broadcast_to(np.arange(math.prod(sizes), dtype=np.int32).reshape(sizes), x.shape)
        # The last axis goes first, so that of equal values the earliest in memory wins.
        for axis, bins in reversed(list(enumerate(self._axes(sizes), 2))):
            values = _candidates(x, axis, bins, _LOWEST)
            best = values.argmax(axis, keepdims=True)
            x = np.take_along_axis(values, best, axis).squeeze(axis)
            if self.has_output("Mask"):
                places = np.take_along_axis(_candidates(places, axis, bins, -1), best, axis).squeeze(axis)
        self.set_output("Out", x)
        if self.has_output("Mask"):
            self.set_output("Mask", np.where(x > _LOWEST, places, np.int32(-1)))


@register("unpool", "unpool3d")
class Unpool(Operator):
    def prepare(self) -> None:
        self.choice("unpooling_type", "max", ("max",))
        self.choice("data_format", "NCHW", ("NCHW", "NCDHW"))

    def _infer(self) -> None:
        x = shaped_type(self, "X", *_layout_of(self))
        shaped_type(self, "Indices", *x.shape)
        self._declare("Out", (*x.shape[:2], *self._out_sizes(x.shape[2:])), x.dtype)

    def compute(self) -> None:
        x = shaped(self, "X", *_layout_of(self))
        indices, sizes = shaped(self, "Indices", *x.shape), self._out_sizes(x.shape[2:])
        out = np.zeros(within_limits((*x.shape[:2], math.prod(sizes)), x.dtype), x.dtype)
        if indices.size:
            if indices.min() < 0 or indices.max() >= out.shape[2]:
                raise Error(f"Indices runs from {indices.min()} to {indices.max()}, outside an output of {sizes}")
            np.put_along_axis(out, indices.reshape(*x.shape[:2], -1), x.reshape(*x.shape[:2], -1), axis=2)
        self.set_output("Out", out.reshape(*x.shape[:2], *sizes))

    def _out_sizes(self, sizes: Shape) -> list[Dim]:
        rank = len(sizes)
        given = self.ints("output_size", default=[])
        if not known(*given):
            return [UNKNOWN] * rank
        if any(given):
            return given[-rank:]
        strides, pads = extents(self, "strides", rank, 1), extents(self, "paddings", rank, 0, least=0)
        axes = zip(sizes, strides, pads, extents(self, "ksize", rank), strict=True)
        return [(size - 1) * stride - 2 * pad + length for size, stride, pad, length in axes]
