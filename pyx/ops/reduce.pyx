"""Reductions, running sums, softmax and layer normalisation."""

from libc.math cimport INFINITY, logf

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.locking import importing

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native cimport transformer as t
from paddle_lite_py._native.activation cimport fused_activation
from paddle_lite_py._native.cell cimport numpy_dtype
from paddle_lite_py._native.items cimport RowKernel, cast_kernel, map_items, span_axes
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport LayerNormParameters, ReductionParameters
from paddle_lite_py._native.planned cimport PlannedOperator, float_address
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, Value, axis_of, dims_of, kBool, kFloat32, kInt32, kInt64, kUnknownDType, optional_floats,
    repeated,
)

cdef extern from "ops/folds.h" namespace "pl" nogil:
    enum:
        kProduct, kAll, kAny

    ctypedef void (*FoldKernel)(const k.Axis& axis, const char* x, char* out) noexcept

    FoldKernel fold_kernel(int kind, int dtype)
    void running_sum(const k.Axis& axis, const Value& x, Value& out, bint backwards, bint exclusive)

# Paddle's softmax stops the distance from the maximum here.
cdef float LEAST_EXPONENT = -64

cdef dict REDUCTIONS = {
    "reduce_sum": (k.kSum, np.sum),
    "reduce_mean": (k.kMean, np.mean),
    "reduce_max": (k.kMax, np.max),
    "reduce_amax": (k.kMax, np.max),
    "reduce_min": (k.kMin, np.min),
    "reduce_amin": (k.kMin, np.min),
    "reduce_prod": (kProduct, np.prod),
    "reduce_all": (kAll, np.all),
    "reduce_any": (kAny, np.any),
}


cdef class Reduction(PlannedOperator):
    cdef readonly ReductionParameters parameters
    cdef Tensor* x
    cdef Tensor* y
    cdef Numbers axes
    cdef bint over_all, keeps_dims, widens
    cdef int dtype
    # 1 for each axis that goes, else 0.
    cdef Dims reduced
    # Where there is no SIMD kernel. The input is first cast, unless it has the type of the result.
    cdef FoldKernel fold
    cdef RowKernel cast

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.parameters.kind = REDUCTIONS[self.type][0]
        self.over_all, self.keeps_dims = self.attr("reduce_all", False), self.attr("keep_dim", False)
        self.dtype = self.dtype_code("out_dtype", kBool if self.type in ("reduce_all", "reduce_any") else kUnknownDType)
        self.widens = self.type == "reduce_sum"

    cdef int connect(self) except -1:
        self.x, self.y, self.axes = self.argument("X"), self.result("Out"), self.numbers("dim", (), [0])
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims axes, shape
        cdef int rank = self.x.shape.rank, dtype = self.dtype
        if rank and not self.over_all:
            self.axes.read(axes)
        self.reduced = repeated(axes.rank == 0, rank)
        for position in range(axes.rank):
            self.reduced[axis_of(axes[position], rank)] = 1
        for axis in range(rank):
            if not self.reduced[axis] or self.keeps_dims:
                shape.push(1 if self.reduced[axis] else self.x.shape[axis])
        if dtype == kUnknownDType:
            dtype = kInt64 if self.widens and self.x.dtype in (kBool, kInt32) else self.x.dtype
        return self.declare(self.y, shape, dtype)

    cdef int plan(self) except -1 nogil:
        cdef Index begin = self.reduced.find(1), end = begin + self.reduced.count(1)
        if self.reduced.part(begin, end).count(0) or not self.x.size:
            return self.use_numpy()
        self.parameters.axis = span_axes(self.x.shape, begin, end)
        self.fold = fold_kernel(self.parameters.kind, self.y.dtype)
        self.cast = NULL
        if self.fold is not NULL:
            return 0 if self.x.dtype == self.y.dtype else self.plan_cast()
        if self.parameters.kind >= kProduct or not self.takes_floats() or self.y.dtype != kFloat32:
            return self.use_numpy()
        self.node.scratch_floats = self.kernels.reduce_scratch(self.parameters.axis)
        return 0

    cdef int plan_cast(self) except -1 nogil:
        self.cast = cast_kernel(self.x.dtype, self.y.dtype)
        self.node.scratch_floats = self.x.size * self.y.item_size // sizeof(float) + 1
        return self.use_numpy() if self.cast is NULL else 0

    cdef int execute(self) except -1 nogil:
        cdef char* items = self.x.data if self.cast is NULL else <char*>self.node.scratch
        if self.cast is not NULL:
            map_items(self.cast, self.x.data, items, self.x.size)
        if self.fold is not NULL:
            self.fold(self.parameters.axis, items, self.y.data)
            return 0
        self.kernels.reduce(
            self.parameters.kind, self.parameters.axis, self.x.floats(), self.y.floats(), self.node.scratch,
            self.context.threads[0],
        )
        return 0

    def compute_general(self):
        x, dtype = self.input("X"), numpy_dtype(self.y.dtype)
        axes = tuple([axis for axis in range(self.reduced.rank) if self.reduced[axis]])
        if self.parameters.kind == k.kMean and not x.size:
            out = x.sum(axes, keepdims=self.keeps_dims) * np.nan
        else:
            out = REDUCTIONS[self.type][1](x.astype(dtype, copy=False), axes, keepdims=self.keeps_dims)
        self.set_output("Out", out)


