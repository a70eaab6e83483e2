"""2-d convolution and transposed convolution.

Beyond Paddle's, they take WeightScale (a factor for each output channel, applied while packing), an epilogue, and an
`output_format`. Convolution also takes InputGate, a factor for each image and input channel, and `input_step`, which
promises that the filter, and the input divided by that step, are whole numbers that fit int8.
"""

from libcpp.vector cimport vector

import math

import numpy as np

from paddle_lite_py._native.context import DOTS_NAMES
from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.windows import PADDING_ALGORITHMS, resolve_padding

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport finish_array, read_epilogue, without_epilogue
from paddle_lite_py._native.image cimport ImageOperator, bind_image, describe_image, identity_window
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport Value, aligned_floats, float_address, floats_of

cdef tuple METHOD_NAMES = ("gemm", "planar", "winograd", "depthwise", "rows")


cdef class Convolution(ImageOperator):
    cdef tuple strides, dilations, filter_shape
    cdef list paddings
    cdef str padding_algorithm
    cdef Index groups
    cdef k.Epilogue epilogue
    cdef object bias

    data_slots = ("Input", "ResidualData", "InputGate")
    lod_from = "Input"

    def prepare(self):
        self.read_formats("data_format")
        self.padding_algorithm = self.choice("padding_algorithm", "EXPLICIT", PADDING_ALGORITHMS)
        self.strides, self.dilations = self.pair("strides", [1, 1], 1), self.pair("dilations", [1, 1], 1)
        if self.padding_algorithm == "SAME":
            self.dilations = (1, 1)
        self.paddings = self.ints("paddings", default=[0, 0])
        if not all([0 <= pad <= 1 << 20 for pad in self.paddings]):
            raise Error(f"attribute paddings is {self.paddings}")
        self.groups = self.attr("groups", 1)
        if self.groups < 1:
            raise Error(f"attribute groups is {self.groups}")
        read_epilogue(&self.epilogue, self.attrs)

    cdef list begin_plan(self):
        """Returns the padding."""
        self.take_input("Input")
        self.filter_shape = self.input("Filter").shape
        if len(self.filter_shape) != 4 or 0 in self.filter_shape:
            raise Error(f"the filter has shape {list(self.filter_shape)}; expected rank 4")
        sizes = (self.stage.input.height, self.stage.input.width)
        return resolve_padding(self.paddings, self.padding_algorithm, sizes, self.filter_shape[2:], self.strides)

    def geometry(self):
        return self.window_pair(), self.groups, self.epilogue.activation, self.epilogue.residual_last

    cdef tuple window_pair(self):
        return self.stage.y, self.stage.x

    cdef pack(self, k.Conv* conv, oihw, scale):
        if hasattr(self.context, "outlines_only"):
            return aligned_floats(0)
        oihw = np.require(oihw, np.float32, "CA")
        packed = aligned_floats(self.kernels.packed_filter_size(conv[0]))
        self.kernels.pack_filter(conv[0], float_address(oihw), float_address(scale), <float*>float_address(packed))
        return packed


