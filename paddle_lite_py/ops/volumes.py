"""Convolution over three axes."""

import math

import numpy as np

from .._native.image import is_channels_last
from .._native.operator import Operator, register
from ..framework import Error
from ..framework.windows import resolve_padding
from ._operands import extents, positive, real
from .patches import Window


def grouped_filter(weights: np.ndarray, groups: int, channels: int) -> np.ndarray:
    """A convolution's weights as [groups, outputs of a group, values in a group's window]."""
    if weights.shape[1] * groups != channels or len(weights) % groups:
        raise Error(f"a Filter of shape {list(weights.shape)} does not suit {channels} channels in {groups} groups")
    return weights.reshape(groups, len(weights) // groups, math.prod(weights.shape[1:]))


class _Convolution(Operator):
    """A subclass defines `_convolve`, on NCDHW."""

    def prepare(self) -> None:
        self._channels_last = is_channels_last(self, "data_format")
        self._groups = positive(self, "groups", 1)
        self._strides, self._dilations = extents(self, "strides", 3, 1), extents(self, "dilations", 3, 1)
        self._algorithm = self.choice("padding_algorithm", "EXPLICIT", ("EXPLICIT", "SAME", "VALID"))

    def compute(self) -> None:
        x = real(self, "Input", *("NDHWC" if self._channels_last else "NCDHW"))
        x = np.moveaxis(x, -1, 1) if self._channels_last else x
        weights = real(self, "Filter", *"MCDHW")
        kernel = weights.shape[2:]
        pads = resolve_padding(
            self.ints("paddings", default=[0] * 3), self._algorithm, x.shape[2:], kernel, self._strides
        )
        # Paddle drops the dilation under SAME.
        dilations = [1] * 3 if self._algorithm == "SAME" else self._dilations
        out = self._convolve(x, weights, Window(kernel, self._strides, dilations, pads))
        self.set_output("Output", np.moveaxis(out, 1, -1) if self._channels_last else out)

    def _convolve(self, x: np.ndarray, weights: np.ndarray, window: Window) -> np.ndarray:
        raise NotImplementedError


@register("conv3d")
class Conv3d(_Convolution):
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
    def _convolve(self, x: np.ndarray, weights: np.ndarray, window: Window) -> np.ndarray:
        batch, channels, *sizes = x.shape
        if len(weights) != channels:
            raise Error(f"Filter is for {len(weights)} channels, but Input has {channels}")
        outputs = weights.shape[1] * self._groups
        matrices = grouped_filter(weights, self._groups, outputs).swapaxes(1, 2)
        patches = matrices @ x.reshape(batch, self._groups, channels // self._groups, math.prod(sizes))
        return window.scatter(patches.reshape(batch, outputs, *window.kernel, *sizes), self._out_sizes(sizes, window))

    def _out_sizes(self, sizes: list[int], window: Window) -> list[int]:
        least = (np.subtract(sizes, 1) * window.strides + window.spans - np.sum(window.pads, axis=1)).tolist()
        wanted = self.ints("output_size", default=[])
        wanted = wanted or np.add(least, self.ints("output_padding", default=[]) or 0).tolist()
        if len(wanted) != 3 or min(wanted) < 1 or window.counts(wanted) != sizes:
            raise Error(f"the output size {wanted} must be positive, and from {least} to less than a stride more")
        return wanted