cdef class Cumsum(PlannedOperator):
    cdef Tensor* x
    cdef Tensor* y
    cdef Numbers given_axis
    cdef k.Axis span
    cdef bint flattens, backwards, exclusive

    def prepare(self):
        self.flattens, self.backwards = self.attr("flatten", False), self.attr("reverse", False)
        self.exclusive = self.attr("exclusive", False)

    cdef int connect(self) except -1:
        self.x, self.y, self.given_axis = self.argument("X"), self.result("Out"), self.numbers("axis", (), -1)
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = dims_of(self.x.size) if self.flattens else self.x.shape
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Index axis = self.given_axis.read_axis(self.y.shape.rank)
        self.span = span_axes(self.y.shape, axis, axis + 1)
        return 0 if self.x.dtype in (kInt32, kInt64, kFloat32) else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        running_sum(self.span, self.x[0], self.y[0], self.backwards, self.exclusive)
        return 0

    def compute_general(self):
        with importing:
            from paddle_lite_py.ops.scans import scan

        self.set_output("Out", scan(self, np.add, "axis"))


def softmax(x, axis):
    """As the kernel, which stops the distance from the maximum at 64, and makes a row that is all -inf uniform."""
    weights = np.exp(np.maximum(x - x.max(axis, keepdims=True, initial=np.finfo(x.dtype).min), LEAST_EXPONENT))
    return weights / weights.sum(axis, keepdims=True)


cdef class AlongAxis(PlannedOperator):
    """Works along one axis of X, and keeps its shape and data type."""

    cdef Tensor* x
    cdef Tensor* y
    cdef Numbers given_axis
    cdef Index axis

    cdef int connect(self) except -1:
        self.x, self.y, self.given_axis = self.argument("X"), self.result("Out"), self.numbers("axis", (), -1)
        return 0

    cdef int infer(self) except -1 nogil:
        self.axis = self.given_axis.read_axis(self.x.shape.rank)
        return self.declare(self.y, self.x.shape, self.x.dtype)


cdef class Softmax(AlongAxis):
    cdef readonly k.Axis parameters

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    cdef int plan(self) except -1 nogil:
        self.parameters = span_axes(self.x.shape, self.axis, self.axis + 1)
        return 0 if self.x.shape.rank and self.takes_floats() else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        t.transformer_kernels(self.kernels).softmax(
            self.parameters, self.x.floats(), self.y.floats(), self.context.threads[0]
        )
        return 0

    def compute_general(self):
        x = self.input("X")
        self.set_output("Out", softmax(x, self.axis) if x.ndim else np.ones_like(x))


def log_softmax(x, axis):
    shifted = np.maximum(x - x.max(axis, keepdims=True, initial=-np.inf), LEAST_EXPONENT)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), x.dtype)


