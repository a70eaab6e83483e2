# cython: cdivision=True
"""Pooling with the gates that may follow it, interpolation, blends, and sampling at points and in regions."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from paddle_lite_py._native import blend, grid_sampler, interpolation, pool, roi
from paddle_lite_py._native.lowering import LOWERINGS

from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.gpu cimport Kernel, Place
from paddle_lite_py._native.kernels cimport Axis, Index
from paddle_lite_py._native.lower_convolution cimport Conv2d, Filter, Image, ImageLowering, extent_of, quads_in
from paddle_lite_py._native.lower_reductions cimport parts_for, reduce_in_parts, reduce_lines
from paddle_lite_py._native.lowering cimport NO_KERNEL, TABLE_LAUNCHES, Lowering, ceil_div, is_passed_on, window_of
from paddle_lite_py._native.parameters cimport BlendParameters, PoolParameters, ResizeParameters, RoiParameters
from paddle_lite_py._native.point_sampling cimport PointSampling
from paddle_lite_py._native.values cimport Dims, Tensor, kFloat32

cdef enum:
    # One work-group does an image's gates. With more values than this to read, it would take longer than a launch.
    MOST_VALUES_OF_A_LAYER = 1 << 13
    MOST_VALUES_TO_AVERAGE = 1 << 13


cdef class Pool2d(ImageLowering):
    """A global mean takes in the two layers of squeeze-and-excitation, if they follow."""

    cdef PoolParameters* given
    cdef Kernel* kernel
    cdef Kernel* reduce
    cdef Kernel* excitation
    cdef Conv2d squeeze, excite
    cdef Filter squeeze_filter, excite_filter

    cdef int connect(self) except -1:
        self.given = <PoolParameters*>self.operator.parameters_address()
        # A window may turn out to cover the image.
        self.reduce = self.context.kernel("reduce")
        if not self.given.is_always_global:
            self.kernel = self.context.kernel("pool")
        return ImageLowering.connect(self)

    cdef int link(self, list followers) except -1:
        if not self.given.average or self.layout_launches():
            return 0
        cdef Tensor* source = self.y
        cdef Conv2d layer
        for follower in followers[:2]:
            if not isinstance(follower, Conv2d):
                return 0
            layer = follower
            if layer.x is not source or layer.residual is not NULL or not layer.is_pointwise():
                return 0
            outputs, inputs = layer.filter_shape[:2]
            if outputs * inputs > MOST_VALUES_OF_A_LAYER or max(outputs, inputs) > gpu.MOST_GATED_CHANNELS:
                return 0
            source = layer.y
        self.squeeze, self.excite = followers[:2]
        self.excitation = self.context.kernel("excitation")
        return 0

    cdef int load_weights(self) except -1:
        if self.squeeze is not None:
            self.squeeze_filter = self.squeeze.filter_from(self.context.weights.plain_layer(self.squeeze.operator))
            self.excite_filter = self.excite.filter_from(self.context.weights.plain_layer(self.excite.operator))
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 if self.given.is_global else 1 + self.layout_launches()

    cdef int fuse(self) except -1 nogil:
        if self.squeeze is None or self.excitation.handle is NULL or not self.given.is_global:
            return 0
        if not is_passed_on(self.y) or not is_passed_on(self.squeeze.y) or self.excite.y.shape.product(1, 3) != 1:
            return 0
        cdef Index widest = max(self.x.shape[3], self.squeeze_filter.n, self.excite_filter.n)
        return 2 if self.x.shape[3] % 4 == 0 and ceil_div(widest, 4) <= self.excitation.group else 0

    cdef int launch_excitation(self, Axis axis, Place x) except -1 nogil:
        cdef Place means, y = self.place(self.excite.y)
        cdef Index parts = 1
        if axis.length * axis.inner > MOST_VALUES_TO_AVERAGE or x.view(axis.inner).alignment < 4:
            parts = min(parts_for(self, self.reduce, axis), MOST_VALUES_TO_AVERAGE // axis.inner)
            self.temporary(axis.outer * parts, axis.inner, &means)
            reduce_in_parts(self, self.reduce, gpu.MEAN, axis, parts, x, means)
            x, axis.length = means, parts
        cdef Filter squeeze = self.squeeze_filter, excite = self.excite_filter
        cdef gpu.Excitation a = gpu.Excitation(
            x.view(axis.inner), y.view(excite.n), axis.length, axis.inner,
            gpu.Layer(squeeze.n, squeeze.padded_n, self.squeeze.given.finish.activation),
            gpu.Layer(excite.n, excite.padded_n, self.excite.given.finish.activation),
        )
        return self.driver.queue.launch(
            self.excitation, axis.outer, 1, self.excitation.group, a, x.memory, squeeze.memory, excite.memory, y.memory
        )

    cdef int launch_global(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        cdef Place x = self.place(self.x)
        cdef Axis axis = Axis(shape[0], shape[1] * shape[2], shape[3], x.pitch)
        if not self.formats.input_channels_last:
            axis, x.pitch = Axis(shape[0] * shape[1], shape[2] * shape[3], 1, 1), 1
        if self.covered:
            return self.launch_excitation(axis, x)
        cdef int kind = gpu.MEAN if self.given.average else gpu.MAX
        return reduce_lines(self, self.reduce, kind, axis, x, self.place(self.y).with_pitch(axis.inner))

    cdef int launch(self) except -1 nogil:
        cdef PoolParameters* given = self.given
        cdef Image x, y
        if given.is_global:
            return self.launch_global()
        self.input_image(&x)
        self.begin_result(&y)
        cdef gpu.Pool2d a = gpu.Pool2d(
            x.place.view(x.channels), y.place.view(y.channels), extent_of(y), x.height, x.width,
            given.average, given.exclusive, given.adaptive, window_of(given.rows), window_of(given.columns),
        )
        self.driver.queue.launch_flat(self.kernel, quads_in(y), a, x.place.memory, y.place.memory)
        return self.end_result(y)


cdef class Interpolation(ImageLowering):
    cdef Kernel* kernel
    # The positions of both axes, and then the bits of their weights.
    cdef vector[int32_t] table

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("resize")
        self.host_seconds_per_item = 0.3e-9
        return ImageLowering.connect(self)

    cdef int count_launches(self) except -1 nogil:
        return 1 + TABLE_LAUNCHES + self.layout_launches()

    cdef int append_to_table(self, const void* items, size_t count) except -1 nogil:
        self.table.resize(self.table.size() + count)
        memcpy(self.table.data() + self.table.size() - count, items, count * sizeof(int32_t))
        return 0

    cdef int launch(self) except -1 nogil:
        cdef ResizeParameters* given = <ResizeParameters*>self.operator.parameters_address()
        cdef Image x, y
        cdef Place table
        self.table.clear()
        for axis in range(2):
            self.append_to_table(given.axes[axis].positions.data(), given.axes[axis].positions.size())
        for axis in range(2):
            self.append_to_table(given.axes[axis].weights.data(), given.axes[axis].weights.size())
        self.driver.table(self.table.data(), self.table.size() * sizeof(int32_t), table)
        self.input_image(&x)
        self.begin_result(&y)
        cdef gpu.Resize a = gpu.Resize(
            x.place.view(x.channels), y.place.view(y.channels), extent_of(y), x.height, x.width, given.taps
        )
        self.driver.queue.launch_flat(self.kernel, quads_in(y), a, x.place.memory, table.memory, y.place.memory)
        return self.end_result(y)


cdef class Blend(ImageLowering):
    cdef Kernel* kernel
    cdef Tensor* gate
    cdef Tensor* addend

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("blend")
        self.gate, self.addend = self.operator.optional_argument("Gate"), self.operator.optional_argument("Addend")
        return ImageLowering.connect(self)

    cdef int launch(self) except -1 nogil:
        cdef BlendParameters* given = <BlendParameters*>self.operator.parameters_address()
        cdef Image y = self.image_of(self.y, True)
        cdef Place x = self.place(self.x), gate = self.place(self.gate), addend = self.place(self.addend)
        cdef gpu.Blend a = gpu.Blend(
            x.view(y.channels), gate.view(y.channels), addend.view(y.channels), y.place.view(y.channels), extent_of(y),
            given.repeat_y, given.repeat_x, given.gate_offset, given.activation,
        )
        return self.driver.queue.launch_flat(
            self.kernel, quads_in(y), a, x.memory, gate.memory, addend.memory, y.place.memory
        )


cdef gpu.Extent _planar_extent(Tensor* x) noexcept nogil:
    return gpu.Extent(x.shape[0], x.shape[2], x.shape[3], x.shape[1])


cdef class GridSampler(Lowering):
    cdef Kernel* kernel

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("grid_sample")
        self.host_seconds_per_item = 2e-9
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 if self.on_device[0].shape.rank == 4 else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef PointSampling* given = <PointSampling*>self.operator.parameters_address()
        cdef Tensor* result = self.operator.node.results[0]
        cdef Place x = self.place(self.on_device[0]), grid = self.place(self.on_device[1]), y = self.place(result)
        cdef gpu.GridSample a = gpu.GridSample(
            x.view(1), grid.view(1), y.view(1), _planar_extent(self.on_device[0]),
            given.count, given.align_corners, given.nearest, given.outside,
        )
        return self.driver.queue.launch_flat(self.kernel, result.size, a, x.memory, grid.memory, y.memory)


cdef class RoiAlign(Lowering):
    cdef Kernel* kernel
    cdef vector[gpu.Region] regions

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("roi_align")
        self.host_seconds_per_item = 2e-9
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 + TABLE_LAUNCHES if self.on_host[0].dtype == kFloat32 else NO_KERNEL

    cdef int find_regions(self, RoiParameters* given) except -1 nogil:
        cdef float shift = 0.5 if given.aligned else 0
        cdef const float* corners
        cdef gpu.Region region
        cdef Index image, position
        self.regions.clear()
        for image in range(<int>given.offsets.size() - 1):
            for position in range(given.offsets[image], given.offsets[image + 1]):
                corners = self.on_host[0].floats() + 4 * position
                region.image = image
                region.left, region.top = corners[0] * given.scale - shift, corners[1] * given.scale - shift
                region.width = corners[2] * given.scale - shift - region.left
                region.height = corners[3] * given.scale - shift - region.top
                if not given.aligned:
                    region.width, region.height = max(region.width, 1), max(region.height, 1)
                self.regions.push_back(region)
        return 0

    cdef int launch(self) except -1 nogil:
        cdef RoiParameters* given = <RoiParameters*>self.operator.parameters_address()
        cdef Tensor* result = self.operator.node.results[0]
        cdef Place regions, x = self.place(self.on_device[0]), y = self.place(result)
        self.find_regions(given)
        self.driver.table(self.regions.data(), self.regions.size() * sizeof(gpu.Region), regions)
        cdef gpu.RoiAlign a = gpu.RoiAlign(
            x.view(1), y.view(1), _planar_extent(self.on_device[0]),
            result.size, result.shape[2], result.shape[3], given.samples,
        )
        return self.driver.queue.launch_flat(self.kernel, result.size, a, x.memory, regions.memory, y.memory)


LOWERINGS.update({
    blend.Blend: Blend,
    grid_sampler.GridSampler: GridSampler,
    interpolation.Interpolation: Interpolation,
    pool.Pool2d: Pool2d,
    roi.RoiAlign: RoiAlign,
})
