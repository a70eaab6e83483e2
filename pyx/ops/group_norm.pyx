# cython: cdivision=True
"""Normalisation of each image by the statistics of groups of its channels."""

from libc.math cimport sqrt

from paddle_lite_py._native.image import is_channels_last
from paddle_lite_py._native.operator import register

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport GroupNormParameters
from paddle_lite_py._native.planned cimport PlannedOperator, float_address
from paddle_lite_py._native.values cimport Dims, Tensor, dims_of, fail, known, times


cdef class GroupNorm(PlannedOperator):
    """instance_norm has a group for each channel, and saves the inverse deviation in place of the variance."""

    cdef readonly GroupNormParameters parameters
    cdef Index images, channels, block_channels
    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* mean
    cdef Tensor* variance
    cdef object scale_array, bias_array
    cdef const float* scale
    cdef const float* bias

    weight_slots = ("Scale", "Bias")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        cdef GroupNormParameters* given = &self.parameters
        given.per_channel = self.type == "instance_norm"
        given.channels_last = is_channels_last(self, "data_layout")
        given.epsilon = self.attr("epsilon", 1e-5)
        given.groups = 0 if given.per_channel else self.attr("groups")

    cdef int connect(self) except -1:
        prefix = "Saved" if self.parameters.per_channel else ""
        self.x, self.y = self.argument("X"), self.result("Y")
        self.mean, self.variance = self.optional_result(prefix + "Mean"), self.optional_result(prefix + "Variance")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef GroupNormParameters* given = &self.parameters
        cdef Dims saved, shape = self.x.shape
        if shape.rank < 2:
            fail("input X has shape {}; expected rank 2 or more", shape)
        self.images, self.channels = shape[0], shape[-1 if given.channels_last else 1]
        given.pixels = shape.product(1, -1) if given.channels_last else shape.product(2)
        if given.per_channel:
            given.groups = self.channels
        if known(self.channels) and (not 0 < given.groups <= self.channels or self.channels % given.groups):
            fail("{} channels do not divide into {} groups", self.channels, given.groups)
        if not given.pixels:
            fail("input X has shape {}, which has no pixels", shape)
        saved = dims_of(times(self.images, given.groups)) if given.per_channel else dims_of(self.images, given.groups)
        self.declare(self.mean, saved, self.x.dtype)
        self.declare(self.variance, saved, self.x.dtype)
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef GroupNormParameters* given = &self.parameters
        if not self.takes_floats():
            return self.use_numpy()
        given.group_size = self.channels // given.groups
        # The work takes several passes, so planar channels go in blocks that stay in L2 from one to the next.
        cdef Index cached_floats = self.context.l2_bytes // 16 * self.context.thread_count
        cdef Index block_groups = min(max(cached_floats // (given.group_size * given.pixels), 1), given.groups)
        self.block_channels = self.channels if given.channels_last else block_groups * given.group_size
        cdef Index spare_floats = self.kernels.reduce_scratch(self.pixel_axis(self.block_channels))
        self.node.scratch_floats = 2 * self.block_channels + spare_floats
        return 0

    cdef int place(self) except -1 nogil:
        return self.need_weights(self.channels)

    cdef int load_weights(self) except -1:
        self.scale_array = self.padded_vector("Scale", self.channels)
        self.bias_array = self.padded_vector("Bias", self.channels)
        self.scale, self.bias = float_address(self.scale_array), float_address(self.bias_array)
        return 0

    cdef k.Axis pixel_axis(self, Index channels) noexcept nogil:
        cdef GroupNormParameters* given = &self.parameters
        cdef k.Axis axis
        axis.outer, axis.length = 1 if given.channels_last else channels, given.pixels
        axis.inner = axis.pitch = channels if given.channels_last else 1
        return axis

    cdef void group_means(self, const float* x, Index channels, float* means) noexcept nogil:
        """For each channel, the mean of its group."""
        cdef GroupNormParameters* given = &self.parameters
        cdef Index group, channel
        cdef double total
        cdef float* spare = self.node.scratch + 2 * self.block_channels
        self.kernels.reduce(k.kMean, self.pixel_axis(channels), x, means, spare, self.context.threads[0])
        for group in range(channels // given.group_size):
            total = 0
            for channel in range(given.group_size):
                total += means[channel]
            for channel in range(given.group_size):
                means[channel] = total / given.group_size
            means += given.group_size

    cdef void by_channel(
        self, int operation, int then, const float* x, const float* values, Index channels, float* y
    ) noexcept nogil:
        cdef GroupNormParameters* given = &self.parameters
        cdef k.Loop loop
        cdef k.Activation activation = k.Activation(then, 0, 0, 0, 0, 1, 0, k.Levels(0, 0, 0, 0))
        cdef int axis = given.channels_last
        loop.rank = 2
        loop.dims[axis], loop.dims[1 - axis] = channels, given.pixels
        loop.strides[0][0] = loop.strides[1][0] = loop.dims[1]
        loop.strides[0][1] = loop.strides[1][1] = 1
        loop.strides[2][axis], loop.strides[2][1 - axis] = 1, 0
        self.kernels.binary(operation, loop, x, values, y, activation, self.context.threads[0])

    cdef void normalize(self, Index image, Index first, Index channels) noexcept nogil:
        cdef GroupNormParameters* given = &self.parameters
        cdef Index start = image * self.channels + first, channel, group
        cdef const float* x = self.x.floats() + start * given.pixels
        cdef float* y = self.y.floats() + start * given.pixels
        # These hold means and variances, and then what to add and to multiply by.
        cdef float* shifts = self.node.scratch
        cdef float* factors = self.node.scratch + self.block_channels
        cdef float inverse
        self.group_means(x, channels, shifts)
        self.by_channel(k.kSubtract, k.kSquare, x, shifts, channels, y)
        self.group_means(y, channels, factors)
        for channel in range(channels):
            inverse, group = 1 / sqrt(factors[channel] + given.epsilon), (start + channel) // given.group_size
            if self.mean is not NULL:
                self.mean.floats()[group] = shifts[channel]
            if self.variance is not NULL:
                self.variance.floats()[group] = inverse if given.per_channel else factors[channel]
            factors[channel] = inverse * self.scale[first + channel] if self.scale else inverse
            shifts[channel] = (self.bias[first + channel] if self.bias else 0) - shifts[channel] * factors[channel]
        self.by_channel(k.kMultiply, k.kIdentity, x, factors, channels, y)
        self.by_channel(k.kAdd, k.kIdentity, y, shifts, channels, y)

    cdef int execute(self) except -1 nogil:
        cdef Index image, first
        for image in range(self.images):
            first = 0
            while first < self.channels:
                self.normalize(image, first, min(self.block_channels, self.channels - first))
                first += self.block_channels
        return 0


register("group_norm", "instance_norm")(GroupNorm)
