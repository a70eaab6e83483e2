"""Reductions, softmax and layer normalisation."""

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.operator cimport normalize_axis
from paddle_lite_py._native.planned cimport PlannedOperator, Value, float_address, floats_of, optional_floats, product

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


cdef int _span_axes(k.Axis* axis, tuple shape, Index begin, Index end) except -1:
    axis.outer, axis.length, axis.inner = product(shape, 0, begin), product(shape, begin, end), product(shape, end)
    axis.pitch = axis.inner
    return 0


cdef class Reduction(PlannedOperator):
    cdef int kind
    cdef k.Axis axis
    cdef Value x, y

    def prepare(self):
        self.kind = REDUCTIONS[self.type][0]
        self.plannable = self.kind >= 0

    def geometry(self):
        return self.kind, self.axis.outer, self.axis.length, self.axis.inner

    cdef list axes(self, Index rank):
        given = self.ints("dim", default=[0])
        if self.attr("reduce_all", False) or not given or rank == 0:
            return list(range(rank))
        return sorted({normalize_axis(axis, rank) for axis in given})

    cdef int plan(self) except -1:
        self.x = self.floats("X")
        shape = self.x.shape
        axes = self.axes(len(shape))
        adjacent = axes and axes[-1] - axes[0] + 1 == len(axes)
        if self.kind < 0 or not adjacent or not self.x.size or self.dtype_attr("out_dtype", np.float32) != np.float32:
            self.decline()
        _span_axes(&self.axis, shape, axes[0], axes[-1] + 1)
        kept = (1,) * len(axes) if self.attr("keep_dim", False) else ()
        self.y = self.result("Out", shape[: axes[0]] + kept + shape[axes[-1] + 1 :])
        self.reserve(self.kernels.reduce_scratch(self.axis))
        return 0

    cdef int execute(self) except -1 nogil:
        self.kernels.reduce(
            self.kind, self.axis, floats_of(self.x), floats_of(self.y), self.scratch, self.context.threads[0]
        )
        return 0

    def compute_general(self):
        x = self.input("X")
        widened = self.type == "reduce_sum" and x.dtype in (np.bool_, np.int32)
        dtype = np.bool_ if self.type in ("reduce_all", "reduce_any") else np.int64 if widened else x.dtype
        dtype = self.dtype_attr("out_dtype", dtype)
        axes, keep = tuple(self.axes(x.ndim)), self.attr("keep_dim", False)
        if self.kind == k.kMean and not x.size:
            out = x.sum(axes, keepdims=keep) * np.nan
        else:
            out = REDUCTIONS[self.type][1](x.astype(dtype, copy=False), axes, keepdims=keep)
        self.set_output("Out", np.asarray(out).astype(dtype, copy=False))


def softmax(x, axis):
    """As the kernel, which stops the distance from the maximum at 64, and makes a row that is all -inf uniform."""
    weights = np.exp(np.maximum(x - x.max(axis, keepdims=True, initial=np.finfo(x.dtype).min), -64))
    return weights / weights.sum(axis, keepdims=True)


cdef class Softmax(PlannedOperator):
    cdef k.Axis axis
    cdef Value x, y

    cdef int plan(self) except -1:
        self.x = self.floats("X")
        if not self.x.shape:
            self.decline()
        axis = normalize_axis(self.attr("axis", -1), len(self.x.shape))
        _span_axes(&self.axis, self.x.shape, axis, axis + 1)
        self.y = self.result("Out", self.x.shape)
        return 0

    def geometry(self):
        return self.axis.outer, self.axis.length, self.axis.inner

    cdef int execute(self) except -1 nogil:
        self.kernels.softmax(self.axis, floats_of(self.x), floats_of(self.y), self.context.threads[0])
        return 0

    def compute_general(self):
        x = self.input("X")
        axis = normalize_axis(self.attr("axis", -1), x.ndim)
        self.set_output("Out", softmax(x, axis) if x.ndim else np.ones_like(x))


cdef class LayerNorm(PlannedOperator):
    cdef k.LayerNorm args
    cdef Value x, y, mean, variance
    cdef object scale, bias

    cdef int plan(self) except -1:
        cdef k.LayerNorm* args = &self.args
        self.x = self.floats("X")
        axis = normalize_axis(self.attr("begin_norm_axis", 1), len(self.x.shape))
        args.rows, args.length = product(self.x.shape, 0, axis), product(self.x.shape, axis)
        args.epsilon = self.attr("epsilon", 1e-5)
        self.scale, self.bias = self.padded_vector("Scale", args.length), self.padded_vector("Bias", args.length)
        args.scale, args.bias = float_address(self.scale), float_address(self.bias)
        self.y = self.result("Y", self.x.shape)
        self.mean = self.result("Mean", (args.rows,)) if self.has_output("Mean") else None
        self.variance = self.result("Variance", (args.rows,)) if self.has_output("Variance") else None
        return 0

    def geometry(self):
        return self.args.rows, self.args.length, self.args.epsilon

    cdef int execute(self) except -1 nogil:
        self.args.x, self.args.y = floats_of(self.x), floats_of(self.y)
        self.args.mean = optional_floats(self.mean)
        self.args.variance = optional_floats(self.variance)
        self.kernels.layer_norm(self.args, self.context.threads[0])
        return 0


register(*REDUCTIONS)(Reduction)
register("softmax")(Softmax)
register("layer_norm")(LayerNorm)
