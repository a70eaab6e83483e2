"""Fourier transforms, and cutting signals into frames."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.limits import within_limits

# A transform that runs the other way scales as its opposite does.
_OPPOSITE_SCALING = {"forward": "backward", "backward": "forward", "ortho": "ortho"}


def _complex_like(x: np.ndarray) -> np.dtype:
    return np.promote_types(x.dtype, np.complex64)


def _hop(op: Operator) -> int:
    if (hop := op.attr("hop_length")) < 1:
        raise Error(f"hop_length is {hop}; it must be at least 1")
    return hop


def _frames(signals: np.ndarray, length: int, hop: int) -> np.ndarray:
    """[..., time] to [..., frame, time within the frame]."""
    return sliding_window_view(signals, length, axis=-1)[..., ::hop, :]


class _Fourier(Operator):
    def prepare(self) -> None:
        self._axes, self._forward = self.ints("axes"), self.attr("forward")
        self._scaling: Any = self.choice("normalization", "backward", _OPPOSITE_SCALING)


@register("fft_c2c")
class FftC2c(_Fourier):
    def compute(self) -> None:
        x = self.input("X")
        transform = np.fft.fftn if self._forward else np.fft.ifftn
        self.set_output("Out", transform(x, axes=self._axes, norm=self._scaling).astype(_complex_like(x), copy=False))


@register("fft_r2c")
class FftR2c(_Fourier):
    def compute(self) -> None:
        x = self.input("X")
        transform = np.fft.rfftn if self.attr("onesided") else np.fft.fftn
        scaling: Any = self._scaling if self._forward else _OPPOSITE_SCALING[self._scaling]
        spectrum = transform(x, axes=self._axes, norm=scaling).astype(_complex_like(x), copy=False)
        self.set_output("Out", spectrum if self._forward else spectrum.conj())


@register("fft_c2r")
class FftC2r(_Fourier):
    def compute(self) -> None:
        x = self.input("X")
        sizes = [x.shape[axis] for axis in self._axes]
        sizes[-1] = self.attr("last_dim_size", 0) or 2 * (sizes[-1] - 1)
        within_limits([x.size // max(x.shape[self._axes[-1]], 1), sizes[-1]], np.float64)
        scaling: Any = _OPPOSITE_SCALING[self._scaling] if self._forward else self._scaling
        signal = np.fft.irfftn(x.conj() if self._forward else x, sizes, self._axes, scaling)
        self.set_output("Out", signal.astype(x.real.dtype, copy=False))


@register("stft")
class Stft(Operator):
    def compute(self) -> None:
        x = self.input("X")
        frames = _frames(x, self.attr("n_fft"), _hop(self)) * self.input("Window")
        transform = np.fft.rfft if self.attr("onesided") else np.fft.fft
        spectra = transform(frames, norm="ortho" if self.attr("normalized") else "backward")
        self.set_output("Out", spectra.swapaxes(-1, -2).astype(_complex_like(x)))


@register("frame")
class Frame(Operator):
    """[..., time] to [..., time within the frame, frame]; with axis 0, the mirror image of that."""

    def compute(self) -> None:
        x, time_first = self.input("X"), self.choice("axis", -1, (0, -1)) == 0
        frames = _frames(x.T if time_first else x, self.attr("frame_length"), _hop(self)).swapaxes(-1, -2)
        self.set_output("Out", frames.T if time_first else frames)


@register("overlap_add")
class OverlapAdd(Operator):
    """Lays frames out as `frame` took them, and sums where they overlap."""

    def compute(self) -> None:
        time_first, hop = self.choice("axis", -1, (0, -1)) == 0, _hop(self)
        frames = self.input("X").T if time_first else self.input("X")
        *batch, length, count = frames.shape
        signals = np.zeros(within_limits((*batch, (count - 1) * hop + length), frames.dtype), frames.dtype)
        for index in range(count):
            signals[..., index * hop : index * hop + length] += frames[..., index]
        self.set_output("Out", signals.T if time_first else signals)
