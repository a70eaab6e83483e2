"""The gates of squeeze-excite blocks, and the sums and joins of feature pyramids, as the optimizer fuses them."""

from cpython.ref cimport PyObject
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.limits import within_limits

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport activate_array, fused_activation
from paddle_lite_py._native.image cimport ImageOperator, bind_image, describe_image
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport Value, optional_floats


cdef _enlarged(image, down, across):
    images, height, width, channels = image.shape
    within_limits((images, height * down, width * across, channels), image.dtype)
    return image.repeat(down, 1).repeat(across, 2)


cdef class Blend(ImageOperator):
    """X * (Gate + gate_offset) + Addend, then an epilogue, on channels-last images. Gate and Addend are optional.

    Each pixel of Addend is first repeated `repeat` times down and across.
    """

    cdef k.Blend blend
    cdef Value gate, addend

    data_slots = ("X", "Gate", "Addend")

    def __cinit__(self):
        self.stage = &self.blend

    def prepare(self):
        self.channels_last = self.result_channels_last = True
        self.blend.gate_offset = self.attr("gate_offset", 0.0)
        self.blend.repeat_y, self.blend.repeat_x = self.pair("repeat", [1, 1], 1)
        self.blend.activation = fused_activation(self.attrs)

    cdef int plan(self) except -1:
        cdef k.Blend* blend = &self.blend
        cdef k.Image* image = &blend.input
        self.take_input("X")
        self.gate = self.floats("Gate") if self.has_input("Gate") else None
        if self.gate is not None and self.gate.shape != (blend.images, 1, 1, image.channels):
            self.decline()
        describe_image(&blend.addend, image.height // blend.repeat_y, image.width // blend.repeat_x, image.channels)
        self.addend = self.floats("Addend") if self.has_input("Addend") else None
        if self.addend is not None:
            images, height, width, channels = self.addend.shape
            if (images, height * blend.repeat_y, width * blend.repeat_x, channels) != self.x.shape:
                self.decline()
            self.accept_pitch(self.addend)
        self.overwritable = self.addend if blend.repeat_y == blend.repeat_x == 1 else None
        self.declare_result("Out", image.channels, image.height, image.width)
        blend.kernel, blend.work_per_pixel = self.kernels.blend_rows, 8 * image.channels
        return self.finish_plan()

    def geometry(self):
        return self.blend.gate_offset, self.blend.repeat_y, self.blend.repeat_x, self.blend.activation

    cdef void bind(self) noexcept nogil:
        ImageOperator.bind(self)
        self.blend.gate = optional_floats(self.gate)
        if self.addend is not None:
            bind_image(&self.blend.addend, self.addend)

    def compute_general(self):
        y = self.input("X")
        if self.has_input("Gate"):
            y = y * (self.input("Gate") + self.blend.gate_offset)
        if self.has_input("Addend"):
            y = y + _enlarged(self.input("Addend"), self.blend.repeat_y, self.blend.repeat_x)
        self.set_output("Out", activate_array(self.blend.activation, y))


cdef class JoinEnlarged(ImageOperator):
    """Concatenates the channels of channels-last images, each first enlarged by its pair in `repeats`.

    X is the one at `position`, which is not enlarged, and Others are the rest in order.
    """

    cdef k.Join join
    cdef vector[k.Enlarged] parts
    cdef vector[PyObject*] values
    cdef list repeats

    data_slots = ("X", "Others")

    def __cinit__(self):
        self.stage = &self.join

    def prepare(self):
        self.channels_last = self.result_channels_last = True
        self.join.position, self.join.count = self.attr("position"), len(self.inputs["Others"]) + 1
        repeats = self.ints("repeats")
        self.repeats = list(zip(repeats[::2], repeats[1::2]))
        if len(repeats) != 2 * self.join.count or min(repeats) < 1 or not 0 <= self.join.position < self.join.count:
            raise Error(f"attribute repeats is {repeats}, for {self.join.count} inputs")

    cdef int plan(self) except -1:
        cdef k.Enlarged part
        cdef Value value
        cdef Index total = 0
        self.take_input("X")
        values = list(self.arguments("Others"))
        values.insert(self.join.position, self.x)
        self.parts.clear()
        self.values.clear()
        for value, (part.repeat_y, part.repeat_x) in zip(values, self.repeats):
            images, height, width, channels = value.shape
            if (
                value.dtype != np.float32
                or (images, height * <object>part.repeat_y, width * <object>part.repeat_x) != self.x.shape[:3]
            ):
                self.decline()
            describe_image(&part.image, height, width, channels)
            if <Index>self.parts.size() != self.join.position:
                self.accept_pitch(value)
            self.parts.push_back(part)
            self.values.push_back(<PyObject*>value)
            total += channels
        self.declare_result("Out", total, self.join.input.height, self.join.input.width)
        self.join.kernel, self.join.parts, self.join.work_per_pixel = (
            self.kernels.join_rows,
            self.parts.data(),
            8 * total,
        )
        return self.finish_plan()

    cdef void bind(self) noexcept nogil:
        cdef size_t index
        ImageOperator.bind(self)
        for index in range(self.parts.size()):
            bind_image(&self.parts[index].image, <Value>self.values[index])

    def compute_general(self):
        arrays = self.input_list("Others")
        arrays.insert(self.join.position, self.input("X"))
        self.set_output("Out", np.concatenate([_enlarged(a, y, x) for a, (y, x) in zip(arrays, self.repeats)], 3))


register("blend")(Blend)
register("join_enlarged")(JoinEnlarged)
