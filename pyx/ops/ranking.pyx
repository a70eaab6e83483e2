"""The largest or smallest items along an axis. Equal ones keep their order."""

from libc.stdint cimport INT32_MAX

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.locking import importing

from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.items cimport span_axes
from paddle_lite_py._native.kernels cimport Axis, Index, Threads
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, Value, fail, kFloat32, kInt32, kInt64, known, repeated,
)

cdef extern from "ops/ranks.h" namespace "pl" nogil:
    void arg_extreme(const Axis& axis, const Value& x, bint largest, Value& out, Threads& threads)
    Index top_k_scratch(Index k)
    void top_k(const Axis& axis, const Value& x, Index k, bint largest, Value* values, Value* positions, float* scratch)


cdef class Ranking(PlannedOperator):
    cdef Tensor* x
    cdef Numbers given_axis
    cdef Index axis
    cdef Axis span
    cdef bint largest

    cdef int connect(self) except -1:
        self.x, self.given_axis = self.argument("X"), self.numbers("axis", (), -1)
        return 0

    cdef int plan(self) except -1 nogil:
        return 0 if self.x.dtype in (kInt32, kInt64, kFloat32) and self.span.length <= INT32_MAX else self.use_numpy()

    cdef rows(self):
        return self.input("X").reshape(self.span.outer, self.span.length, self.span.inner)


cdef class ArgExtreme(Ranking):
    """The first position of the extreme. Unlike the sorting operators, these pass over NaN."""

    cdef Tensor* out
    cdef Dims shape
    cdef int dtype
    cdef bint flattens, keeps_dims

    lod_from = None

    def prepare(self):
        self.largest, self.dtype = self.type == "arg_max", self.dtype_code("dtype", kInt64)
        self.flattens, self.keeps_dims = self.attr("flatten", False), self.attr("keepdims", False)

    cdef int connect(self) except -1:
        self.out = self.result("Out")
        return Ranking.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        cdef Index first = 0 if self.flattens else self.given_axis.read_axis(shape.rank)
        cdef Index last = shape.rank if self.flattens else first + 1
        self.span = span_axes(shape, first, last)
        if self.span.length == 0:
            fail("the axis is empty")
        self.shape = shape.part(0, first) + repeated(1, last - first if self.keeps_dims else 0) + shape.part(last)
        return self.declare(self.out, self.shape, self.dtype)

    cdef int plan(self) except -1 nogil:
        return Ranking.plan(self) if self.dtype in (kInt32, kInt64) else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        arg_extreme(self.span, self.x[0], self.largest, self.out[0], self.context.threads[0])
        return 0

    def compute_general(self):
        rows = self.rows()
        holds = rows == (np.fmax if self.largest else np.fmin).reduce(rows, 1, keepdims=True)
        holds[:, -1] = True
        self.set_output("Out", holds.argmax(1).reshape(tuple_of(self.shape)))


cdef class TopK(Ranking):
    """NaN is above every number. The result is always sorted, which `sorted=False` allows."""

    cdef Tensor* values
    cdef Tensor* positions
    cdef Numbers given_k
    cdef Dims shape
    cdef Index k

    def prepare(self):
        self.largest = self.attr("largest", True)

    cdef int connect(self) except -1:
        self.values, self.positions = self.optional_result("Out"), self.optional_result("Indices")
        self.given_k = self.numbers("k", ("K",), 1)
        return Ranking.connect(self)

    cdef int infer(self) except -1 nogil:
        self.shape = self.x.shape
        self.axis = self.given_axis.read_axis(self.shape.rank)
        self.span = span_axes(self.shape, self.axis, self.axis + 1)
        self.given_k.read_one(self.k)
        cdef Index least = self.shape.rank == 0
        if known(self.k) and (self.k < least or (known(self.span.length) and self.k > self.span.length)):
            fail("k is {}, but the axis has {} elements", self.k, self.span.length)
        if self.shape.rank:
            self.shape[self.axis] = self.k
        self.declare(self.values, self.shape, self.x.dtype)
        return self.declare(self.positions, self.shape, kInt64)

    cdef int plan(self) except -1 nogil:
        self.node.scratch_floats = top_k_scratch(self.k)
        return Ranking.plan(self)

    cdef int execute(self) except -1 nogil:
        top_k(self.span, self.x[0], self.k, self.largest, self.values, self.positions, self.node.scratch)
        return 0

    def compute_general(self):
        with importing:
            from paddle_lite_py.ops.sorting import first_in_order

        rows, shape = self.rows().swapaxes(1, 2), tuple_of(self.shape)
        positions = first_in_order(rows, self.k, self.largest)
        self.set_output("Out", np.take_along_axis(rows, positions, 2).swapaxes(1, 2).reshape(shape))
        self.set_output("Indices", positions.swapaxes(1, 2).reshape(shape))


register("arg_max", "arg_min")(ArgExtreme)
register("top_k", "top_k_v2")(TopK)
