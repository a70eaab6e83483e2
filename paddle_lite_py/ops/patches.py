"""Operators that cut an image into sliding windows, or put it together from them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.limits import within_limits
from ._operands import extents, positive, real, real_type, shaped, shaped_type
from ._rules import any_below

Pads = Sequence[tuple[int, int]]
_ALL_PLANES = (slice(None), slice(None))


class Window:
    """A kernel that slides over the trailing axes of [N, C, ...]."""

    def __init__(self, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int], pads: Pads) -> None:
        self.kernel, self.strides, self.dilations, self.pads = kernel, strides, dilations, pads
        self.spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]

    def padded(self, sizes: Sequence[int]) -> list[int]:
        return [size + before + after for size, (before, after) in zip(sizes, self.pads, strict=True)]

    def counts(self, sizes: Sequence[int]) -> list[int]:
        """How many places the window takes along each axis."""
        padded = self.padded(sizes)
        counts = [(size - span) // step + 1 for size, span, step in zip(padded, self.spans, self.strides, strict=True)]
        if any_below(1, counts):
            raise Error(f"a window of {self.spans} does not fit in {padded}, the size with padding")
        return counts

    def gather(self, x: np.ndarray) -> np.ndarray:
        """A view of shape [N, C, *kernel, *counts], with zeros for padding."""
        self.counts(x.shape[2:])
        within_limits([*x.shape[:2], *self.padded(x.shape[2:])], x.dtype)
        if any(map(any, self.pads)):
            x = np.pad(x, [(0, 0), (0, 0), *self.pads])
        places = range(2, x.ndim)
        view = sliding_window_view(x, self.spans, tuple(places))
        view = view[(*_ALL_PLANES, *(slice(None, None, step) for step in (*self.strides, *self.dilations)))]
        return view.transpose(0, 1, *range(x.ndim, view.ndim), *places)

    def scatter(self, patches: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        """The adjoint of `gather`: add [N, C, *kernel, *counts] into an image of `sizes`."""
        counts = patches.shape[-len(sizes) :]
        canvas = np.zeros(within_limits((*patches.shape[:2], *self.padded(sizes)), patches.dtype), patches.dtype)
        for tap in np.ndindex(*self.kernel):
            axes = zip(tap, self.dilations, counts, self.strides, strict=True)
            region = [slice(at * dilation, at * dilation + count * step, step) for at, dilation, count, step in axes]
            canvas[(*_ALL_PLANES, *region)] += patches[(*_ALL_PLANES, *tap)]
        inside = [slice(before, before + size) for size, (before, _) in zip(sizes, self.pads, strict=True)]
        return canvas[(*_ALL_PLANES, *inside)]


def _plane_window(op: Operator) -> Window:
    top, left, bottom, right = extents(op, "paddings", 4, 0, least=0)
    steps = extents(op, "strides", 2, 1), extents(op, "dilations", 2, 1)
    return Window(extents(op, "kernel_sizes", 2), *steps, [(top, bottom), (left, right)])


@register("unfold")
class Unfold(Operator):
    def prepare(self) -> None:
        self._window = _plane_window(self)

    def _infer(self) -> None:
        x = shaped_type(self, "X", "N", "C", "H", "W")
        taps, places = math.prod(self._window.kernel), math.prod(self._window.counts(x.shape[2:]))
        self._declare("Y", (x.shape[0], x.shape[1] * taps, places), x.dtype)

    def compute(self) -> None:
        patches = self._window.gather(shaped(self, "X", "N", "C", "H", "W"))
        within_limits(patches.shape, patches.dtype)
        self.set_output("Y", patches.reshape(len(patches), math.prod(patches.shape[1:4]), math.prod(patches.shape[4:])))


@register("fold")
class Fold(Operator):
    def prepare(self) -> None:
        self._window = _plane_window(self)

    def _infer(self) -> None:
        sizes = extents(self, "output_sizes", 2)
        x = shaped_type(self, "X", "N", "C", math.prod(self._window.counts(sizes)))
        self._declare("Y", (x.shape[0], x.shape[1] // math.prod(self._window.kernel), *sizes), x.dtype)

    def compute(self) -> None:
        sizes = extents(self, "output_sizes", 2)
        counts, taps = self._window.counts(sizes), math.prod(self._window.kernel)
        x = shaped(self, "X", "N", "C", math.prod(counts))
        if x.shape[1] % taps:
            raise Error(f"X has {x.shape[1]} channels, which is not a multiple of the kernel's {taps} values")
        patches = x.reshape(len(x), x.shape[1] // taps, *self._window.kernel, *counts)
        self.set_output("Y", self._window.scatter(patches, sizes))


@register("correlation")
class Correlation(Operator):
    """FlowNet's cost volume: the mean product of a patch of Input1 with each displaced patch of Input2."""

    def prepare(self) -> None:
        self.choice("corr_type_multiply", 1, (1,))
        kernel, stride = positive(self, "kernel_size"), positive(self, "stride1")
        self._pad, self._reach = int(self.attr("pad_size")), int(self.attr("max_displacement"))
        if kernel % 2 == 0 or self._pad < 0 or self._reach < 0:
            raise Error("kernel_size must be odd, and pad_size and max_displacement must not be negative")
        self._window = Window([kernel] * 2, [stride] * 2, [1, 1], [(0, 0)] * 2)

    def _displacements(self) -> range:
        """Along either axis, counted from the furthest one back."""
        step = positive(self, "stride2")
        return range(self._reach % step, 2 * self._reach + 1, step)

    def _infer(self) -> None:
        first = real_type(self, "Input1", "N", "C", "H", "W")
        counts = self._window.counts([size + 2 * (self._pad - self._reach) for size in first.shape[2:]])
        self._declare("Output", (first.shape[0], len(self._displacements()) ** 2, *counts), first.dtype)

    def compute(self) -> None:
        first = real(self, "Input1", "N", "C", "H", "W")
        second = real(self, "Input2", *first.shape)
        within_limits([*first.shape[:2], *(size + 2 * self._pad for size in first.shape[2:])], first.dtype)
        first, second = (np.pad(x, [(0, 0), (0, 0), (self._pad,) * 2, (self._pad,) * 2]) for x in (first, second))
        height, width = (size - 2 * self._reach for size in first.shape[2:])
        counts, starts = self._window.counts([height, width]), self._displacements()
        fixed = first[:, :, self._reach : self._reach + height, self._reach : self._reach + width]
        out = np.empty(within_limits((len(first), len(starts), len(starts), *counts), first.dtype), first.dtype)
        for row, top in enumerate(starts):
            for column, left in enumerate(starts):
                products = np.einsum("nchw,nchw->nhw", fixed, second[:, :, top : top + height, left : left + width])
                out[:, row, column] = self._window.gather(products[:, None]).mean(axis=(1, 2, 3))
        self.set_output("Output", out.reshape(len(out), len(starts) ** 2, *counts) / first.shape[1])
