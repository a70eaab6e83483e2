"""Fourier transforms, and cutting signals into frames."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.limits import within_limits
from ._rules import (
    Dim,
    Shape,
    any_below,
    complex_dtype,
    declare_like,
    real_dtype,
    with_size,
)

# A transform that runs the other way scales as its opposite does.
_OPPOSITE_SCALING = {"forward": "backward", "backward": "forward", "ortho": "ortho"}


def _hop(op: Operator) -> int:
    if (hop := op.attr("hop_length")) < 1:
        raise Error(f"hop_length is {hop}; it must be at least 1")
    return hop


def _frames(signals: np.ndarray, length: int, hop: int) -> np.ndarray:
    """[..., time] to [..., frame, time within the frame]."""
    return sliding_window_view(signals, length, axis=-1)[..., ::hop, :]


def _frame_count(time: Dim, length: int, hop: int) -> Dim:
    if any_below(length, [time]):
        raise Error(f"a frame of {length} does not fit in a signal of {time}")
    return (time - length) // hop + 1


def _frequencies(op: Operator, length: Dim) -> Dim:
    return length // 2 + 1 if op.attr("onesided") else length


def _time_first(op: Operator) -> bool:
    return op.choice("axis", -1, (0, -1)) == 0


class _Fourier(Operator):
    def prepare(self) -> None:
        self._axes, self._forward = self.ints("axes"), self.attr("forward")
        self._scaling: Any = self.choice("normalization", "backward", _OPPOSITE_SCALING)


@register("fft_c2c")
class FftC2c(_Fourier):
    def _infer(self) -> None:
        declare_like(self, "Out", "X", complex_dtype(self._type("X").dtype))

    def compute(self) -> None:
        x = self.input("X")
        transform = np.fft.fftn if self._forward else np.fft.ifftn
        self.set_output(
            "Out", transform(x, axes=self._axes, norm=self._scaling).astype(complex_dtype(x.dtype), copy=False)
        )


@register("fft_r2c")
class FftR2c(_Fourier):
    def _infer(self) -> None:
        x, last = self._type("X"), self._axes[-1]
        self._declare("Out", with_size(x.shape, last, _frequencies(self, x.shape[last])), complex_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        transform = np.fft.rfftn if self.attr("onesided") else np.fft.fftn
        scaling: Any = self._scaling if self._forward else _OPPOSITE_SCALING[self._scaling]
        spectrum = transform(x, axes=self._axes, norm=scaling).astype(complex_dtype(x.dtype), copy=False)
        self.set_output("Out", spectrum if self._forward else spectrum.conj())


@register("fft_c2r")
class FftC2r(_Fourier):
    def _out_shape(self, shape: Shape) -> Shape:
        last = self._axes[-1]
        return with_size(shape, last, self.attr("last_dim_size", 0) or 2 * (shape[last] - 1))

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", self._out_shape(x.shape), real_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        shape = within_limits(self._out_shape(x.shape), np.float64)
        sizes = [shape[axis] for axis in self._axes]
        scaling: Any = _OPPOSITE_SCALING[self._scaling] if self._forward else self._scaling
        signal = np.fft.irfftn(x.conj() if self._forward else x, sizes, self._axes, scaling)
        self.set_output("Out", signal.astype(real_dtype(x.dtype), copy=False))


@register("stft")
class Stft(Operator):
    def _infer(self) -> None:
        x, length = self._type("X"), self.attr("n_fft")
        count = _frame_count(x.shape[-1], length, _hop(self))
        self._declare("Out", [*x.shape[:-1], _frequencies(self, length), count], complex_dtype(x.dtype))

    def compute(self) -> None:
        x = self.input("X")
        frames = _frames(x, self.attr("n_fft"), _hop(self)) * self.input("Window")
        transform = np.fft.rfft if self.attr("onesided") else np.fft.fft
        spectra = transform(frames, norm="ortho" if self.attr("normalized") else "backward")
        self.set_output("Out", spectra.swapaxes(-1, -2).astype(complex_dtype(x.dtype)))


@register("frame")
class Frame(Operator):
    """[..., time] to [..., time within the frame, frame]; with axis 0, the mirror image of that."""

    def _infer(self) -> None:
        x, length, order = self._type("X"), self.attr("frame_length"), -1 if _time_first(self) else 1
        *batch, time = x.shape[::order]
        self._declare("Out", [*batch, length, _frame_count(time, length, _hop(self))][::order], x.dtype)

    def compute(self) -> None:
        x, time_first = self.input("X"), _time_first(self)
        frames = _frames(x.T if time_first else x, self.attr("frame_length"), _hop(self)).swapaxes(-1, -2)
        self.set_output("Out", frames.T if time_first else frames)


@register("overlap_add")
class OverlapAdd(Operator):
    """Lays frames out as `frame` took them, and sums where they overlap."""

    def _signal_shape(self, frames: Shape) -> Shape:
        """With time last in both."""
        *batch, length, count = frames
        return (*batch, (count - 1) * _hop(self) + length)

    def _infer(self) -> None:
        x, order = self._type("X"), -1 if _time_first(self) else 1
        self._declare("Out", self._signal_shape(x.shape[::order])[::order], x.dtype)

    def compute(self) -> None:
        time_first, hop = _time_first(self), _hop(self)
        frames = self.input("X").T if time_first else self.input("X")
        length, count = frames.shape[-2:]
        signals = np.zeros(within_limits(self._signal_shape(frames.shape), frames.dtype), frames.dtype)
        for index in range(count):
            signals[..., index * hop : index * hop + length] += frames[..., index]
        self.set_output("Out", signals.T if time_first else signals)
