"""Operators that move an image's values between channels, pixels and frames."""

import numpy as np

from .._native.image import is_channels_last
from .._native.operator import Operator, register
from ..framework import Error
from ._operands import positive, shaped, shaped_type
from ._rules import (
    Dim,
    Shape,
    known,
)


def _divide(size: Dim, parts: int, what: str) -> Dim:
    if known(size) and size % parts:
        raise Error(f"the {what}, {size}, is not a multiple of {parts}")
    return size // parts


class ImageTransform(Operator):
    """X to Out, in either data format. A subclass defines `_transform` and perhaps `_out_shape`, both on NCHW."""

    def prepare(self) -> None:
        self._channels_last = is_channels_last(self, "data_format")

    def _infer(self) -> None:
        if self._channels_last:
            batch, height, width, channels = shaped_type(self, "X", *"NHWC").shape
            batch, channels, height, width = self._out_shape(batch, channels, height, width)
            shape: Shape = (batch, height, width, channels)
        else:
            shape = self._out_shape(*shaped_type(self, "X", *"NCHW").shape)
        self._declare("Out", shape, self._type("X").dtype)

    def compute(self) -> None:
        if self._channels_last:
            out = self._transform(shaped(self, "X", "N", "H", "W", "C").transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
        else:
            out = self._transform(shaped(self, "X", "N", "C", "H", "W"))
        self.set_output("Out", out)

    def _out_shape(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Shape:
        return batch, channels, height, width

    def _transform(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@register("pixel_shuffle")
class PixelShuffle(ImageTransform):
    def _out_shape(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Shape:
        factor = positive(self, "upscale_factor", 1)
        return batch, _divide(channels, factor * factor, "channel count"), height * factor, width * factor

    def _transform(self, x: np.ndarray) -> np.ndarray:
        factor = positive(self, "upscale_factor", 1)
        shape = self._out_shape(*x.shape)
        (batch, channels), (height, width) = shape[:2], x.shape[2:]
        blocks = x.reshape(batch, channels, factor, factor, height, width)
        out = np.empty((batch, channels, height, factor, width, factor), x.dtype)
        # A column of each block at a time, so that the innermost copy is a whole row long.
        for column in range(factor if x.size else 0):
            out[..., column] = blocks[:, :, :, column].swapaxes(2, 3)
        return out.reshape(shape)


@register("pixel_unshuffle")
class PixelUnshuffle(ImageTransform):
    def _out_shape(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Shape:
        factor = positive(self, "downscale_factor", 1)
        return batch, channels * factor * factor, _divide(height, factor, "height"), _divide(width, factor, "width")

    def _transform(self, x: np.ndarray) -> np.ndarray:
        factor = positive(self, "downscale_factor", 1)
        shape = self._out_shape(*x.shape)
        (batch, channels), (height, width) = x.shape[:2], shape[2:]
        blocks = x.reshape(batch, channels, height, factor, width, factor).transpose(0, 1, 3, 5, 2, 4)
        return blocks.reshape(shape)


@register("channel_shuffle", "shuffle_channel")
class ChannelShuffle(ImageTransform):
    def _transform(self, x: np.ndarray) -> np.ndarray:
        groups = positive(self, "groups" if self.type == "channel_shuffle" else "group", 1)
        grouped = x.reshape(len(x), groups, _divide(x.shape[1], groups, "channel count"), *x.shape[2:])
        return grouped.swapaxes(1, 2).reshape(x.shape)


@register("space_to_depth")
class SpaceToDepth(ImageTransform):
    """Darknet's reorg layer: it spreads channels over pixels, and then reads that memory under the opposite shape."""

    def _out_shape(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Shape:
        block = positive(self, "blocksize", 2)
        return batch, channels * block * block, _divide(height, block, "height"), _divide(width, block, "width")

    def _transform(self, x: np.ndarray) -> np.ndarray:
        block = positive(self, "blocksize", 2)
        batch, channels, height, width = x.shape
        spread = x.reshape(batch, block, block, _divide(channels, block * block, "channel count"), height, width)
        return spread.transpose(0, 3, 4, 1, 5, 2).reshape(self._out_shape(*x.shape))


@register("temporal_shift")
class TemporalShift(ImageTransform):
    def _transform(self, x: np.ndarray) -> np.ndarray:
        frames = positive(self, "seg_num")
        ratio = np.float32(self.attr("shift_ratio", 0.25))
        if not 0 <= ratio <= 0.5:
            raise Error(f"attribute shift_ratio is {ratio}; expected 0 to 0.5")
        clips = x.reshape(_divide(len(x), frames, "batch size"), frames, *x.shape[1:])
        share = np.float32(x.shape[1]) * ratio
        delayed, moved = int(share), int(2 * share)
        out = np.empty_like(clips)
        out[:, 0, :delayed] = out[:, -1, delayed:moved] = 0
        out[:, 1:, :delayed] = clips[:, :-1, :delayed]
        out[:, :-1, delayed:moved] = clips[:, 1:, delayed:moved]
        out[:, :, moved:] = clips[:, :, moved:]
        return out.reshape(x.shape)


@register("maxout")
class Maxout(ImageTransform):
    def prepare(self) -> None:
        self._channels_last = self.choice("axis", 1, (1, 3, -1)) != 1

    def _out_shape(self, batch: Dim, channels: Dim, height: Dim, width: Dim) -> Shape:
        return batch, _divide(channels, positive(self, "groups"), "channel count"), height, width

    def _transform(self, x: np.ndarray) -> np.ndarray:
        batch, channels, height, width = self._out_shape(*x.shape)
        return x.reshape(batch, channels, positive(self, "groups"), height, width).max(axis=2)
