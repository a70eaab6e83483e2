"""Resizing along one, two or three axes."""

from libc.math cimport floorf
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.image cimport ImageOperator
from paddle_lite_py._native.kernels cimport Index


cdef class Taps:
    """For each output position along one axis, which inputs it reads and their weights, in Paddle's float32 steps."""

    cdef vector[int32_t] positions
    cdef vector[float] weights

    cdef int fill(
        self, Index taps, Index size, Index count, float scale, bint align_corners, bint half_pixel
    ) except -1:
        cdef float ratio = 0, at, t
        cdef Index o, tap, first
        if count > 1 and align_corners:
            ratio = <float>(size - 1) / (count - 1)
        elif count > 1:
            ratio = 1 / scale if scale > 0 else <float>size / count
        self.positions.resize(count * taps)
        self.weights.resize(count * taps)
        for o in range(count):
            at = <float>(ratio * (o + 0.5) - 0.5) if half_pixel else ratio * o
            at = min(at, <float>size + 4)
            if taps == 1:
                first = <Index>(at + 0.5) if align_corners else <Index>at
            elif taps == 2:
                at = max(at, 0)
                first = <Index>at
            else:
                first = <Index>floorf(at) - 1
            for tap in range(taps):
                t = abs(at - (first + tap))
                self.positions[o * taps + tap] = min(max(first + tap, 0), size - 1)
                self.weights[o * taps + tap] = 1 if taps == 1 else 1 - t if taps == 2 else _cubic(t)
        return 0

    cdef k.Sampling sampling(self) noexcept:
        cdef k.Sampling result
        result.positions, result.weights = self.positions.data(), self.weights.data()
        return result

    cdef apply(self, x, Index axis, Index taps):
        positions = np.reshape(self.positions, (-1, taps))
        if taps == 1:
            return x.take(positions[:, 0], axis)
        weights = np.array(self.weights, np.float32).reshape(-1, taps, *[1] * (x.ndim - axis - 1))
        return (x.take(positions, axis) * weights).sum(axis + 1)


cdef inline float _cubic(float t) noexcept:
    return (1.25 * t - 2.25) * t * t + 1 if t <= 1 else ((-0.75 * t + 3.75) * t - 6) * t + 3


cdef class Interpolation(ImageOperator):
    """Images of rank 4 have a kernel; ranks 3 and 5 apply the same taps in NumPy."""

    cdef k.Resize resize
    cdef bint align_corners, half_pixel
    cdef list axes

    def __cinit__(self):
        self.stage = &self.resize

    def prepare(self):
        self.read_formats("data_layout")
        taps = {"nearest": 1, "linear": 2, "bilinear": 2, "trilinear": 2, "bicubic": 4}
        self.resize.taps = taps[self.choice("interp_method", self.type.split("_")[0], taps)]
        self.align_corners = self.attr("align_corners", True)
        centred = self.resize.taps == 4 or (self.resize.taps == 2 and self.choice("align_mode", 1, (0, 1)) == 0)
        self.half_pixel = centred and not self.align_corners

    def geometry(self):
        """The number of taps, and the positions and weights of each axis."""
        return self.resize.taps, [((<Taps>taps).positions, (<Taps>taps).weights) for taps in self.axes]

    cdef list plan_axes(self, tuple sizes):
        """Sets the taps of each spatial axis, and returns the output sizes."""
        cdef Taps taps
        cdef Index rank = len(sizes)
        scales = []
        if not self.has_input("SizeTensor"):
            given = self.input("Scale").ravel().tolist() if self.has_input("Scale") else self.attr("scale", [])
            given = given if isinstance(given, list) else [given]
            scales = [scale for scale in (given * rank if len(given) == 1 else given[:rank]) if scale > 0]
        if self.has_input("SizeTensor") or self.has_input("OutSize"):
            counts = self.ints("", "SizeTensor", "OutSize")
        elif len(scales) == rank:
            counts = [int(<float>(<float>size * <float>scale)) for size, scale in zip(sizes, scales)]
        else:
            counts = [self.attr(name, -1) for name in ("out_d", "out_h", "out_w")[-rank:]]
        if len(counts) != rank or not all([0 < count < 1 << 24 for count in counts]) or max(sizes) >= 1 << 31:
            raise Error(f"cannot resize {list(sizes)} to {counts}")
        if len(scales) != rank or not self.type.endswith("_v2") or tuple(counts) == sizes:
            scales = [0] * rank
        self.axes = []
        for size, count, scale in zip(sizes, counts, scales):
            taps = Taps.__new__(Taps)
            taps.fill(self.resize.taps, size, count, scale, self.align_corners, self.half_pixel)
            self.axes.append(taps)
        return counts

    cdef int plan(self) except -1:
        cdef k.Resize* resize = &self.resize
        if len(self.argument("X").shape) != 4:
            self.decline()
        self.take_input("X")
        height, width = self.plan_axes((resize.input.height, resize.input.width))
        self.declare_result("Out", resize.input.channels, height, width)
        resize.rows, resize.columns = (<Taps>self.axes[0]).sampling(), (<Taps>self.axes[1]).sampling()
        resize.kernel, resize.scratch, resize.upscale = self.kernels.resize_rows, resize.input.row, 0
        resize.work_per_pixel = 8 * resize.taps * max(resize.input.channels, 8)
        return self.finish_plan()

    def compute_general(self):
        x = self.input("X")
        if not 3 <= x.ndim <= 5:
            raise Error(f"input X has shape {list(x.shape)}; expected rank 3, 4 or 5")
        first = 1 if self.channels_last else 2
        self.plan_axes(x.shape[first : first + x.ndim - 2])
        y = x
        for axis, taps in enumerate(self.axes, first):
            y = (<Taps>taps).apply(y, axis, self.resize.taps)
        self.set_output("Out", y.astype(x.dtype, copy=False))


for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear"):
    register(f"{method}_interp", f"{method}_interp_v2")(Interpolation)
