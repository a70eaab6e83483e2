"""Matrix products against weights that are packed once: fc and mul."""

import math

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.limits import within_limits

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport Finish, epilogue_of, finish_array, read_finish
from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.image cimport describe_image, identity_window
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport PlannedOperator, aligned_floats, float_address
from paddle_lite_py._native.storage cimport agree_on_storage, multiplies_levels
from paddle_lite_py._native.values cimport (
    Dims, Tensor, broadcast, differ, dims_of, fail, give_up, kInt8, optional_floats,
)


cdef extern from "engine/stages.h" namespace "pl" nogil:
    Index stage_scratch(const k.Stage&, const k.Threads&)
    void run_stage(const k.Stage&, float* scratch, k.Threads&)


# Fluid's fc could pad its weights by this many rows and columns.
cdef Index WEIGHT_PADDING = 4
# Up to this many rows, reading the weights takes longer than widening them.
cdef Index MOST_ROWS_BOUND_BY_MEMORY = 8
cdef double TOP_LEVEL = 127
# The kernels round ties to even. A step this much smaller moves a tie just past the middle, away from zero.
cdef double TIES_AWAY = 1 - 2.0**-21


def limited_product(x, y):
    """x @ y, unless the result is beyond the limits."""
    if x.ndim > 1 and y.ndim > 1 and x.shape[-1] == y.shape[-2]:
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) if y.ndim > 2 else x.shape[:-2]
        within_limits((*batch, x.shape[-2], y.shape[-1]), x.dtype)
    return x @ y


cdef void _bind_rows(k.Image* image, Tensor* tensor) noexcept nogil:
    image.data, image.storage, image.step = tensor.floats(), tensor.storage, tensor.step


