"""Pooling, interpolation, and the blends and joins that follow them in squeeze-excite blocks and feature pyramids."""

from cpython.ref cimport PyObject
from libc.math cimport floorf
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.windows import PADDING_ALGORITHMS, resolve_padding

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport activate_array, fused_activation
from paddle_lite_py._native.image cimport ImageOperator, bind_image, describe_image
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport Value, floats_of, optional_floats


cdef class Pool2d(ImageOperator):
    cdef k.Pool pool
    cdef k.Axis whole_image
    cdef bint is_global, declared_global
    cdef tuple kernel_size

    def __cinit__(self):
        self.stage = &self.pool

    def prepare(self):
        self.read_formats("data_format")
        self.choice("padding_algorithm", "EXPLICIT", PADDING_ALGORITHMS)
        self.pool.average = self.choice("pooling_type", "max", ("max", "avg")) == "avg"
        self.pool.adaptive = self.attr("adaptive", False)
        self.pool.exclusive = self.attr("exclusive", True) or self.pool.adaptive
        self.declared_global = self.attr("global_pooling", False)
        if "ksize" in self.attrs and not self.declared_global:
            self.kernel_size = self.pair("ksize", [], 1)

    cdef int plan(self) except -1:
        cdef k.Pool* pool = &self.pool
        self.take_input("X")
        sizes = (pool.input.height, pool.input.width)
        if self.declared_global:
            height, width = 1, 1
        elif pool.adaptive:
            height, width = self.kernel_size or self.pair("ksize", [], 1)
            pool.upscale = 0
        else:
            height, width = self.plan_windows(sizes)
        self.is_global = height == width == 1 and (
            self.declared_global or pool.adaptive or (
                (pool.y.kernel, pool.x.kernel) == sizes and pool.y.pad == pool.x.pad == 0
            )
        )
        self.declare_result("Out", pool.input.channels, height, width, not self.is_global)
        if self.is_global:
            return self.plan_global()
        pool.kernel, pool.scratch = self.kernels.pool_rows, pool.input.row
        pool.work_per_pixel = 8 * pool.input.channels * (1 + self.x.size // max(self.y.size, 1))
        return self.finish_plan()

    def geometry(self):
        cdef k.Pool* pool = &self.pool
        return pool.y, pool.x, self.is_global, pool.average, pool.exclusive, pool.adaptive

    cdef tuple plan_windows(self, tuple sizes):
        kernel, strides = self.kernel_size or self.pair("ksize", [], 1), self.pair("strides", [1, 1], 1)
        paddings = self.ints("paddings", default=[0, 0])
        if not all([0 <= pad <= 1 << 20 for pad in paddings]):
            raise Error(f"attribute paddings is {paddings}")
        pads = resolve_padding(paddings, self.attr("padding_algorithm", "EXPLICIT"), sizes, kernel, strides)
        self.pool.y.kernel, self.pool.x.kernel = kernel
        self.pool.y.stride, self.pool.x.stride = strides
        self.pool.y.pad, self.pool.x.pad = pads[0][0], pads[1][0]
        ceil = bool(self.attr("ceil_mode", False))
        # Paddle divides towards zero, so a window somewhat larger than the image still gives one output.
        return tuple(
            [int((n + sum(p) - w + (s - 1) * ceil) / s) + 1 for n, p, w, s in zip(sizes, pads, kernel, strides)]
        )

    cdef int plan_global(self) except -1:
        cdef k.Axis* axis = &self.whole_image
        cdef k.Image* image = &self.pool.input
        axis.length, axis.inner = image.height * image.width, image.channels if self.channels_last else 1
        axis.outer = self.pool.images * (1 if self.channels_last else image.channels)
        if self.channels_last:
            self.accept_pitch(self.x)
        self.chainable = False
        self.reserve(self.kernels.reduce_scratch(axis[0]))
        return 0

    cdef int execute(self) except -1 nogil:
        if not self.is_global:
            return ImageOperator.execute(self)
        self.whole_image.pitch = self.x.memory.pitch if self.channels_last else 1
        self.kernels.reduce(
            k.kMean if self.pool.average else k.kMax, self.whole_image, floats_of(self.x), floats_of(self.y),
            self.scratch, self.context.threads[0],
        )
        return 0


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
            y = y + self.input("Addend").repeat(self.blend.repeat_y, 1).repeat(self.blend.repeat_x, 2)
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
        self.set_output(
            "Out", np.concatenate([a.repeat(y, 1).repeat(x, 2) for a, (y, x) in zip(arrays, self.repeats)], 3)
        )


register("pool2d")(Pool2d)
register(
    *[
        f"{method}_interp{version}"
        for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
        for version in ("", "_v2")
    ]
)(Interpolation)
register("blend")(Blend)
register("join_enlarged")(JoinEnlarged)
