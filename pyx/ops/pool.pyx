"""Pooling over two axes."""

from paddle_lite_py._native.operator import register

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.image cimport ImageOperator, Padding, apply_padding, check_window_pair, identity_window
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport PoolParameters
from paddle_lite_py._native.values cimport Dims, Numbers, kUnknown, known, over, plus


# Narrow kernels write whole vectors to their line of scratch.
cdef Index LINE_SLACK = 32
cdef Index CHANNELS_TO_A_PART = 64


cdef inline bint _covers(k.Window window, Index size) noexcept nogil:
    return window.kernel == size and window.pad == 0


cdef inline bint _always_meets(k.Window window, Index positions, Index size) noexcept nogil:
    return window.pad < window.kernel and (positions - 1) * window.stride - window.pad < size


cdef class Pool2d(ImageOperator):
    cdef readonly PoolParameters parameters
    cdef k.Pool pool
    cdef k.Axis whole_image
    cdef bint declared_global, rounds_up
    cdef Numbers kernel_size
    cdef Padding row_padding, column_padding

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def __cinit__(self):
        self.stage = &self.pool

    def prepare(self):
        cdef PoolParameters* given = &self.parameters
        self.read_formats("data_format")
        given.average = self.choice("pooling_type", "max", ("max", "avg")) == "avg"
        given.adaptive = self.attr("adaptive", False)
        given.exclusive = self.attr("exclusive", True) or given.adaptive
        self.declared_global, self.rounds_up = self.attr("global_pooling", False), self.attr("ceil_mode", False)
        identity_window(&given.rows)
        identity_window(&given.columns)
        if not self.declared_global and not given.adaptive:
            given.rows.stride, given.columns.stride = self.pair("strides", [1, 1], 1)
            self.read_paddings(&self.row_padding, &self.column_padding)

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        self.parameters.is_always_global = self.declared_global
        if not self.declared_global:
            self.kernel_size = self.numbers("ksize", (), [])
            self.parameters.is_always_global = self.parameters.adaptive and list(self.kernel_size.listed) == [1, 1]
        return 0

    cdef int infer(self) except -1 nogil:
        cdef PoolParameters* given = &self.parameters
        cdef Index height = 1, width = 1
        cdef Dims kernel
        self.measure_input()
        if not self.declared_global:
            self.kernel_size.read(kernel)
            check_window_pair("ksize", kernel, 1)
            height, width = kernel[0], kernel[1]
        cdef bint covers_image = self.declared_global or given.adaptive
        if not covers_image:
            given.rows.kernel, given.columns.kernel = height, width
            height = self.positions(&given.rows, self.row_padding, self.input_size.height)
            width = self.positions(&given.columns, self.column_padding, self.input_size.width)
            covers_image = _covers(given.rows, self.input_size.height) and _covers(given.columns, self.input_size.width)
        given.is_global = height == width == 1 and covers_image
        return self.declare_image(self.input_size.channels, height, width)

    cdef Index positions(self, k.Window* window, Padding padding, Index size) noexcept nogil:
        cdef Index padded = apply_padding(window, padding, size)
        if not known(padded) or not known(window.kernel):
            return kUnknown
        cdef Index added = padded - window.kernel + (window.stride - 1) * self.rounds_up
        # Paddle divides towards zero, so a window somewhat larger than the image still gives one output.
        if known(size) and size + added < 0:
            return 1 - (-size - added) // window.stride
        return over(plus(size, added + window.stride), window.stride)

    cdef int plan(self) except -1 nogil:
        cdef k.Pool* pool = &self.pool
        cdef PoolParameters* given = &self.parameters
        if not self.takes_floats():
            return self.use_numpy()
        self.begin_plan(not given.is_global)
        pool.average, pool.exclusive, pool.adaptive = given.average, given.exclusive, given.adaptive
        if given.is_global:
            return self.plan_global()
        pool.y, pool.x, pool.upscale = given.rows, given.columns, not given.adaptive
        pool.kernel, pool.scratch = self.kernels.pool_rows, pool.input.row + LINE_SLACK
        pool.work_per_pixel = 8 * pool.input.channels * (1 + self.x.size // self.y.size)
        self.finish_plan()
        return self.agree_on_storage()

    cdef int agree_on_storage(self) except -1 nogil:
        if not self.formats.input_channels_last or not self.formats.result_channels_last:
            return 0
        self.x.accept_offer()
        if self.x.offered == k.kBf16s or (not self.parameters.average and self.has_no_empty_window()):
            self.y.offer(self.x.offered, self.x.step)
        return 0

    cdef bint has_no_empty_window(self) noexcept nogil:
        cdef PoolParameters* given = &self.parameters
        return given.adaptive or (
            _always_meets(given.rows, self.result_size.height, self.input_size.height)
            and _always_meets(given.columns, self.result_size.width, self.input_size.width)
        )

    cdef int plan_global(self) except -1 nogil:
        cdef k.Axis* axis = &self.whole_image
        cdef k.Image* image = &self.pool.input
        cdef bint channels_last = self.formats.input_channels_last
        axis.length, axis.inner = image.height * image.width, image.channels if channels_last else 1
        axis.outer = self.pool.images * (1 if channels_last else image.channels)
        # If the input turns out narrow, it runs as a stage with one window.
        cdef k.Pool* pool = &self.pool
        pool.kernel, pool.adaptive, pool.exclusive = self.kernels.pool_rows, True, True
        pool.scratch, pool.work_per_pixel = image.channels + LINE_SLACK, 2 * axis.length * image.channels
        pool.max_parts = max(image.channels // CHANNELS_TO_A_PART, 1)
        self.pitched_input, self.transposes_input = channels_last, False
        if channels_last:
            self.x.accept_pitch()
            self.x.accept_offer()
        self.node.scratch_floats = max(self.kernels.reduce_scratch(axis[0]), self.scratch_of_stage())
        return 0

    cdef int execute(self) except -1 nogil:
        if not self.parameters.is_global or self.x.storage != k.kFloats:
            return ImageOperator.execute(self)
        self.whole_image.pitch = self.x.pitch if self.formats.input_channels_last else 1
        self.kernels.reduce(
            k.kMean if self.pool.average else k.kMax, self.whole_image, self.x.floats(), self.y.floats(),
            self.node.scratch, self.context.threads[0],
        )
        return 0


register("pool2d")(Pool2d)
