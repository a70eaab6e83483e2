"""Reductions, softmax and layer normalisation."""

import numpy as np

from paddle_lite_py._native.operator import register

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.cell cimport numpy_dtype
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport PlannedOperator, float_address
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, axis_of, dims_of, kBool, kFloat32, kInt32, kInt64, kUnknownDType, optional_floats, repeated,
)

cdef dict REDUCTIONS = {
    "reduce_sum": (k.kSum, np.sum),
    "reduce_mean": (k.kMean, np.mean),
    "reduce_max": (k.kMax, np.max),
    "reduce_amax": (k.kMax, np.max),
    "reduce_min": (k.kMin, np.min),
    "reduce_amin": (k.kMin, np.min),
    "reduce_prod": (-1, np.prod),
    "reduce_all": (-1, np.all),
    "reduce_any": (-1, np.any),
}


cdef k.Axis _span_axes(Dims shape, Index begin, Index end) noexcept nogil:
    return k.Axis(shape.product(0, begin), shape.product(begin, end), shape.product(end), shape.product(end))


cdef struct ReductionParameters:
    int kind
    k.Axis axis


cdef class Reduction(PlannedOperator):
    cdef readonly ReductionParameters parameters
    cdef Tensor* x
    cdef Tensor* y
    cdef Numbers axes
    cdef bint over_all, keeps_dims, widens
    cdef int dtype
    # 1 for each axis that goes, else 0.
    cdef Dims reduced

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
        cdef bint adjacent = begin < end and not self.reduced.part(begin, end).count(0)
        if self.parameters.kind < 0 or not adjacent or not self.x.size:
            return self.use_numpy()
        if not self.takes_floats() or self.y.dtype != kFloat32:
            return self.use_numpy()
        self.parameters.axis = _span_axes(self.x.shape, begin, end)
        self.node.scratch_floats = self.kernels.reduce_scratch(self.parameters.axis)
        return 0

    cdef int execute(self) except -1 nogil:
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


def softmax(x, axis):
    """As the kernel, which stops the distance from the maximum at 64, and makes a row that is all -inf uniform."""
    weights = np.exp(np.maximum(x - x.max(axis, keepdims=True, initial=np.finfo(x.dtype).min), -64))
    return weights / weights.sum(axis, keepdims=True)


cdef class Softmax(PlannedOperator):
    cdef readonly k.Axis parameters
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

    cdef int plan(self) except -1 nogil:
        self.parameters = _span_axes(self.x.shape, self.axis, self.axis + 1)
        return 0 if self.x.shape.rank and self.takes_floats() else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        self.kernels.softmax(self.parameters, self.x.floats(), self.y.floats(), self.context.threads[0])
        return 0

    def compute_general(self):
        x = self.input("X")
        self.set_output("Out", softmax(x, self.axis) if x.ndim else np.ones_like(x))


cdef struct LayerNormParameters:
    Index rows, length
    float epsilon


cdef class LayerNorm(PlannedOperator):
    cdef readonly LayerNormParameters parameters
    cdef k.LayerNorm args
    cdef Index first_axis
    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* mean
    cdef Tensor* variance
    cdef object scale, bias

    weight_slots = ("Scale", "Bias")

    def prepare(self):
        self.first_axis, self.parameters.epsilon = self.attr("begin_norm_axis", 1), self.attr("epsilon", 1e-5)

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
        self.scale, self.bias = self.padded_vector("Scale", self.args.length), self.padded_vector("Bias", self.args.length)
        self.args.scale, self.args.bias = float_address(self.scale), float_address(self.bias)
        return 0

    cdef int execute(self) except -1 nogil:
        self.args.x, self.args.y = self.x.floats(), self.y.floats()
        self.args.mean, self.args.variance = optional_floats(self.mean), optional_floats(self.variance)
        self.kernels.layer_norm(self.args, self.context.threads[0])
        return 0


register(*REDUCTIONS)(Reduction)
register("softmax")(Softmax)
register("layer_norm")(LayerNorm)
