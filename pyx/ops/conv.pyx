"""2-d convolution and transposed convolution.

Beyond Paddle's, they take WeightScale (a factor for each output channel, applied while packing), an epilogue, and an
`output_format`. Convolution also takes InputGate, a factor for each image and input channel, and `input_step`, which
promises that the input divided by that step is whole numbers that fit int8, as the filter does.
"""

from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport Finish, epilogue_of, finish_array, read_finish, without_epilogue
from paddle_lite_py._native.image cimport (
    ImageOperator, Padding, apply_padding, bind_image, describe_image, identity_window,
)
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport ConvParameters
from paddle_lite_py._native.planned cimport aligned_floats, float_address
from paddle_lite_py._native.storage cimport agree_on_storage, multiplies_bf16, multiplies_levels
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, broadcast, differ, dims_of, fail, give_up, kInt8, kUnknown, known, over, plus, times,
)


cdef extern from "<numeric>" namespace "std" nogil:
    Index gcd(Index a, Index b)


cdef enum:
    METHODS = 4
    # Longer kernels keep all their taps, which lets one number tell which were kept.
    MOST_TRIMMED_TAPS = 31


cdef const char* METHOD_NAMES[METHODS]
METHOD_NAMES[:] = [b"gemm", b"planar", b"winograd", b"depthwise"]
cdef Index MOST_PHASES = 1 << 16
cdef Index LEAST_NARROW_DEPTH = 48


