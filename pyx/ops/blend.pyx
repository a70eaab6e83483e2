"""The gates of squeeze-excite blocks, and the sums and joins of feature pyramids, as the optimizer fuses them."""

from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.limits import within_limits

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport Finish, finish_array, fused_activation
from paddle_lite_py._native.image cimport ImageOperator, bind_image, describe_image
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport BlendParameters, JoinParameters
from paddle_lite_py._native.storage cimport offer_result
from paddle_lite_py._native.values cimport (
    Dims, Tensor, TensorPointer, broadcast, dims_of, fail, optional_floats, plus, times,
)


cdef int _enlarged_shape(Tensor* image, Index down, Index across, Dims& shape) except -1 nogil:
    if image.shape.rank != 4:
        fail("an input has shape {}; expected rank 4", image.shape)
    (&shape)[0] = dims_of(image.shape[0], times(image.shape[1], down), times(image.shape[2], across), image.shape[3])
    return 0


cdef _enlarged(image, down, across):
    images, height, width, channels = image.shape
    within_limits((images, height * down, width * across, channels), image.dtype)
    return image.repeat(down, 1).repeat(across, 2)


cdef class Blend(ImageOperator):
    """X * (Gate + gate_offset) + Addend, then an epilogue, on channels-last images. Gate and Addend are optional.

    Each pixel of Addend is first repeated `repeat` times down and across.
    """

    cdef readonly BlendParameters parameters
    cdef k.Blend blend
    cdef Tensor* gate
    cdef Tensor* addend
    cdef bint has_post_affine
    cdef object post_affine

    data_slots = ("X", "Gate", "Addend")
    weight_slots = ("PostScale", "PostShift")
    _infers_from_any = False

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def __cinit__(self):
        self.stage = &self.blend

    def prepare(self):
        self.formats.input_channels_last = self.formats.result_channels_last = True
        repeat_y, repeat_x = self.pair("repeat", [1, 1], 1)
        gate_offset = self.attr("gate_offset", 0.0)
        self.parameters = BlendParameters(gate_offset, repeat_y, repeat_x, fused_activation(self.attrs))

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        self.gate, self.addend = self.optional_argument("Gate"), self.optional_argument("Addend")
        self.has_post_affine = bool(self.names_in(self.weight_slots))
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape, enlarged
        if self.gate is not NULL:
            broadcast(shape, self.gate.shape, shape)
        if self.addend is not NULL:
            _enlarged_shape(self.addend, self.parameters.repeat_y, self.parameters.repeat_x, enlarged)
            broadcast(shape, enlarged, shape)
        return self.declare(self.y, shape, self.x.dtype)

    cdef bint has_kernel(self) except -1 nogil:
        """The kernel broadcasts only the gate's pixels."""
        cdef Dims shape = self.x.shape, enlarged
        if self.gate is not NULL and self.gate.shape != dims_of(shape[0], 1, 1, shape[3]):
            return False
        if self.addend is not NULL:
            _enlarged_shape(self.addend, self.parameters.repeat_y, self.parameters.repeat_x, enlarged)
            if enlarged != shape:
                return False
        return self.takes_floats()

    cdef int plan(self) except -1 nogil:
        cdef k.Blend* blend = &self.blend
        cdef k.Image* image = &blend.input
        self.measure_input()
        if not self.has_kernel():
            return self.use_numpy()
        self.result_size = self.input_size
        self.begin_plan()
        blend.gate_offset, blend.activation = self.parameters.gate_offset, self.parameters.activation
        blend.repeat_y, blend.repeat_x = self.parameters.repeat_y, self.parameters.repeat_x
        describe_image(&blend.addend, image.height // blend.repeat_y, image.width // blend.repeat_x, image.channels)
        if self.addend is not NULL:
            self.addend.accept_pitch()
            self.addend.accept_offer()
        self.x.accept_offer()
        offer_result(self.y, blend.activation.levels, self.x.offered == k.kBf16s)
        blend.scratch = k.blend_scratch(image.channels)
        self.node.overwritable = self.addend if blend.repeat_y == blend.repeat_x == 1 else NULL
        blend.kernel, blend.work_per_pixel = self.kernels.blend_rows, 8 * image.channels
        return self.finish_plan()

    cdef int place(self) except -1 nogil:
        return self.need_weights(self.blend.out.channels) if self.has_post_affine else 0

    cdef int load_weights(self) except -1:
        cdef k.Blend* blend = &self.blend
        self.post_affine = self.load_post_affine(&blend.post_scale, &blend.post_shift, blend.out.channels)
        return 0

    cdef void bind(self) noexcept nogil:
        ImageOperator.bind(self)
        self.blend.gate = optional_floats(self.gate)
        if self.addend is not NULL:
            bind_image(&self.blend.addend, self.addend)

    def compute_general(self):
        y = self.input("X")
        if self.has_input("Gate"):
            y = y * (self.input("Gate") + self.parameters.gate_offset)
        if self.has_input("Addend"):
            y = y + _enlarged(self.input("Addend"), self.parameters.repeat_y, self.parameters.repeat_x)
        self.set_output("Out", finish_array(Finish(self.parameters.activation, False), y, None, self))


cdef struct Repeats:
    Index down, across


cdef class JoinEnlarged(ImageOperator):
    """Concatenates the channels of channels-last images, each first enlarged by its pair in `repeats`.

    X is the one at `position`, which is not enlarged, and Others are the rest in order.
    """

    # The pair of each input, in the order of their channels.
    cdef vector[Repeats] repeats
    cdef readonly JoinParameters parameters
    cdef k.Join join
    cdef vector[k.Enlarged] parts
    cdef vector[TensorPointer] images

    data_slots = ("X", "Others")
    _infers_from_any = False

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def __cinit__(self):
        self.stage = &self.join

    def prepare(self):
        self.formats.input_channels_last = self.formats.result_channels_last = True
        self.parameters.position, count = self.attr("position"), len(self.inputs["Others"]) + 1
        repeats = self.ints("repeats")
        if len(repeats) != 2 * count or min(repeats) < 1 or not 0 <= self.parameters.position < count:
            raise Error(f"attribute repeats is {repeats}, for {count} inputs")
        for down, across in zip(repeats[::2], repeats[1::2]):
            self.repeats.push_back(Repeats(down, across))

    cdef int connect(self) except -1:
        self.x, self.y, self.images = self.argument("X"), self.result("Out"), self.arguments("Others")
        self.images.insert(self.images.begin() + self.parameters.position, self.x)
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Index channels = 0
        cdef size_t index
        cdef Dims shape
        self.measure_input()
        for index in range(self.images.size()):
            _enlarged_shape(self.images[index], self.repeats[index].down, self.repeats[index].across, shape)
            if shape.part(0, 3).differs_from(self.x.shape.part(0, 3)):
                fail("shapes {} and {} differ outside axis 3", self.x.shape, shape)
            channels = plus(channels, shape[3])
        return self.declare_image(channels, self.input_size.height, self.input_size.width)

    cdef int plan(self) except -1 nogil:
        cdef k.Join* join = &self.join
        cdef Tensor* image
        cdef Index index
        cdef bint are_alike = True
        if not self.takes_floats():
            return self.use_numpy()
        self.begin_plan()
        join.position, join.count = self.parameters.position, self.images.size()
        self.parts.resize(join.count)
        for index in range(join.count):
            image = self.images[index]
            describe_image(&self.parts[index].image, image.shape[1], image.shape[2], image.shape[3])
            self.parts[index].repeat_y = self.repeats[index].down
            self.parts[index].repeat_x = self.repeats[index].across
            if index != self.parameters.position:
                image.accept_pitch()
            image.accept_offer()
            are_alike = are_alike and image.offered == self.x.offered and image.step == self.x.step
        if are_alike:
            self.y.offer(self.x.offered, self.x.step)
        join.kernel, join.parts, join.work_per_pixel = self.kernels.join_rows, self.parts.data(), 8 * join.out.channels
        return self.finish_plan()

    cdef void bind(self) noexcept nogil:
        cdef size_t index
        ImageOperator.bind(self)
        for index in range(self.parts.size()):
            bind_image(&self.parts[index].image, self.images[index])

    def compute_general(self):
        arrays = self.input_list("Others")
        arrays.insert(self.parameters.position, self.input("X"))
        parts = [_enlarged(array, self.repeats[at].down, self.repeats[at].across) for at, array in enumerate(arrays)]
        self.set_output("Out", np.concatenate(parts, 3))


register("blend")(Blend)
register("join_enlarged")(JoinEnlarged)
