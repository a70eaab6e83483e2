"""Bilinear and nearest sampling at given points."""

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native.context cimport address
from paddle_lite_py._native.kernels cimport Index, Threads
from paddle_lite_py._native.planned cimport PlannedOperator, Value, product


cdef extern from "point_sampling.h" namespace "pl" nogil:
    enum:
        kZeros, kBorder, kReflection

    struct PointSampling:
        int rank
        Index sizes[3]
        Index batch, channels, count
        bint normalized, align_corners, nearest
        int outside

    void sample_points[T](const PointSampling&, const T* images, const T* points, T* out, Threads*)


cdef dict PADDING_MODES = {"zeros": kZeros, "border": kBorder, "reflection": kReflection}


cdef void _sample(
    const PointSampling& how, Index item_size, const char* images, const char* points, char* out, Threads* threads
) noexcept nogil:
    if item_size == 4:
        sample_points(how, <const float*>images, <const float*>points, <float*>out, threads)
    else:
        sample_points(how, <const double*>images, <const double*>points, <double*>out, threads)


cdef tuple _describe(PointSampling* how, tuple images, tuple points):
    """Fill in the sizes from the shapes of the operands, and give the shape of the result."""
    cdef Py_ssize_t axis, last = len(points) - 1
    how.rank = len(images) - 2
    if how.rank not in (2, 3) or last < 1 or points[0] != images[0] or points[last] != how.rank:
        raise Error(f"a Grid of shape {list(points)} does not hold points in images of shape {list(images)}")
    how.batch, how.channels, how.count = images[0], images[1], product(points, 1, last)
    for axis in range(how.rank):
        how.sizes[axis] = images[how.rank + 1 - axis]
    return images[:2] + points[1:last]


def sample_planes(images, points):
    """[N, C, ...]: images of [N, C, H, W] read at [N, ..., (x, y)] in pixels, with zeros outside."""
    cdef PointSampling how
    how.normalized = how.align_corners = how.nearest = False
    how.outside = kZeros
    dtype = np.float64 if images.dtype == np.float64 else np.float32
    images, points = np.require(images, dtype, "CA"), np.require(points, dtype, "CA")
    out = np.empty(_describe(&how, images.shape, points.shape), dtype)
    cdef Index item_size = out.itemsize
    cdef char* images_data = address(images)
    cdef char* points_data = address(points)
    cdef char* out_data = address(out)
    with nogil:
        _sample(how, item_size, images_data, points_data, out_data, NULL)
    return out


cdef class GridSampler(PlannedOperator):
    cdef PointSampling how
    cdef Value x, grid, y

    data_slots = ("X", "Grid")
    float_only = False

    def prepare(self):
        self.how.normalized = True
        self.how.align_corners = self.attr("align_corners", True)
        self.how.nearest = self.choice("mode", "bilinear", ("bilinear", "nearest")) == "nearest"
        self.how.outside = PADDING_MODES[self.choice("padding_mode", "zeros", tuple(PADDING_MODES))]

    cdef int plan(self) except -1:
        self.x, self.grid = self.argument("X"), self.argument("Grid")
        if self.x.dtype not in (np.float32, np.float64) or self.grid.dtype != self.x.dtype:
            self.decline()
        if len(self.grid.shape) != len(self.x.shape):
            raise Error(f"Grid has rank {len(self.grid.shape)}, but X has rank {len(self.x.shape)}")
        self.y = self.result("Output", _describe(&self.how, self.x.shape, self.grid.shape), self.x.dtype)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Threads* threads = self.context.threads
        _sample(self.how, self.x.item_size, self.x.memory.data, self.grid.memory.data, self.y.memory.data, threads)
        return 0


register("grid_sampler")(GridSampler)