cdef class Conv2d(Convolution):
    cdef k.Conv conv
    cdef Value residual, gate
    cdef object weights
    cdef dict constant_weights

    def __cinit__(self):
        self.stage = &self.conv
        self.constant_weights = {}

    cdef int plan(self) except -1:
        cdef k.Conv* conv = &self.conv
        cdef k.Image* image = &conv.input
        cdef Index channels, depth, bottom, right
        (conv.y.pad, bottom), (conv.x.pad, right) = self.begin_plan()
        channels, depth, conv.y.kernel, conv.x.kernel = self.filter_shape
        if image.channels % self.groups or image.channels // self.groups != depth or channels % self.groups:
            raise Error(
                f"a filter of shape {list(self.filter_shape)} in {self.groups} groups "
                f"does not fit {image.channels} channels"
            )
        conv.y.stride, conv.x.stride = self.strides
        conv.y.dilation, conv.x.dilation = self.dilations
        self.declare_result(
            "Output", channels, _positions(conv.y, image.height + bottom), _positions(conv.x, image.width + right)
        )
        self.plan_extra_inputs()
        self.flops = 2.0 * self.y.size * depth * conv.y.kernel * conv.x.kernel

        conv.kernel, conv.groups, conv.epilogue = self.kernels.conv_rows, self.groups, self.epilogue
        if not self.channels_last:
            image.pixel, image.row, image.channel = 1, image.width, image.height * image.width
        step = self.attrs.get("input_step", 0)
        conv.dots, conv.input_factor = self.context.offered_dots(step), 1 / step if step else 1
        conv.saves_memory = self.context.low_memory
        self.kernels.choose_conv(conv[0])
        if conv.method != k.kPlanar:
            describe_image(image, image.height, image.width, image.channels)
        self.method = METHOD_NAMES[conv.method] + DOTS_NAMES[conv.dots]
        self.weights, self.bias = self.constant_weights.get(self.method) or self.prepare_weights()
        conv.weights, conv.epilogue.bias = float_address(self.weights), float_address(self.bias)
        return self.finish_plan(conv.method == k.kPlanar)

    cdef int plan_extra_inputs(self) except -1:
        self.residual = self.gate = self.overwritable = None
        describe_image(&self.conv.residual, self.conv.out.height, self.conv.out.width, self.conv.out.channels)
        self.conv.input_gate = NULL
        if self.has_input("ResidualData"):
            self.residual = self.floats("ResidualData")
            if self.residual.shape != self.y.shape or not self.result_channels_last:
                self.decline()
            self.accept_pitch(self.residual)
            self.overwritable = None if self.epilogue.residual_last else self.residual
        if self.has_input("InputGate"):
            self.gate = self.floats("InputGate")
            if self.gate.shape != (self.conv.images, 1, 1, self.conv.input.channels) or not self.channels_last:
                self.decline()
            # Only its presence matters until `bind`.
            self.conv.input_gate = <const float*>&self.conv
        return 0

    cdef tuple prepare_weights(self):
        channels = self.conv.out.channels
        scale = self.column_scale(channels, self.conv.dots)
        tag = ("filter", self.method, self.groups, self.conv.input_factor)
        weights = self.prepared(
            tag, ("Filter", "WeightScale"), lambda: self.pack(&self.conv, self.input("Filter"), scale)
        )
        both = weights, self.padded_vector("Bias", channels)
        if self.are_constant(("Filter", "WeightScale", "Bias")):
            self.constant_weights[self.method] = both
        return both

    cdef void bind(self) noexcept nogil:
        ImageOperator.bind(self)
        if self.residual is not None:
            bind_image(&self.conv.residual, self.residual)
        if self.gate is not None:
            self.conv.input_gate = floats_of(self.gate)

    def compute_general(self):
        if not self.has_input("ResidualData") and not self.has_input("InputGate"):
            return super().compute_general()
        # They broadcast in a way that the kernel does not.
        inputs = {slot: self.input_list(slot) for slot in self.inputs if slot not in self.data_slots}
        inputs["Input"] = [
            self.input("Input") * self.input("InputGate") if self.has_input("InputGate") else self.input("Input")
        ]
        sums = self.evaluate(inputs, without_epilogue(self.attrs), ["Output"])["Output"]
        self.set_output("Output", finish_array(self.epilogue, sums, self.optional_input("ResidualData")))


cdef Index _positions(k.Window window, Index size_with_end_padding) noexcept:
    return (size_with_end_padding + window.pad - (window.kernel - 1) * window.dilation - 1) // window.stride + 1


cdef list _phase_taps(k.Window window, Index phase):
    """The taps that reach output positions of this phase, in the order of the inputs that they read."""
    return [tap for tap in reversed(range(window.kernel)) if tap * window.dilation % window.stride == phase]


cdef int _phase_window(k.Window* result, k.Window window, Index phase, list taps) except -1:
    identity_window(result)
    if taps:
        result.kernel = len(taps)
        result.dilation = window.dilation // math.gcd(window.dilation, window.stride)
        result.pad = (taps[0] * window.dilation - phase) // window.stride
    return 0