cdef class LogSoftmax(AlongAxis):
    cdef readonly k.Axis parameters
    # Takes one number for each row from the items of that row.
    cdef k.Loop by_rows
    cdef k.Activation identity, limited, exponential

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.identity = self.limited = fused_activation({})
        self.exponential = fused_activation({"activation": "exp"})
        self.limited.kind, self.limited.low, self.limited.high = k.kClamp, LEAST_EXPONENT, INFINITY

    cdef int plan(self) except -1 nogil:
        cdef k.Axis span = span_axes(self.x.shape, self.axis, self.axis + 1)
        cdef k.Loop* loop = &self.by_rows
        self.parameters, loop.rank = span, 3
        loop.dims[0], loop.dims[1], loop.dims[2] = span.outer, span.length, span.inner
        for operand in range(3):
            loop.strides[operand][0] = span.inner if operand == 2 else span.length * span.inner
            loop.strides[operand][1] = 0 if operand == 2 else span.inner
            loop.strides[operand][2] = 1
        self.node.scratch_floats = self.x.size + span.outer * span.inner + self.kernels.reduce_scratch(span)
        return 0 if self.x.shape.rank and self.takes_floats() else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        cdef Index row, rows = self.parameters.outer * self.parameters.inner
        cdef float* y = self.y.floats()
        cdef float* weights = self.node.scratch
        cdef float* totals = weights + self.x.size
        cdef k.Threads* threads = self.context.threads
        self.kernels.reduce(k.kMax, self.parameters, self.x.floats(), totals, totals + rows, threads[0])
        self.kernels.binary(k.kSubtract, self.by_rows, self.x.floats(), totals, y, self.limited, threads[0])
        self.kernels.activate(self.exponential, y, weights, self.x.size, threads[0])
        self.kernels.reduce(k.kSum, self.parameters, weights, totals, totals + rows, threads[0])
        for row in range(rows):
            totals[row] = logf(totals[row])
        self.kernels.binary(k.kSubtract, self.by_rows, y, totals, y, self.identity, threads[0])
        return 0

    def compute_general(self):
        x = self.input("X")
        self.set_output("Out", log_softmax(x, self.axis) if x.ndim else np.zeros_like(x))


cdef class LayerNorm(PlannedOperator):
    """Beyond Paddle's, it takes `centered`, without which it is RMS norm."""

    cdef readonly LayerNormParameters parameters
    cdef t.LayerNorm args
    cdef Index first_axis
    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* mean
    cdef Tensor* variance
    cdef object scale, bias

    weight_slots = ("Scale", "Bias")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.first_axis, self.parameters.epsilon = self.attr("begin_norm_axis", 1), self.attr("epsilon", 1e-5)
        self.parameters.centered = self.args.centered = self.attr("centered", True)

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Y")
        self.mean, self.variance = self.optional_result("Mean"), self.optional_result("Variance")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Index axis = axis_of(self.first_axis, self.x.shape.rank)
        self.parameters.rows, self.parameters.length = self.x.shape.product(0, axis), self.x.shape.product(axis)
        self.declare(self.mean, dims_of(self.parameters.rows), self.x.dtype)
        self.declare(self.variance, dims_of(self.parameters.rows), self.x.dtype)
        return self.declare(self.y, self.x.shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef LayerNormParameters* given = &self.parameters
        self.args.rows, self.args.length, self.args.epsilon = given.rows, given.length, given.epsilon
        return 0 if self.takes_floats() else self.use_numpy()

    cdef int place(self) except -1 nogil:
        return self.need_weights(self.args.length)

    cdef int load_weights(self) except -1:
        self.scale = self.padded_vector("Scale", self.args.length)
        self.bias = self.padded_vector("Bias", self.args.length)
        self.args.scale, self.args.bias = float_address(self.scale), float_address(self.bias)
        return 0

    cdef int execute(self) except -1 nogil:
        self.args.x, self.args.y = self.x.floats(), self.y.floats()
        self.args.mean, self.args.variance = optional_floats(self.mean), optional_floats(self.variance)
        t.transformer_kernels(self.kernels).layer_norm(self.args, self.context.threads[0])
        return 0


register(*REDUCTIONS)(Reduction)
register("cumsum")(Cumsum)
register("softmax")(Softmax)
register("log_softmax")(LogSoftmax)
register("layer_norm")(LayerNorm)
