"""The base of operators on 4-d images. Their kernels are channels last; any other format is transposed on the way."""

from paddle_lite_py.framework import Error

from paddle_lite_py._native.kernels cimport Loop, Threads
from paddle_lite_py._native.planned cimport floats_of


cdef extern from "engine/stages.h" namespace "pl" nogil:
    Index stage_scratch(const Stage&, const Threads&)
    Index whole_lines(Index)
    void run_stage(const Stage&, float* scratch, Threads&)


MAX_WINDOW_ATTR = 1 << 20
cdef tuple CHANNELS_FIRST = ("NCHW", "AnyLayout", "ANYLAYOUT", "Undefined(AnyLayout)", "NCW", "NCL", "NCDHW", "")
cdef tuple CHANNELS_LAST = ("NHWC", "NWC", "NLC", "NDHWC")


def is_channels_last(operator, name, default="NCHW"):
    return operator.choice(name, default, CHANNELS_FIRST + CHANNELS_LAST) in CHANNELS_LAST


cdef void describe_image(Image* image, Index height, Index width, Index channels) noexcept nogil:
    image.data = NULL
    image.height, image.width, image.channels = height, width, channels
    image.pixel, image.row, image.batch = channels, width * channels, height * width * channels
    image.channel, image.ring = 1, 0


cdef void bind_image(Image* image, Value value) noexcept nogil:
    image.data = floats_of(value)
    image.pixel = value.memory.pitch
    image.row = image.width * image.pixel
    image.batch = image.height * image.row


cdef void identity_window(Window* window) noexcept:
    window.kernel = window.stride = window.dilation = 1
    window.pad = 0


cdef void _transposition(Loop* loop, Index images, Index rows, Index columns) noexcept nogil:
    """From [images, rows, columns] to [images, columns, rows]."""
    loop.rank = 3
    loop.dims[0], loop.dims[1], loop.dims[2] = images, columns, rows
    loop.strides[0][0], loop.strides[0][1], loop.strides[0][2] = rows * columns, rows, 1
    loop.strides[1][0], loop.strides[1][1], loop.strides[1][2] = rows * columns, 1, columns
    loop.strides[2][0] = loop.strides[2][1] = loop.strides[2][2] = 0


cdef class ImageOperator(PlannedOperator):
    """A subclass points `stage` at its arguments, and plans with take_input, declare_result and finish_plan."""

    cdef int read_formats(self, str attr) except -1:
        self.channels_last = is_channels_last(self, attr)
        self.result_channels_last = is_channels_last(self, "output_format", self.attrs.get(attr, "NCHW"))
        return 0

    def formats(self):
        """Whether the input and the result are channels last."""
        return self.channels_last, self.result_channels_last

    cdef tuple pair(self, str name, default, Index least):
        """A two-valued window attribute, within bounds that keep index arithmetic from overflowing."""
        values = self.ints(name, default=default) or default
        if len(values) != 2 or not all([least <= value <= MAX_WINDOW_ATTR for value in values]):
            raise Error(f"attribute {name} is {values}; expected 2 values from {least} to {MAX_WINDOW_ATTR}")
        return tuple(values)

    cdef int take_input(self, str slot) except -1:
        cdef Index channels, height, width
        self.x = self.floats(slot)
        if len(self.x.shape) != 4:
            raise Error(f"input {slot} has shape {list(self.x.shape)}; expected rank 4")
        if self.channels_last:
            self.stage.images, height, width, channels = self.x.shape
        else:
            self.stage.images, channels, height, width = self.x.shape
        if self.stage.images and not self.x.size:
            raise Error(f"input {slot} has shape {list(self.x.shape)}, which is empty")
        describe_image(&self.stage.input, height, width, channels)
        identity_window(&self.stage.y)
        identity_window(&self.stage.x)
        self.stage.upscale = self.stage.row_multiple = self.stage.max_parts = 1
        self.stage.scratch = self.stage.weight_bytes = 0
        return 0

    cdef int declare_result(self, str slot, Index channels, Index height, Index width, bint pitched=True) except -1:
        if height < 1 or width < 1:
            raise Error(
                f"an image of {self.stage.input.height}x{self.stage.input.width} is too small: "
                f"the result would be {height}x{width}"
            )
        if self.result_channels_last:
            self.y = self.result(slot, (self.stage.images, height, width, channels))
            if pitched:
                self.accept_pitch(self.y)
        else:
            self.y = self.result(slot, (self.stage.images, channels, height, width))
        describe_image(&self.stage.out, height, width, channels)
        self.transposes_result = not self.result_channels_last and channels > 1 and height * width > 1
        return 0

    cdef int finish_plan(self, bint planar_input=False) except -1:
        """With `planar_input`, the kernel reads the dense input through the strides that it was given."""
        cdef Image* image = &self.stage.input
        self.pitched_input = self.channels_last and not planar_input
        self.transposes_input = (
            not self.channels_last and not planar_input and image.channels > 1 and image.height * image.width > 1
        )
        if self.pitched_input:
            self.accept_pitch(self.x)
        self.chainable = not self.transposes_input and not self.transposes_result
        self.reserve(
            stage_scratch(self.stage[0], self.context.threads[0])
            + (whole_lines(self.x.size) if self.transposes_input else 0)
            + (self.y.size if self.transposes_result else 0)
        )
        return 0

    cdef void bind(self) noexcept nogil:
        """Give the stage this run's addresses."""
        self.stage.input.data, self.stage.out.data = floats_of(self.x), floats_of(self.y)
        if self.pitched_input:
            bind_image(&self.stage.input, self.x)
        if self.result_channels_last:
            bind_image(&self.stage.out, self.y)

    cdef int execute(self) except -1 nogil:
        cdef Stage* stage = self.stage
        cdef float* spare = self.scratch + stage_scratch(stage[0], self.context.threads[0])
        cdef Loop loop
        self.bind()
        if self.transposes_input:
            stage.input.data = spare
            spare += whole_lines(self.x.size)
            _transposition(&loop, stage.images, stage.input.channels, stage.input.height * stage.input.width)
            self.kernels.copy(loop, 4, floats_of(self.x), stage.input.data, self.context.threads[0])
        if self.transposes_result:
            stage.out.data = spare
        run_stage(stage[0], self.scratch, self.context.threads[0])
        if self.transposes_result:
            _transposition(&loop, stage.images, stage.out.height * stage.out.width, stage.out.channels)
            self.kernels.copy(loop, 4, spare, floats_of(self.y), self.context.threads[0])
        return 0