cdef class Conv2dTranspose(Convolution):
    cdef k.TransposedConv conv
    cdef vector[k.Conv] phases
    cdef list weights

    data_slots = ("Input",)

    def __cinit__(self):
        self.stage = &self.conv

    cdef int plan(self) except -1:
        cdef k.TransposedConv* conv = &self.conv
        cdef k.Window* y = &conv.transposed_y
        cdef k.Window* x = &conv.transposed_x
        cdef Index inputs, group_channels, bottom, right
        (y.pad, bottom), (x.pad, right) = self.begin_plan()
        inputs, group_channels, y.kernel, x.kernel = self.filter_shape
        if inputs != conv.input.channels or inputs % self.groups:
            raise Error(
                f"a filter of shape {list(self.filter_shape)} in {self.groups} groups "
                f"does not fit {conv.input.channels} channels"
            )
        y.stride, x.stride = self.strides
        y.dilation, x.dilation = self.dilations
        if y.stride * x.stride > 1 << 16:
            raise Error(f"attribute strides is {list(self.strides)}; their product is limited to {1 << 16}")
        height, width = self.output_size(
            (conv.input.height - 1) * y.stride + (y.kernel - 1) * y.dilation + 1 - y.pad - bottom,
            (conv.input.width - 1) * x.stride + (x.kernel - 1) * x.dilation + 1 - x.pad - right,
        )
        conv.merged = (
            x.kernel == x.stride and x.dilation == 1 and x.pad == 0 and self.groups == 1
            and width == conv.input.width * x.stride
        )
        self.declare_result("Output", group_channels * self.groups, height, width, not conv.merged)
        self.flops = 2.0 * self.x.size * group_channels * y.kernel * x.kernel
        self.method = "phases"

        conv.kernel, conv.upscale = self.kernels.transposed_conv_rows, y.stride
        conv.y.kernel, conv.y.dilation, conv.y.pad = y.kernel, y.dilation, (y.kernel - 1) * y.dilation - y.pad
        conv.work_per_pixel = 0
        self.bias = self.padded_vector("Bias", conv.out.channels, x.stride if conv.merged else 1)
        self.weights = []
        self.phases.clear()
        for y_phase in range(y.stride):
            for x_phase in range(1 if conv.merged else x.stride):
                self.plan_phase(y_phase, x_phase)
        conv.work_per_pixel = conv.work_per_pixel // (y.stride * x.stride) + 1
        conv.phases = self.phases.data()
        return self.finish_plan()

    cdef tuple window_pair(self):
        return self.conv.transposed_y, self.conv.transposed_x

    cdef tuple output_size(self, Index height, Index width):
        wanted = self.ints("output_size", default=[])
        if wanted:
            if len(wanted) != 2 or not all(
                [0 <= w - n < max(s, d) for w, n, s, d in zip(wanted, (height, width), self.strides, self.dilations)]
            ):
                raise Error(f"attribute output_size is {wanted}; expected {[height, width]}, or up to a stride more")
            return tuple(wanted)
        extra = self.pair("output_padding", [0, 0], 0)
        return height + extra[0], width + extra[1]

    cdef int plan_phase(self, Index y_phase, Index x_phase) except -1:
        cdef k.TransposedConv* conv = &self.conv
        cdef k.Window x = conv.transposed_x
        cdef k.Conv phase
        cdef Index repeats = x.stride if conv.merged else 1, first = (x_phase - x.pad) % x.stride
        rows, columns = _phase_taps(conv.transposed_y, y_phase), _phase_taps(x, x_phase)
        _phase_window(&phase.y, conv.transposed_y, y_phase, rows)
        _phase_window(&phase.x, x, x_phase, columns)
        phase.x.pad -= (first + x.pad) // x.stride
        if not rows or not columns:
            # No tap reaches here. Reading only padding keeps a NaN in the input from meeting the zero weights.
            phase.y.pad = conv.out.height + conv.transposed_y.pad + (phase.y.kernel - 1) * phase.y.dilation
        phase.input, phase.groups, phase.epilogue = conv.input, self.groups, self.epilogue
        phase.epilogue.bias = float_address(self.bias)
        phase.input_gate = NULL
        describe_image(&phase.residual, 0, 0, 0)
        # Phases run a row at a time, through any pixel stride. A height of 0 rules out the methods that cannot.
        describe_image(&phase.out, 0, (conv.out.width - first + x.stride - 1) // x.stride, conv.out.channels * repeats)
        phase.input.pixel = 0
        phase.dots, phase.input_factor, phase.saves_memory = self.context.offered_dots(False), 1, False
        self.kernels.choose_conv(phase)
        tag = ("phase", y_phase, x_phase, self.strides, self.dilations, self.groups, conv.merged)
        self.phases.push_back(phase)
        self.weights.append(self.prepared(tag, ("Filter", "WeightScale"), lambda: self.pack_phase(rows, columns)))
        self.phases.back().weights = float_address(self.weights[-1])
        conv.scratch = max(conv.scratch, phase.scratch)
        conv.weight_bytes += phase.weight_bytes
        conv.work_per_pixel += phase.work_per_pixel
        return 0

    cdef pack_phase(self, list rows, list columns):
        cdef Index repeats = self.conv.transposed_x.stride if self.conv.merged else 1
        weights = self.input("Filter")
        taps = weights[:, :, rows or [0]][:, :, :, list(range(repeats)) if self.conv.merged else columns or [0]]
        if not rows or not columns:
            taps = np.zeros_like(taps)
        inputs, outputs, height, width = taps.shape
        oihw = (
            taps.reshape(self.groups, -1, outputs, height, width)
            .swapaxes(1, 2)
            .reshape(self.groups * outputs, -1, height, width)
        )
        if self.conv.merged:
            oihw = oihw.transpose(3, 0, 1, 2)
        return self.pack(&self.phases.back(), oihw, self.padded_vector("WeightScale", self.conv.out.channels, repeats))


register("conv2d", "depthwise_conv2d")(Conv2d)
register("conv2d_transpose", "depthwise_conv2d_transpose")(Conv2dTranspose)