cdef class Fc(PlannedOperator):
    """Beyond Paddle's, it takes `transpose_W`, WeightScale, ResidualData, `input_step` and an epilogue.

    With `input_range`, the input is first rounded to 127 levels on each side of zero, of its own largest magnitude:
    that of the whole "tensor", or of each index of the last axis of "rows". Ties go to even, or `ties_away` from zero.
    """

    cdef readonly Finish parameters
    cdef k.Gemm gemm
    # A narrow kernel takes the rows as an image that is one pixel wide.
    cdef k.Conv narrow
    cdef Tensor* x
    cdef Tensor* matrix_source
    cdef Tensor* residual
    cdef Tensor* y
    cdef Index row_axes, depth, padding
    cdef bint transposed, has_post_affine, measures_input, measures_rows, ties_away
    cdef double input_step
    # The shapes that the rows and the columns stand for.
    cdef Dims rows, columns
    cdef object weights, bias, post_affine

    data_slots = ("Input", "ResidualData")
    lod_from = "Input"
    weight_slots = ("W", "WeightScale", "Bias", "PostScale", "PostShift")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        attrs = self.attrs
        if self.choice("activation_type", "", ("", "relu")):
            attrs = {**attrs, "activation": "relu"}
        self.parameters = read_finish(attrs)
        self.gemm.epilogue, self.input_step = epilogue_of(self.parameters), attrs.get("input_step", 0)
        self.row_axes, self.transposed = self.attr("in_num_col_dims", 1), self.attr("transpose_W", False)
        self.padding = WEIGHT_PADDING if self.attr("padding_weights", False) else 0
        input_range = self.choice("input_range", "", ("", "tensor", "rows"))
        self.measures_input, self.measures_rows = bool(input_range), input_range == "rows"
        self.ties_away = self.attr("ties_away", False)
        self.has_post_affine = bool(self.names_in(("PostScale", "PostShift")))

    cdef int connect(self) except -1:
        self.x, self.matrix_source = self.argument(self.data_slots[0]), self.argument(self.weight_slots[0])
        self.residual, self.y = self.optional_argument("ResidualData"), self.result("Out")
        return 0

    cdef int measure_weights(self) except -1 nogil:
        cdef Dims shape = self.matrix_source.shape
        if shape.rank != 2:
            fail("the weights have shape {}; expected rank 2", shape)
        if not shape.all_known():
            give_up()
        self.depth = max(shape[self.transposed] - self.padding, 0)
        self.columns = dims_of(max(shape[not self.transposed] - self.padding, 0))
        return 0

    def matrix(self):
        """The weights as [depth, columns]."""
        weights = self.input("W")
        if self.padding:
            weights = weights[: -self.padding, : -self.padding]
        return weights.T if self.transposed else weights

    cdef int infer(self) except -1 nogil:
        self.measure_weights()
        self.rows = self.x.shape.part(0, self.row_axes)
        if self.x.shape.rank == 0 or differ(self.x.shape.product(self.rows.rank), self.depth):
            fail("an input of shape {} does not have the {} features that the weights take", self.x.shape, self.depth)
        cdef Dims shape = self.rows + self.columns
        self.flops = 2.0 * max(shape.product(), 0) * max(self.depth, 0)
        if self.residual is not NULL:
            broadcast(shape, self.residual.shape, shape)
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef k.Gemm* g = &self.gemm
        if self.depth == 0 or not self.takes_floats():
            return self.use_numpy()
        if self.residual is not NULL and self.residual.shape != self.rows + self.columns:
            return self.use_numpy()
        g.m, g.k, g.n = self.rows.product(), self.depth, self.columns.product()
        g.lda, g.ldc, g.ldr = g.k, g.n, g.n
        self.plan_narrow()
        self.method_name, self.dots = "gemm", self.narrow.dots
        g.paired = self.dots == k.kFloatDots and self.context.pairs_products and self.kernels.pairing_pays(g.k, g.n)
        if g.paired:
            self.node.scratch_floats = self.kernels.paired_scratch(g.m, g.k, g.n) * self.context.thread_count
        if self.dots == k.kFloatDots:
            return self.use_numpy() if self.has_post_affine or self.measures_input else 0
        agree_on_storage(&self.narrow, <Tensor*>NULL if self.measures_input else self.x, self.residual, self.y)
        self.node.scratch_floats = stage_scratch(self.narrow, self.context.threads[0]) + g.m * self.measures_input
        return 0

    cdef int offered_dots(self) noexcept nogil:
        cdef bint has_levels = self.matrix_source.dtype == kInt8
        if has_levels and (self.input_step > 0 or self.measures_input):
            return self.context.offered_dots(True)
        if self.measures_input:
            return k.kFloatDots
        if has_levels and self.gemm.m <= MOST_ROWS_BOUND_BY_MEMORY:
            return k.kInt8Weights
        return self.context.offered_dots(False)

    cdef void plan_narrow(self) noexcept nogil:
        cdef k.Conv* conv = &self.narrow
        conv.images = conv.groups = conv.upscale = 1
        conv.method, conv.epilogue = k.kGathered, epilogue_of(self.parameters)
        conv.epilogue.bias = self.gemm.epilogue.bias
        identity_window(&conv.y)
        identity_window(&conv.x)
        describe_image(&conv.input, self.gemm.m, 1, self.gemm.k)
        describe_image(&conv.out, self.gemm.m, 1, self.gemm.n)
        conv.residual = conv.out
        self.kernels.choose_narrow(conv[0], self.offered_dots(), self.has_post_affine or self.measures_input)
        if self.measures_input:
            conv.input_step = TIES_AWAY if self.ties_away else 1
        else:
            conv.input_step = self.input_step if multiplies_levels(conv.dots) else 1

    cdef int place(self) except -1 nogil:
        return self.need_weights(self.dots)

    cdef int load_weights(self) except -1:
        matrix = self.matrix()
        input_step = 1 if self.measures_input else self.narrow.input_step
        tag = ("matrix", matrix.shape, matrix.strides, self.dots, input_step, self.gemm.paired)
        self.weights = self.prepared(tag, self.weight_slots[:2], lambda: self.pack(matrix, input_step))
        self.bias = self.padded_vector("Bias", self.gemm.n)
        self.post_affine = self.load_post_affine(&self.narrow.post_scale, &self.narrow.post_shift, self.gemm.n)
        self.gemm.packed_b = self.narrow.weights = float_address(self.weights)
        self.gemm.epilogue.bias = self.narrow.epilogue.bias = float_address(self.bias)
        return 0

    cdef pack(self, matrix, float input_step):
        cdef k.MatrixSource source
        matrix = np.require(matrix, np.float32, "A")
        scale = self.padded_vector("WeightScale", self.gemm.n)
        source.data, source.column_scale = float_address(matrix), float_address(scale)
        source.taps, source.tap_stride, source.depth, source.n = 1, 0, self.gemm.k, self.gemm.n
        source.depth_stride, source.n_stride = matrix.strides[0] // 4, matrix.strides[1] // 4
        if self.dots != k.kFloatDots:
            return self.pack_narrow(&self.narrow, source, scale, input_step)
        if self.gemm.paired:
            packed = aligned_floats(self.kernels.paired_size(source.depth, source.n))
            self.kernels.pack_paired(source, <float*>float_address(packed))
            return packed
        packed = aligned_floats(self.kernels.packed_size(source.depth, source.n))
        if source.n:
            self.kernels.pack_matrix(source, <float*>float_address(packed))
        return packed

    cdef int execute(self) except -1 nogil:
        if self.dots != k.kFloatDots:
            return self.execute_narrow()
        self.gemm.a, self.gemm.c = self.x.floats(), self.y.floats()
        self.gemm.residual, self.gemm.scratch = optional_floats(self.residual), self.node.scratch
        self.kernels.gemm(self.gemm, self.context.threads[0])
        return 0

    cdef int execute_narrow(self) except -1 nogil:
        cdef k.Conv* conv = &self.narrow
        cdef float* row_steps = self.node.scratch + stage_scratch(conv[0], self.context.threads[0])
        _bind_rows(&conv.input, self.x)
        _bind_rows(&conv.out, self.y)
        if self.residual is not NULL:
            _bind_rows(&conv.residual, self.residual)
        if self.measures_input:
            self.kernels.measure_rows(self.x.floats(), self.gemm.m, self.gemm.k, self.ranges(), row_steps)
            conv.row_steps = row_steps
        run_stage(conv[0], self.node.scratch, self.context.threads[0])
        return 0

    cdef Index ranges(self) noexcept nogil:
        """How many ranges `input_range` measures. Each serves every so many rows."""
        if self.measures_rows and self.rows.rank:
            return self.rows[-1]
        return 1

    cdef rounded_by_own_range(self, x):
        groups = x.reshape(-1, self.ranges(), self.depth)
        steps = np.abs(groups).max((0, 2), keepdims=True, initial=0) / x.dtype.type(TOP_LEVEL)
        levels = groups / np.where(steps > 0, steps * (TIES_AWAY if self.ties_away else 1), 1)
        return np.rint(levels) * steps

    def compute_general(self):
        x, matrix = self.input(self.data_slots[0]), self.matrix()
        x = self.rounded_by_own_range(x) if self.measures_input and x.size else x
        y = limited_product(x.reshape(self.rows.product(), len(matrix)), matrix.astype(x.dtype, copy=False))
        if self.has_input("WeightScale"):
            y = y * self.input("WeightScale").ravel()
        if self.has_input("Bias"):
            y = y + self.input("Bias").ravel()
        y = y.reshape(tuple_of(self.rows + self.columns))
        self.set_output("Out", finish_array(self.parameters, y, self.optional_input("ResidualData"), self))


cdef class Mul(Fc):
    cdef Index depth_axes

    data_slots = ("X",)
    lod_from = "X"
    weight_slots = ("Y", "WeightScale", "Bias")

    def prepare(self):
        super().prepare()
        self.row_axes, self.depth_axes = self.attr("x_num_col_dims", 1), self.attr("y_num_col_dims", 1)

    cdef int measure_weights(self) except -1 nogil:
        self.depth = self.matrix_source.shape.product(0, self.depth_axes)
        self.columns = self.matrix_source.shape.part(self.depth_axes)
        return 0

    def matrix(self):
        weights = self.input("Y")
        return weights.reshape(math.prod(weights.shape[: self.depth_axes]), math.prod(weights.shape[self.depth_axes :]))


register("fc")(Fc)
register("mul")(Mul)
