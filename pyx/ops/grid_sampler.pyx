"""Bilinear and nearest sampling at given points."""

import numpy as np

from paddle_lite_py._native.operator import register

from paddle_lite_py._native.cell cimport address, tuple_of
from paddle_lite_py._native.kernels cimport Index, Threads
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.point_sampling cimport PointSampling, kBorder, kReflection, kZeros, sample_points
from paddle_lite_py._native.typed cimport dims_from
from paddle_lite_py._native.values cimport Dims, Tensor, differ, fail, kFloat32, kFloat64


cdef dict PADDING_MODES = {"zeros": kZeros, "border": kBorder, "reflection": kReflection}


cdef void _sample(
    const PointSampling& how, Index item_size, const char* images, const char* points, char* out, Threads* threads
) noexcept nogil:
    if item_size == 4:
        sample_points(how, <const float*>images, <const float*>points, <float*>out, threads)
    else:
        sample_points(how, <const double*>images, <const double*>points, <double*>out, threads)


cdef int _describe(PointSampling* how, Dims images, Dims points, Dims* result) except -1 nogil:
    """Fill in the sizes from the shapes of the operands, and give the shape of the result."""
    cdef int axis
    how.rank = images.rank - 2
    if how.rank not in (2, 3) or points.rank < 2 or differ(points[0], images[0]) or differ(points[-1], how.rank):
        fail("a Grid of shape {} does not hold points in images of shape {}", points, images)
    how.batch, how.channels, how.count = images[0], images[1], points.product(1, -1)
    for axis in range(how.rank):
        how.sizes[axis] = images[how.rank + 1 - axis]
    result[0] = images.part(0, 2) + points.part(1, -1)
    return 0


def sample_planes(images, points):
    """[N, C, ...]: images of [N, C, H, W] read at [N, ..., (x, y)] in pixels, with zeros outside."""
    cdef PointSampling how
    cdef Dims shape
    how.normalized = how.align_corners = how.nearest = False
    how.outside = kZeros
    dtype = np.float64 if images.dtype == np.float64 else np.float32
    images, points = np.require(images, dtype, ["C", "A"]), np.require(points, dtype, ["C", "A"])
    _describe(&how, dims_from(images.shape), dims_from(points.shape), &shape)
    out = np.empty(tuple_of(shape), dtype)
    cdef Index item_size = out.itemsize
    cdef char* images_data = address(images)
    cdef char* points_data = address(points)
    cdef char* out_data = address(out)
    with nogil:
        _sample(how, item_size, images_data, points_data, out_data, NULL)
    return out


cdef class GridSampler(PlannedOperator):
    cdef readonly PointSampling parameters
    cdef Tensor* x
    cdef Tensor* grid
    cdef Tensor* y

    data_slots = ("X", "Grid")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.parameters.normalized = True
        self.parameters.align_corners = self.attr("align_corners", True)
        self.parameters.nearest = self.choice("mode", "bilinear", ("bilinear", "nearest")) == "nearest"
        self.parameters.outside = PADDING_MODES[self.choice("padding_mode", "zeros", tuple(PADDING_MODES))]

    cdef int connect(self) except -1:
        self.x, self.grid, self.y = self.argument("X"), self.argument("Grid"), self.result("Output")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        if self.grid.shape.rank != self.x.shape.rank:
            fail("Grid has rank {}, but X has rank {}", self.grid.shape.rank, self.x.shape.rank)
        _describe(&self.parameters, self.x.shape, self.grid.shape, &shape)
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        return 0 if self.x.dtype in (kFloat32, kFloat64) and self.grid.dtype == self.x.dtype else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        cdef Threads* threads = self.context.threads
        _sample(self.parameters, self.x.item_size, self.x.data, self.grid.data, self.y.data, threads)
        return 0


register("grid_sampler")(GridSampler)
