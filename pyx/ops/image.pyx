"""The base of operators on 4-d images. Their kernels are channels last; any other format is transposed on the way."""

from paddle_lite_py.framework import Error
from paddle_lite_py.framework.windows import PADDING_ALGORITHMS, resolve_padding

from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.kernels cimport Loop, Threads, kFloats
from paddle_lite_py._native.typed cimport dims_from
from paddle_lite_py._native.values cimport dims_of, fail, kUnknown, kUnknownRank, known, repeated


cdef extern from "engine/stages.h" namespace "pl" nogil:
    Index stage_scratch(const Stage&, const Threads&)
    Index whole_lines(Index)
    void run_stage(const Stage&, float* scratch, Threads&)


# This keeps index arithmetic from overflowing.
cdef Index MAX_WINDOW_ATTR = 1 << 20
cdef tuple CHANNELS_FIRST = ("NCHW", "AnyLayout", "ANYLAYOUT", "Undefined(AnyLayout)", "NCW", "NCL", "NCDHW", "")
cdef tuple CHANNELS_LAST = ("NHWC", "NWC", "NLC", "NDHWC")


def is_channels_last(operator, name, default="NCHW"):
    return operator.choice(name, default, CHANNELS_FIRST + CHANNELS_LAST) in CHANNELS_LAST


cdef void describe_image(Image* image, Index height, Index width, Index channels) noexcept nogil:
    image.data = NULL
    image.height, image.width, image.channels = height, width, channels
    image.pixel, image.row, image.batch = channels, width * channels, height * width * channels
    image.channel, image.ring, image.storage, image.step = 1, 0, kFloats, 0


cdef void bind_image(Image* image, Tensor* tensor) noexcept nogil:
    image.data, image.storage, image.step = tensor.floats(), tensor.storage, tensor.step
    image.pixel = tensor.pitch
    image.row = image.width * image.pixel
    image.batch = image.height * image.row


cdef void identity_window(Window* window) noexcept nogil:
    window.kernel = window.stride = window.dilation = 1
    window.pad = 0


cdef int check_window_pair(const char* name, Dims values, Index least) except -1 nogil:
    cdef bint fits = values.rank == 2
    for axis in range(values.rank):
        fits = fits and (not known(values[axis]) or least <= values[axis] <= MAX_WINDOW_ATTR)
    if not fits:
        fail("attribute {} is {}; expected 2 values from {} to {}", name, values, least, MAX_WINDOW_ATTR)
    return 0


