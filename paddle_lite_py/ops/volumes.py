"""Convolution over three axes."""

import math
import operator

import numpy as np

from .._native.image import is_channels_last
from .._native.operator import Operator, register
from ..framework import Error
from ._operands import extents, positive, real, real_type
from ._rules import (
    Dim,
    Shape,
    any_below,
    differ,
    known,
    window_padding,
)
from .patches import Window


def check_filter(shape: Shape, groups: int, channels: Dim) -> None:
    if differ(shape[1] * groups, channels) or (known(shape[0]) and shape[0] % groups):
        raise Error(f"a Filter of shape {list(shape)} does not suit {channels} channels in {groups} groups")


def grouped_filter(weights: np.ndarray, groups: int, channels: int) -> np.ndarray:
    """A convolution's weights as [groups, outputs of a group, values in a group's window]."""
    check_filter(weights.shape, groups, channels)
    return weights.reshape(groups, len(weights) // groups, math.prod(weights.shape[1:]))


class _Convolution(Operator):
    """A subclass defines `_out_shape` and `_convolve`, both on NCDHW."""

    def prepare(self) -> None:
        self._channels_last = is_channels_last(self, "data_format")
        self._groups = positive(self, "groups", 1)
        self._strides, self._dilations = extents(self, "strides", 3, 1), extents(self, "dilations", 3, 1)
        self._algorithm = self.choice("padding_algorithm", "EXPLICIT", ("EXPLICIT", "SAME", "VALID"))
        self._layout = "NDHWC" if self._channels_last else "NCDHW"

    def _window(self, sizes: Shape, kernel: Shape) -> Window:
        # Paddle drops the dilation under SAME.
        dilations = [1] * 3 if self._algorithm == "SAME" else self._dilations
        return Window(kernel, self._strides, dilations, window_padding(self, sizes, kernel, self._strides))

    def _infer(self) -> None:
        x, weights = real_type(self, "Input", *self._layout), real_type(self, "Filter", *"MCDHW")
        shape = (x.shape[0], x.shape[-1], *x.shape[1:-1]) if self._channels_last else x.shape
        batch, channels, *sizes = self._out_shape(shape, weights.shape, self._window(shape[2:], weights.shape[2:]))
        self._declare(
            "Output", (batch, *sizes, channels) if self._channels_last else (batch, channels, *sizes), x.dtype
        )

    def compute(self) -> None:
        x = real(self, "Input", *self._layout)
        x = np.moveaxis(x, -1, 1) if self._channels_last else x
        weights = real(self, "Filter", *"MCDHW")
        out = self._convolve(x, weights, self._window(x.shape[2:], weights.shape[2:]))
        self.set_output("Output", np.moveaxis(out, 1, -1) if self._channels_last else out)

    def _out_shape(self, x: Shape, weights: Shape, window: Window) -> Shape:
        raise NotImplementedError

    def _convolve(self, x: np.ndarray, weights: np.ndarray, window: Window) -> np.ndarray:
        raise NotImplementedError


@register("conv3d")
class Conv3d(_Convolution):
    def _out_shape(self, x: Shape, weights: Shape, window: Window) -> Shape:
        check_filter(weights, self._groups, x[1])
        return (x[0], weights[0], *window.counts(x[2:]))

    def _convolve(self, x: np.ndarray, weights: np.ndarray, window: Window) -> np.ndarray:
        matrices, patches = grouped_filter(weights, self._groups, x.shape[1]), window.gather(x)
        depth, height, width = patches.shape[5:]
        out = np.empty((len(x), len(weights), depth, height, width), x.dtype)
        # A plane at a time, which bounds the copy of the windows.
        for image, plane in np.ndindex(len(x), depth):
            columns = patches[image, ..., plane, :, :].reshape(self._groups, matrices.shape[2], height * width)
            out[image, :, plane] = (matrices @ columns).reshape(len(weights), height, width)
        return out


@register("conv3d_transpose")
class Conv3dTranspose(_Convolution):
    def _out_shape(self, x: Shape, weights: Shape, window: Window) -> Shape:
        if differ(weights[0], x[1]):
            raise Error(f"Filter is for {weights[0]} channels, but Input has {x[1]}")
        return (x[0], weights[1] * self._groups, *self._out_sizes(x[2:], window))

    def _convolve(self, x: np.ndarray, weights: np.ndarray, window: Window) -> np.ndarray:
        batch, channels, *sizes = x.shape
        _, outputs, *out_sizes = self._out_shape(x.shape, weights.shape, window)
        matrices = grouped_filter(weights, self._groups, outputs).swapaxes(1, 2)
        patches = matrices @ x.reshape(batch, self._groups, channels // self._groups, math.prod(sizes))
        out = window.scatter(patches.reshape(batch, outputs, *window.kernel, *sizes), out_sizes)
        return out.astype(x.dtype, copy=False)

    def _out_sizes(self, sizes: Shape, window: Window) -> Shape:
        axes = zip(sizes, window.strides, window.spans, window.pads, strict=True)
        least = [(size - 1) * stride + span - sum(pads) for size, stride, span, pads in axes]
        extra = np.broadcast_to(self.ints("output_padding", default=[]) or 0, 3).tolist()
        wanted = self.ints("output_size", default=[]) or list(map(operator.add, least, extra))
        if (
            len(wanted) != 3
            or any_below(1, wanted)
            or (known(*least, *wanted) and window.counts(wanted) != list(sizes))
        ):
            raise Error(f"the output size {wanted} must be positive, and from {least} to less than a stride more")
        return wanted
