"""Matrix products against weights that are packed once: fc and mul."""

import math

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.limits import within_limits

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport Finish, epilogue_of, finish_array, read_finish
from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport PlannedOperator, aligned_floats, float_address
from paddle_lite_py._native.values cimport Dims, Tensor, broadcast, differ, dims_of, fail, give_up, optional_floats

# Fluid's fc could pad its weights by this many rows and columns.
cdef Index WEIGHT_PADDING = 4


def limited_product(x, y):
    """x @ y, unless the result is beyond the limits."""
    if x.ndim > 1 and y.ndim > 1 and x.shape[-1] == y.shape[-2]:
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) if y.ndim > 2 else x.shape[:-2]
        within_limits((*batch, x.shape[-2], y.shape[-1]), x.dtype)
    return x @ y


cdef class Fc(PlannedOperator):
    """Beyond Paddle's, it takes `transpose_W`, WeightScale, ResidualData, `input_step` and an epilogue."""

    cdef readonly Finish parameters
    cdef k.Gemm gemm
    cdef Tensor* x
    cdef Tensor* matrix_source
    cdef Tensor* residual
    cdef Tensor* y
    cdef Index row_axes, depth, padding
    cdef bint transposed
    cdef double input_step
    # The shapes that the rows and the columns stand for.
    cdef Dims rows, columns
    cdef object weights, bias

    data_slots = ("Input", "ResidualData")
    lod_from = "Input"
    weight_slots = ("W", "WeightScale", "Bias")

    def prepare(self):
        attrs = self.attrs
        if self.choice("activation_type", "", ("", "relu")):
            attrs = {**attrs, "activation": "relu"}
        self.parameters = read_finish(attrs)
        self.gemm.epilogue, self.input_step = epilogue_of(self.parameters), attrs.get("input_step", 0)
        self.row_axes, self.transposed = self.attr("in_num_col_dims", 1), self.attr("transpose_W", False)
        self.padding = WEIGHT_PADDING if self.attr("padding_weights", False) else 0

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
        g.dots = self.kernels.choose_dots(self.context.offered_dots(self.input_step != 0), g.k, g.n)
        g.input_factor = 1 / self.input_step if self.input_step else 1
        self.node.scratch_floats = self.kernels.narrow_scratch(g.dots, g.k, g.n) * self.context.thread_count
        self.method_name, self.dots = "gemm", g.dots
        return 0

    cdef int place(self) except -1 nogil:
        return self.need_weights(0)

    cdef int load_weights(self) except -1:
        matrix = self.matrix()
        tag = ("matrix", matrix.shape, matrix.strides, self.input_step)
        self.weights = self.prepared(tag, self.weight_slots[:2], lambda: self.pack(matrix))
        self.bias = self.padded_vector("Bias", self.gemm.n)
        self.gemm.packed_b, self.gemm.epilogue.bias = float_address(self.weights), float_address(self.bias)
        return 0

    cdef pack(self, matrix):
        cdef k.MatrixSource source
        matrix = np.require(matrix, np.float32, "A")
        scale = self.column_scale(self.gemm.n, self.gemm.dots)
        source.data, source.column_scale = float_address(matrix), float_address(scale)
        source.taps, source.tap_stride, source.depth, source.n = 1, 0, self.gemm.k, self.gemm.n
        source.depth_stride, source.n_stride = matrix.strides[0] // 4, matrix.strides[1] // 4
        if self.gemm.dots != k.kFloatDots:
            packed = aligned_floats(self.kernels.narrow_packed_size(self.gemm.dots, source.depth, source.n))
            self.kernels.pack_narrow(self.gemm.dots, source, <float*>float_address(packed))
            return packed
        packed = aligned_floats(self.kernels.packed_size(source.depth, source.n))
        if source.n:
            self.kernels.pack_matrix(source, <float*>float_address(packed))
        return packed

    cdef int execute(self) except -1 nogil:
        self.gemm.a, self.gemm.c = self.x.floats(), self.y.floats()
        self.gemm.residual = optional_floats(self.residual)
        self.gemm.scratch = self.node.scratch
        self.kernels.gemm(self.gemm, self.context.threads[0])
        return 0

    def compute_general(self):
        x, matrix = self.input(self.data_slots[0]), self.matrix()
        y = limited_product(x.reshape(self.rows.product(), len(matrix)), matrix.astype(x.dtype, copy=False))
        if self.has_input("WeightScale"):
            y = y * self.input("WeightScale").ravel()
        if self.has_input("Bias"):
            y = y + self.input("Bias").ravel()
        y = y.reshape(tuple_of(self.rows + self.columns))
        self.set_output("Out", finish_array(self.parameters, y, self.optional_input("ResidualData")))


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