cdef Index apply_padding(Window* window, Padding padding, Index size) noexcept nogil:
    """Sets the padding before an axis of `size`, and returns the padding of both ends together."""
    window.pad = padding.before
    if not padding.same:
        return padding.before + padding.after
    if not known(size) or not known(window.kernel):
        return kUnknown
    cdef Index total = max((size - 1) // window.stride * window.stride + window.kernel - size, 0)
    window.pad = total // 2
    return total


cdef void _transposition(Loop* loop, Index images, Index rows, Index columns) noexcept nogil:
    """From [images, rows, columns] to [images, columns, rows]."""
    loop.rank = 3
    loop.dims[0], loop.dims[1], loop.dims[2] = images, columns, rows
    loop.strides[0][0], loop.strides[0][1], loop.strides[0][2] = rows * columns, rows, 1
    loop.strides[1][0], loop.strides[1][1], loop.strides[1][2] = rows * columns, 1, columns
    loop.strides[2][0] = loop.strides[2][1] = loop.strides[2][2] = 0


cdef class ImageOperator(PlannedOperator):
    """A subclass points `stage` at its kernel's arguments, and `x` and `y` at its tensors.

    It infers with `measure_input` and `declare_image`, and plans between `begin_plan` and `finish_plan`.
    """

    _infers_from_any = True

    cdef int read_formats(self, str attr) except -1:
        self.formats.input_channels_last = is_channels_last(self, attr)
        self.formats.result_channels_last = is_channels_last(self, "output_format", self.attrs.get(attr, "NCHW"))
        return 0

    cdef int read_paddings(self, Padding* rows, Padding* columns) except -1:
        algorithm = self.choice("padding_algorithm", "EXPLICIT", PADDING_ALGORITHMS)
        paddings = self.ints("paddings", default=[0, 0])
        if not all([0 <= pad <= MAX_WINDOW_ATTR for pad in paddings]):
            raise Error(f"attribute paddings is {paddings}")
        ones = (1, 1)
        both_axes = resolve_padding(paddings, algorithm, ones, ones, ones)
        (rows.before, rows.after), (columns.before, columns.after) = both_axes
        rows.same = columns.same = algorithm == "SAME"
        return 0

    cdef tuple pair(self, str name, default, Index least):
        cdef Dims values = dims_from(self.ints(name, default=default) or default)
        check_window_pair(name.encode(), values, least)
        return tuple_of(values)

    cdef int measure_input(self) except -1 nogil:
        cdef Dims shape = repeated(kUnknown, 4) if self.x.shape.rank == kUnknownRank else self.x.shape
        if shape.rank != 4:
            fail("the input has shape {}; expected rank 4", shape)
        if self.formats.input_channels_last:
            self.input_size = ImageSize(shape[0], shape[3], shape[1], shape[2])
        else:
            self.input_size = ImageSize(shape[0], shape[1], shape[2], shape[3])
        if shape[0] != 0 and self.x.size == 0:
            fail("the input has shape {}, which is empty", shape)
        return 0

    cdef int set_result_size(self, Index channels, Index height, Index width) except -1 nogil:
        if (known(height) and height < 1) or (known(width) and width < 1):
            fail(
                "an image of {}x{} is too small: the result would be {}x{}",
                self.input_size.height, self.input_size.width, height, width,
            )
        self.result_size = ImageSize(self.input_size.images, channels, height, width)
        return 0

    cdef Dims result_shape(self) noexcept nogil:
        cdef ImageSize size = self.result_size
        if self.formats.result_channels_last:
            return dims_of(size.images, size.height, size.width, size.channels)
        return dims_of(size.images, size.channels, size.height, size.width)

    cdef int declare_image(self, Index channels, Index height, Index width) except -1 nogil:
        self.set_result_size(channels, height, width)
        return self.declare(self.y, self.result_shape(), self.x.dtype)

    cdef int begin_plan(self, bint pitched_result=True) except -1 nogil:
        cdef Stage* stage = self.stage
        cdef ImageSize result = self.result_size
        stage.images = self.input_size.images
        describe_image(&stage.input, self.input_size.height, self.input_size.width, self.input_size.channels)
        describe_image(&stage.out, result.height, result.width, result.channels)
        identity_window(&stage.y)
        identity_window(&stage.x)
        stage.upscale = stage.row_multiple = stage.max_parts = 1
        stage.scratch = stage.weight_bytes = 0
        if self.formats.result_channels_last and pitched_result:
            self.y.accept_pitch()
        self.transposes_result = (
            not self.formats.result_channels_last and result.channels > 1 and result.height * result.width > 1
        )
        return 0

    cdef int finish_plan(self, bint planar_input=False) except -1 nogil:
        """With `planar_input`, the kernel reads the dense input through the strides that it was given."""
        cdef Image* image = &self.stage.input
        cdef bint channels_last = self.formats.input_channels_last
        self.pitched_input = channels_last and not planar_input
        self.transposes_input = (
            not channels_last and not planar_input and image.channels > 1 and image.height * image.width > 1
        )
        if self.pitched_input:
            self.x.accept_pitch()
            self.node.ring_input = self.x
        if self.formats.result_channels_last:
            self.node.ring_result = self.y
        if not self.transposes_input and not self.transposes_result:
            self.node.stage = self.stage
        self.node.scratch_floats = (
            self.scratch_of_stage()
            + (whole_lines(self.x.size) if self.transposes_input else 0)
            + (self.y.size if self.transposes_result else 0)
        )
        return 0

    cdef Index scratch_of_stage(self) noexcept nogil:
        return stage_scratch(self.stage[0], self.context.threads[0])

    cdef void bind(self) noexcept nogil:
        """Give the stage this run's addresses."""
        self.stage.input.data, self.stage.out.data = self.x.floats(), self.y.floats()
        if self.pitched_input:
            bind_image(&self.stage.input, self.x)
        if self.formats.result_channels_last:
            bind_image(&self.stage.out, self.y)

    cdef int execute(self) except -1 nogil:
        cdef Stage* stage = self.stage
        cdef float* spare = self.node.scratch + self.scratch_of_stage()
        cdef Loop loop
        self.bind()
        if self.transposes_input:
            stage.input.data = spare
            spare += whole_lines(self.x.size)
            _transposition(&loop, stage.images, stage.input.channels, stage.input.height * stage.input.width)
            self.kernels.copy(loop, 4, self.x.floats(), stage.input.data, self.context.threads[0])
        if self.transposes_result:
            stage.out.data = spare
        run_stage(stage[0], self.node.scratch, self.context.threads[0])
        if self.transposes_result:
            _transposition(&loop, stage.images, stage.out.height * stage.out.width, stage.out.channels)
            self.kernels.copy(loop, 4, spare, self.y.floats(), self.context.threads[0])
        return 0