cdef class Convolution(ImageOperator):
    cdef readonly ConvParameters parameters
    cdef Padding row_padding, column_padding
    cdef Tensor* filter
    cdef object bias
    cdef const float* bias_data

    lod_from = "Input"
    weight_slots = ("Filter", "WeightScale", "Bias")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        cdef ConvParameters* given = &self.parameters
        self.read_formats("data_format")
        self.read_paddings(&self.row_padding, &self.column_padding)
        given.rows.stride, given.columns.stride = self.pair("strides", [1, 1], 1)
        dilations = self.pair("dilations", [1, 1], 1)
        given.rows.dilation, given.columns.dilation = (1, 1) if self.row_padding.same else dilations
        given.groups = self.attr("groups", 1)
        if given.groups < 1:
            raise Error(f"attribute groups is {given.groups}")
        given.finish = read_finish(self.attrs)

    cdef int connect(self) except -1:
        self.x, self.filter, self.y = self.argument("Input"), self.argument("Filter"), self.result("Output")
        return 0

    cdef int measure_filter(self) except -1 nogil:
        if not self.filter.shape.all_known():
            give_up()
        if self.filter.shape.rank != 4 or not self.filter.size:
            fail("the filter has shape {}; expected rank 4", self.filter.shape)
        self.parameters.rows.kernel, self.parameters.columns.kernel = self.filter.shape[2], self.filter.shape[3]
        return 0

    cdef int refuse_filter(self) except -1 nogil:
        return fail(
            "a filter of shape {} in {} groups does not fit {} channels",
            self.filter.shape, self.parameters.groups, self.input_size.channels,
        )

    cdef pack(self, k.Conv* conv, oihw, Index repeats=1):
        """The output channels are those of WeightScale, `repeats` times over."""
        cdef k.MatrixSource source
        cdef Index taps = conv.y.kernel * conv.x.kernel, depth = conv.input.channels // conv.groups
        oihw = np.require(oihw, np.float32, ["C", "A"])
        scale = self.padded_vector("WeightScale", conv.out.channels // repeats, repeats)
        if conv.dots != k.kFloatDots:
            source.data, source.taps, source.depth, source.n = float_address(oihw), taps, depth, conv.out.channels
            source.tap_stride, source.depth_stride, source.n_stride = 1, taps, taps * depth
            return self.pack_narrow(conv, source, scale, conv.input_step)
        packed = aligned_floats(self.kernels.packed_filter_size(conv[0]))
        self.kernels.pack_filter(conv[0], float_address(oihw), float_address(scale), <float*>float_address(packed))
        return packed


cdef inline Index _span(k.Window* window) noexcept nogil:
    return (window.kernel - 1) * window.dilation + 1


cdef Index _positions(k.Window* window, Padding padding, Index size) noexcept nogil:
    cdef Index padded = apply_padding(window, padding, size)
    if padding.same:
        return over(plus(size, window.stride - 1), window.stride)
    return over(plus(size, padded - _span(window) + window.stride), window.stride)


cdef Index _drop_idle_taps(k.Window* window, Index size, Index positions) noexcept nogil:
    """Takes off the taps at either end that read nothing but padding. Returns how many went from the start."""
    cdef Index first = 0, last = window.kernel - 1
    if window.kernel > MOST_TRIMMED_TAPS or not size or not positions:
        return 0
    # The next tap has to start in the padding too, since a window cannot start inside the image.
    while first < last and (first + 1) * window.dilation <= window.pad:
        if first * window.dilation + (positions - 1) * window.stride >= window.pad:
            break
        first += 1
    while last > first and last * window.dilation - window.pad >= size:
        last -= 1
    window.kernel, window.pad = last - first + 1, window.pad - first * window.dilation
    return first


cdef class Conv2d(Convolution):
    cdef k.Conv conv
    # The first row and column of the filter that `conv` uses.
    cdef Index top_tap, left_tap
    cdef Tensor* residual
    cdef Tensor* gate
    cdef double input_step
    cdef bint has_post_affine
    cdef object weights, post_affine

    data_slots = ("Input", "ResidualData", "InputGate")
    weight_slots = ("Filter", "WeightScale", "Bias", "PostScale", "PostShift")

    def __cinit__(self):
        self.stage = &self.conv

    cdef int connect(self) except -1:
        self.residual, self.gate = self.optional_argument("ResidualData"), self.optional_argument("InputGate")
        self.input_step = self.attrs.get("input_step", 0)
        self.has_post_affine = bool(self.names_in(("PostScale", "PostShift")))
        return Convolution.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef ConvParameters* given = &self.parameters
        self.measure_input()
        self.measure_filter()
        cdef Index channels = self.filter.shape[0], depth = self.filter.shape[1]
        cdef Dims shape
        if self.gate is not NULL and self.gate.shape.rank == 4:
            broadcast(dims_of(self.input_size.images), dims_of(self.gate.shape[0]), shape)
            self.input_size.images = shape[0]
        elif differ(self.input_size.channels, times(depth, given.groups)) or channels % given.groups:
            self.refuse_filter()
        self.set_result_size(
            channels,
            _positions(&given.rows, self.row_padding, self.input_size.height),
            _positions(&given.columns, self.column_padding, self.input_size.width),
        )
        shape = self.result_shape()
        self.flops = 2.0 * max(shape.product(), 0) * depth * given.rows.kernel * given.columns.kernel
        if self.residual is not NULL:
            if self.residual.shape.rank < 0:
                give_up()
            broadcast(shape, self.residual.shape, shape)
        return self.declare(self.y, shape, self.x.dtype)

    cdef bint has_kernel(self) noexcept nogil:
        """The kernel broadcasts neither a residual nor a gate."""
        if self.residual is not NULL:
            if self.residual.shape != self.result_shape() or not self.formats.result_channels_last:
                return False
        if self.gate is not NULL:
            if self.gate.shape != dims_of(self.x.shape[0], 1, 1, self.x.shape[3]):
                return False
            if not self.formats.input_channels_last or self.x.shape[3] != self.filter.shape[1] * self.parameters.groups:
                return False
        return self.takes_floats()

    cdef int plan(self) except -1 nogil:
        cdef k.Conv* conv = &self.conv
        cdef k.Image* image = &conv.input
        if not self.has_kernel():
            return self.use_numpy()
        self.begin_plan(False)
        conv.y, conv.x, conv.groups = self.parameters.rows, self.parameters.columns, self.parameters.groups
        self.top_tap = self.left_tap = 0
        # The depthwise kernels pass over padding by themselves.
        if self.filter.shape[1] > 1:
            self.top_tap = _drop_idle_taps(&conv.y, image.height, conv.out.height)
            self.left_tap = _drop_idle_taps(&conv.x, image.width, conv.out.width)
        conv.kernel, conv.epilogue = self.kernels.conv_rows, epilogue_of(self.parameters.finish)
        describe_image(&conv.residual, conv.out.height, conv.out.width, conv.out.channels)
        # Only its presence matters until `bind`.
        conv.input_gate = <const float*>self.gate
        if not self.formats.input_channels_last:
            image.pixel, image.row, image.channel = 1, image.width, image.height * image.width
        conv.saves_memory, conv.paired = self.context.low_memory, self.context.pairs_products
        self.kernels.choose_conv(conv[0])
        cdef bint is_quantized = self.input_step > 0 and self.filter.dtype == kInt8 and self.gate is NULL
        cdef int dots = self.context.offered_dots(is_quantized)
        # A depthwise layer multiplies each value too few times to pay for converting it.
        if conv.method == k.kDepthwise and multiplies_bf16(dots) and self.x.offered != k.kBf16s:
            dots = k.kFloatDots
        self.kernels.choose_narrow(conv[0], dots, self.has_post_affine)
        if self.has_post_affine and conv.dots == k.kFloatDots:
            return self.use_numpy()
        if self.formats.result_channels_last:
            self.y.accept_pitch()
        if self.residual is not NULL:
            self.residual.accept_pitch()
            self.node.overwritable = <Tensor*>NULL if conv.epilogue.residual_last else self.residual
        conv.input_step = self.input_step if multiplies_levels(conv.dots) else 1
        if conv.method != k.kPlanar:
            describe_image(image, image.height, image.width, image.channels)
        self.method_name, self.dots = METHOD_NAMES[conv.method], conv.dots
        self.finish_plan(conv.method == k.kPlanar)
        agree_on_storage(conv, self.node.ring_input, self.residual, self.node.ring_result)
        return 0

    cdef int place(self) except -1 nogil:
        self.need_weights(self.filter_variant())
        self.conv.epilogue.bias = self.bias_data
        return 0

    cdef Index filter_variant(self) noexcept nogil:
        cdef Index variant = (self.conv.packing * METHODS + self.conv.method) * k.kDotsCount + self.conv.dots
        cdef Index dropped_rows = self.parameters.rows.kernel - self.conv.y.kernel
        cdef Index dropped_columns = self.parameters.columns.kernel - self.conv.x.kernel
        cdef Dims counts = dims_of(self.top_tap, self.left_tap, dropped_rows, dropped_columns)
        for at in range(counts.rank):
            variant = variant * MOST_TRIMMED_TAPS + counts[at]
        return variant

    cdef pack_kept_taps(self):
        kept = self.input("Filter")[:, :, self.top_tap :, self.left_tap :]
        return self.pack(&self.conv, kept[:, :, : self.conv.y.kernel, : self.conv.x.kernel])

    cdef int load_weights(self) except -1:
        channels = self.conv.out.channels
        form = (self.filter_variant(), self.conv.groups, self.conv.input_step)
        self.weights = self.prepared(("filter", *form), ("Filter", "WeightScale"), lambda: self.pack_kept_taps())
        self.post_affine = self.load_post_affine(&self.conv.post_scale, &self.conv.post_shift, channels)
        self.bias = self.padded_vector("Bias", channels)
        self.conv.weights, self.bias_data = float_address(self.weights), float_address(self.bias)
        return 0

    cdef void bind(self) noexcept nogil:
        ImageOperator.bind(self)
        if self.residual is not NULL:
            bind_image(&self.conv.residual, self.residual)
        if self.gate is not NULL:
            self.conv.input_gate = self.gate.floats()

    def compute_general(self):
        extras = ("ResidualData", "InputGate", "PostScale", "PostShift")
        if not any([self.has_input(slot) for slot in extras]):
            return super().compute_general()
        inputs = {slot: self.input_list(slot) for slot in self.inputs if slot not in extras}
        inputs["Input"] = [
            self.input("Input") * self.input("InputGate") if self.has_input("InputGate") else self.input("Input")
        ]
        sums = self.evaluate(inputs, without_epilogue(self.attrs), ["Output"])["Output"]
        residual = self.optional_input("ResidualData")
        self.set_output("Output", finish_array(self.parameters.finish, sums, residual, self))


cdef list _phase_taps(k.Window window, Index phase):
    """The taps that reach output positions of this phase, in the order of the inputs that they read."""
    return [tap for tap in reversed(range(window.kernel)) if tap * window.dilation % window.stride == phase]


cdef bint _phase_window(k.Window* result, k.Window window, Index phase) noexcept nogil:
    """The window over the input that those taps make. Returns whether there are any."""
    cdef Index tap, taps = 0
    identity_window(result)
    for tap in range(window.kernel):
        if tap * window.dilation % window.stride == phase:
            taps += 1
            result.kernel, result.pad = taps, (tap * window.dilation - phase) // window.stride
            result.dilation = window.dilation // gcd(window.dilation, window.stride)
    return taps > 0


cdef Index _spread_size(k.Window* window, Padding padding, Index size) noexcept nogil:
    cdef Index padded = apply_padding(window, padding, size)
    if not known(padded):
        return kUnknown
    return plus(times(size, window.stride), _span(window) - window.stride - padded)


cdef bint _is_near(Index wanted, Index size, k.Window window) noexcept nogil:
    return not known(wanted) or not known(size) or 0 <= wanted - size < max(window.stride, window.dilation)


cdef class Conv2dTranspose(Convolution):
    cdef k.TransposedConv conv
    cdef vector[k.Conv] phases
    cdef vector[const float*] phase_weights
    cdef list weights
    cdef Numbers output_size
    cdef Index extra_rows, extra_columns

    data_slots = ("Input",)

    def __cinit__(self):
        self.stage = &self.conv

    cdef int connect(self) except -1:
        strides = [self.parameters.rows.stride, self.parameters.columns.stride]
        if strides[0] * strides[1] > MOST_PHASES:
            raise Error(f"attribute strides is {strides}; their product is limited to {MOST_PHASES}")
        self.output_size = self.numbers("output_size", (), [])
        self.extra_rows, self.extra_columns = self.pair("output_padding", [0, 0], 0)
        return Convolution.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef ConvParameters* given = &self.parameters
        self.measure_input()
        self.measure_filter()
        cdef Index inputs = self.filter.shape[0], group_channels = self.filter.shape[1]
        if differ(inputs, self.input_size.channels) or inputs % given.groups:
            self.refuse_filter()
        cdef Index height = _spread_size(&given.rows, self.row_padding, self.input_size.height)
        cdef Index width = _spread_size(&given.columns, self.column_padding, self.input_size.width)
        cdef Dims wanted
        self.output_size.read(wanted)
        if wanted.rank == 0:
            wanted = dims_of(plus(height, self.extra_rows), plus(width, self.extra_columns))
        elif not (
            wanted.rank == 2 and _is_near(wanted[0], height, given.rows) and _is_near(wanted[1], width, given.columns)
        ):
            fail("attribute output_size is {}; expected {}, or up to a stride more", wanted, dims_of(height, width))
        self.flops = 2.0 * max(self.x.size, 0) * group_channels * given.rows.kernel * given.columns.kernel
        return self.declare_image(group_channels * given.groups, wanted[0], wanted[1])

    cdef int plan(self) except -1 nogil:
        cdef k.TransposedConv* conv = &self.conv
        cdef k.Window y = self.parameters.rows, x = self.parameters.columns
        cdef Index y_phase, x_phase
        if not self.takes_floats():
            return self.use_numpy()
        conv.transposed_y, conv.transposed_x = y, x
        conv.merged = (
            x.kernel == x.stride and x.dilation == 1 and x.pad == 0 and self.parameters.groups == 1
            and self.result_size.width == self.input_size.width * x.stride
        )
        self.begin_plan(not conv.merged)
        self.method_name = "phases"
        conv.kernel, conv.upscale = self.kernels.transposed_conv_rows, y.stride
        conv.y.kernel, conv.y.dilation, conv.y.pad = y.kernel, y.dilation, (y.kernel - 1) * y.dilation - y.pad
        conv.work_per_pixel = 0
        self.phases.clear()
        for y_phase in range(y.stride):
            for x_phase in range(1 if conv.merged else x.stride):
                self.plan_phase(y_phase, x_phase)
        conv.work_per_pixel = conv.work_per_pixel // (y.stride * x.stride) + 1
        conv.phases = self.phases.data()
        return self.finish_plan()

    cdef int plan_phase(self, Index y_phase, Index x_phase) except -1 nogil:
        cdef k.TransposedConv* conv = &self.conv
        cdef k.Window x = conv.transposed_x
        cdef k.Conv phase
        cdef Index repeats = x.stride if conv.merged else 1, first = (x_phase - x.pad) % x.stride
        cdef bint has_rows = _phase_window(&phase.y, conv.transposed_y, y_phase)
        cdef bint has_columns = _phase_window(&phase.x, x, x_phase)
        phase.x.pad -= (first + x.pad) // x.stride
        if not has_rows or not has_columns:
            # No tap reaches here. Reading only padding keeps a NaN in the input from meeting the zero weights.
            phase.y.pad = conv.out.height + conv.transposed_y.pad + (phase.y.kernel - 1) * phase.y.dilation
        phase.input, phase.groups = conv.input, self.parameters.groups
        phase.epilogue = epilogue_of(self.parameters.finish)
        phase.input_gate = NULL
        describe_image(&phase.residual, 0, 0, 0)
        # Phases run a row at a time, through any pixel stride. A height of 0 rules out the methods that cannot.
        describe_image(&phase.out, 0, (conv.out.width - first + x.stride - 1) // x.stride, conv.out.channels * repeats)
        phase.input.pixel = 0
        phase.kernel, phase.saves_memory, phase.paired = self.kernels.conv_rows, False, self.context.pairs_products
        phase.dots, phase.input_step = k.kFloatDots, 1
        phase.row_steps = phase.post_scale = phase.post_shift = NULL
        self.kernels.choose_conv(phase)
        # Its images are floats, so only a deep product pays for narrowing them.
        if phase.groups == 1 and phase.input.channels >= LEAST_NARROW_DEPTH:
            self.kernels.choose_narrow(phase, self.context.offered_dots(False), False)
        self.phases.push_back(phase)
        conv.scratch = max(conv.scratch, phase.scratch)
        conv.weight_bytes += phase.weight_bytes
        conv.work_per_pixel += phase.work_per_pixel
        return 0

    cdef int place(self) except -1 nogil:
        cdef size_t index
        self.need_weights(self.conv.merged)
        for index in range(self.phases.size()):
            self.phases[index].weights = self.phase_weights[index]
            self.phases[index].epilogue.bias = self.bias_data
        return 0

    cdef int load_weights(self) except -1:
        cdef k.Window y = self.conv.transposed_y, x = self.conv.transposed_x
        cdef bint merged = self.conv.merged
        self.bias = self.padded_vector("Bias", self.conv.out.channels, x.stride if merged else 1)
        self.bias_data, self.weights = float_address(self.bias), []
        self.phase_weights.clear()
        form = (y.stride, x.stride, y.dilation, x.dilation, self.parameters.groups, merged)
        for index in range(self.phases.size()):
            y_phase, x_phase = divmod(<Index>index, <Index>(1 if merged else x.stride))
            build = lambda: self.pack_phase(index, _phase_taps(y, y_phase), _phase_taps(x, x_phase))
            tag = ("phase", index, self.phases[index].dots, self.phases[index].packing, *form)
            self.weights.append(self.prepared(tag, ("Filter", "WeightScale"), build))
            self.phase_weights.push_back(float_address(self.weights[-1]))
        return 0

    cdef pack_phase(self, Index index, list rows, list columns):
        cdef Index groups = self.parameters.groups
        cdef Index repeats = self.conv.transposed_x.stride if self.conv.merged else 1
        weights = self.input("Filter")
        taps = weights[:, :, rows or [0]][:, :, :, list(range(repeats)) if self.conv.merged else columns or [0]]
        if not rows or not columns:
            taps = np.zeros_like(taps)
        inputs, outputs, height, width = taps.shape
        oihw = (
            taps.reshape(groups, -1, outputs, height, width)
            .swapaxes(1, 2)
            .reshape(groups * outputs, -1, height, width)
        )
        if self.conv.merged:
            oihw = oihw.transpose(3, 0, 1, 2)
        return self.pack(&self.phases[index], oihw, repeats)


register("conv2d", "depthwise_conv2d")(Conv2d)
register("conv2d_transpose", "depthwise_conv2d_transpose")(Conv2dTranspose)
