"""Resizing along one, two or three axes."""

from libc.math cimport fabsf, floorf
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.image cimport ImageOperator
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport ResizeParameters, Taps
from paddle_lite_py._native.values cimport Dims, Numbers, Tensor, fail, kUnknown, known

# Positions are computed in float32, which counts exactly up to here.
cdef Index LONGEST_RESULT = 1 << 24
cdef Index LONGEST_INPUT = <Index>1 << 31


cdef int _fill_taps(
    Taps* result, Index taps, Index size, Index count, float scale, bint align_corners, bint half_pixel
) except -1 nogil:
    cdef float ratio = 0, at, t
    cdef Index o, tap, first
    if count > 1 and align_corners:
        ratio = <float>(size - 1) / (count - 1)
    elif count > 1:
        ratio = 1 / scale if scale > 0 else <float>size / count
    result.positions.resize(count * taps)
    result.weights.resize(count * taps)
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
            t = fabsf(at - (first + tap))
            result.positions[o * taps + tap] = min(max(first + tap, 0), size - 1)
            result.weights[o * taps + tap] = 1 if taps == 1 else 1 - t if taps == 2 else _cubic(t)
    return 0


cdef inline k.Sampling _sampling(Taps* taps) noexcept nogil:
    return k.Sampling(taps.positions.data(), taps.weights.data())


cdef _resampled(x, Index axis, Taps* along, Index taps):
    positions = np.reshape(along.positions, (-1, taps))
    if taps == 1:
        return x.take(positions[:, 0], axis)
    weights = np.array(along.weights, np.float32).reshape(-1, taps, *[1] * (x.ndim - axis - 1))
    return (x.take(positions, axis) * weights).sum(axis + 1)


cdef inline float _cubic(float t) noexcept nogil:
    return (1.25 * t - 2.25) * t * t + 1 if t <= 1 else ((-0.75 * t + 3.75) * t - 6) * t + 3


cdef class Interpolation(ImageOperator):
    """Images of rank 4 have a kernel; ranks 3 and 5 apply the same taps in NumPy."""

    cdef readonly ResizeParameters parameters
    cdef k.Resize resize
    cdef bint align_corners, half_pixel, samples_by_scale, ignores_scales
    cdef Numbers size_tensors, listed_sizes
    cdef vector[double] listed_scales
    cdef Tensor* scale_tensor
    # Of the spatial axes: the sizes before and after, and the scales if they were given.
    cdef Dims sizes, counts
    cdef vector[double] scales

    _infers_from_any = False

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def __cinit__(self):
        self.stage = &self.resize

    def prepare(self):
        self.read_formats("data_layout")
        methods = {"nearest": 1, "linear": 2, "bilinear": 2, "trilinear": 2, "bicubic": 4}
        taps = self.parameters.taps = methods[self.choice("interp_method", self.type.split("_")[0], methods)]
        self.align_corners = self.attr("align_corners", True)
        centred = taps == 4 or (taps == 2 and self.choice("align_mode", 1, (0, 1)) == 0)
        self.half_pixel = centred and not self.align_corners
        self.samples_by_scale = self.type.endswith("_v2")

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        self.size_tensors = self.numbers("", ("SizeTensor", "OutSize"), [])
        self.listed_sizes.listed = [self.attr(name, -1) for name in ("out_d", "out_h", "out_w")]
        self.ignores_scales = self.has_input("SizeTensor")
        self.scale_tensor = self.optional_argument("Scale" if self.has_input("Scale") else "@scale")
        given = self.attrs.get("scale", [])
        self.listed_scales = given if isinstance(given, list) else [given]
        return 0

    cdef bint read_scales(self) except -1 nogil:
        """Leaves a positive scale for each axis, or none. Returns false if they are not known yet."""
        cdef Tensor* tensor = self.scale_tensor
        cdef Index axis, given = self.listed_scales.size() if tensor is NULL else tensor.size
        cdef double scale
        self.scales.clear()
        if self.ignores_scales:
            return True
        if tensor is not NULL and not tensor.has_items():
            return False
        for axis in range(self.sizes.rank if given == 1 else min(given, self.sizes.rank)):
            scale = self.listed_scales[axis % given] if tensor is NULL else tensor.real(axis % given)
            if scale > 0:
                self.scales.push_back(scale)
        if <int>self.scales.size() != self.sizes.rank:
            self.scales.clear()
        return True

    cdef int read_counts(self) except -1 nogil:
        cdef bint scales_known = self.read_scales()
        if self.size_tensors.is_given():
            return self.size_tensors.read(self.counts)
        self.listed_sizes.read(self.counts)
        self.counts = self.counts.part(-self.sizes.rank)
        for axis in range(self.sizes.rank if self.scales.size() or not scales_known else 0):
            self.counts[axis] = kUnknown
            if scales_known and known(self.sizes[axis]):
                self.counts[axis] = <Index>min(<float>self.sizes[axis] * <float>self.scales[axis], <float>LONGEST_INPUT)
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        cdef Index first = 1 if self.formats.input_channels_last else 2
        if not 3 <= shape.rank <= 5:
            fail("input X has shape {}; expected rank 3, 4 or 5", shape)
        self.sizes = shape.part(first, first + shape.rank - 2)
        self.read_counts()
        cdef bint fits = self.counts.rank == self.sizes.rank
        for axis in range(self.sizes.rank if fits else 0):
            fits = fits and self.sizes[axis] < LONGEST_INPUT
            fits = fits and (not known(self.counts[axis]) or 0 < self.counts[axis] < LONGEST_RESULT)
        if not fits:
            fail("cannot resize {} to {}", self.sizes, self.counts)
        if shape.rank != 4:
            shape = shape.part(0, first) + self.counts + shape.part(first + self.sizes.rank)
            return self.declare(self.y, shape, self.x.dtype)
        self.measure_input()
        return self.declare_image(self.input_size.channels, self.counts[0], self.counts[1])

    cdef int plan(self) except -1 nogil:
        cdef k.Resize* resize = &self.resize
        cdef bint by_scale = self.samples_by_scale and self.scales.size() and self.counts != self.sizes
        for axis in range(self.sizes.rank):
            _fill_taps(
                &self.parameters.axes[axis], self.parameters.taps, self.sizes[axis], self.counts[axis],
                self.scales[axis] if by_scale else 0, self.align_corners, self.half_pixel,
            )
        if self.sizes.rank != 2 or not self.takes_floats():
            return self.use_numpy()
        self.begin_plan()
        resize.taps = self.parameters.taps
        resize.rows, resize.columns = _sampling(&self.parameters.axes[0]), _sampling(&self.parameters.axes[1])
        resize.kernel, resize.scratch, resize.upscale = self.kernels.resize_rows, resize.input.row, 0
        resize.work_per_pixel = 8 * resize.taps * max(resize.input.channels, 8)
        return self.finish_plan()

    def compute_general(self):
        if not self.uses_numpy:
            return super().compute_general()
        y, first = self.input("X"), 1 if self.formats.input_channels_last else 2
        for axis in range(self.sizes.rank):
            y = _resampled(y, first + axis, &self.parameters.axes[axis], self.parameters.taps)
        self.set_output("Out", y)


for _method in ("nearest", "linear", "bilinear", "bicubic", "trilinear"):
    register(f"{_method}_interp", f"{_method}_interp_v2")(Interpolation)
