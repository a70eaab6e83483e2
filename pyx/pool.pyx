"""Pooling over two axes."""

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.windows import PADDING_ALGORITHMS, resolve_padding

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.image cimport ImageOperator
from paddle_lite_py._native.planned cimport floats_of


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


register("pool2d")(Pool2d)
