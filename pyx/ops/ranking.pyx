"""The largest or smallest items along an axis. Equal ones keep their order."""

cimport cython
from libc.math cimport expf
from libc.stdint cimport INT32_MAX, int64_t

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.locking import importing

from paddle_lite_py._native.activation cimport fused_activation
from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.items cimport span_axes
from paddle_lite_py._native.kernels cimport Activation, Axis, Index, Loop, Threads, kSubtract, kSum
from paddle_lite_py._native.parameters cimport RankingParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, Value, fail, kFloat32, kInt32, kInt64, known, repeated,
)

cdef extern from "ops/ranks.h" namespace "pl" nogil:
    void arg_extreme(const Axis& axis, const Value& x, bint largest, Value& out, Threads& threads)
    Index first_largest "pl::first_extreme<true, float>"(const float* x, Index length, Index step)
    Index top_k_scratch(Index k)
    void top_k(const Axis& axis, const Value& x, Index k, bint largest, Value* values, Value* positions, float* scratch)

# So many exponentials are summed at a time, and stay in the first-level cache.
cdef Index EXPONENTIALS_AT_ONCE = 2048


cdef class Ranking(PlannedOperator):
    cdef Tensor* x
    cdef Numbers given_axis
    cdef Index axis
    cdef readonly RankingParameters parameters

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    cdef int connect(self) except -1:
        self.x, self.given_axis = self.argument("X"), self.numbers("axis", (), -1)
        return 0

    cdef int plan(self) except -1 nogil:
        cdef bint is_short = self.parameters.span.length <= INT32_MAX
        return 0 if self.x.dtype in (kInt32, kInt64, kFloat32) and is_short else self.use_numpy()

    cdef rows(self):
        cdef Axis span = self.parameters.span
        return self.input("X").reshape(span.outer, span.length, span.inner)


cdef class ArgExtreme(Ranking):
    """The first position of the extreme. Unlike the sorting operators, these pass over NaN."""

    cdef Tensor* out
    cdef Dims shape
    cdef int dtype
    cdef bint flattens, keeps_dims

    lod_from = None

    def prepare(self):
        self.parameters.largest, self.parameters.k = self.type == "arg_max", 1
        self.dtype = self.dtype_code("dtype", kInt64)
        self.flattens, self.keeps_dims = self.attr("flatten", False), self.attr("keepdims", False)

    cdef int connect(self) except -1:
        self.out = self.result("Out")
        return Ranking.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        cdef Index first = 0 if self.flattens else self.given_axis.read_axis(shape.rank)
        cdef Index last = shape.rank if self.flattens else first + 1
        self.parameters.span = span_axes(shape, first, last)
        if self.parameters.span.length == 0:
            fail("the axis is empty")
        self.shape = shape.part(0, first) + repeated(1, last - first if self.keeps_dims else 0) + shape.part(last)
        return self.declare(self.out, self.shape, self.dtype)

    cdef int plan(self) except -1 nogil:
        return Ranking.plan(self) if self.dtype in (kInt32, kInt64) else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        arg_extreme(self.parameters.span, self.x[0], self.parameters.largest, self.out[0], self.context.threads[0])
        return 0

    def compute_general(self):
        rows = self.rows()
        holds = rows == (np.fmax if self.parameters.largest else np.fmin).reduce(rows, 1, keepdims=True)
        holds[:, -1] = True
        self.set_output("Out", holds.argmax(1).reshape(tuple_of(self.shape)))


cdef class TopK(Ranking):
    """NaN is above every number. The result is always sorted, which `sorted=False` allows."""

    cdef Tensor* values
    cdef Tensor* positions
    cdef Numbers given_k
    cdef Dims shape

    def prepare(self):
        self.parameters.largest = self.attr("largest", True)

    cdef int connect(self) except -1:
        self.values, self.positions = self.optional_result("Out"), self.optional_result("Indices")
        self.given_k = self.numbers("k", ("K",), 1)
        return Ranking.connect(self)

    cdef int infer(self) except -1 nogil:
        self.shape = self.x.shape
        self.axis = self.given_axis.read_axis(self.shape.rank)
        self.parameters.span = span_axes(self.shape, self.axis, self.axis + 1)
        self.given_k.read_one(self.parameters.k)
        cdef Index least = self.shape.rank == 0, k = self.parameters.k, length = self.parameters.span.length
        if known(k) and (k < least or (known(length) and k > length)):
            fail("k is {}, but the axis has {} elements", k, length)
        if self.shape.rank:
            self.shape[self.axis] = k
        self.declare(self.values, self.shape, self.x.dtype)
        return self.declare(self.positions, self.shape, kInt64)

    cdef int plan(self) except -1 nogil:
        self.node.scratch_floats = top_k_scratch(self.parameters.k)
        return Ranking.plan(self)

    cdef int execute(self) except -1 nogil:
        cdef RankingParameters* given = &self.parameters
        top_k(given.span, self.x[0], given.k, given.largest, self.values, self.positions, self.node.scratch)
        return 0

    def compute_general(self):
        with importing:
            from paddle_lite_py.ops.sorting import first_in_order

        rows, shape = self.rows().swapaxes(1, 2), tuple_of(self.shape)
        positions = first_in_order(rows, self.parameters.k, self.parameters.largest)
        self.set_output("Out", np.take_along_axis(rows, positions, 2).swapaxes(1, 2).reshape(shape))
        self.set_output("Indices", positions.swapaxes(1, 2).reshape(shape))


cdef class BestClass(PlannedOperator):
    """The position and the value of the largest item of softmax(X) along the last axis, without that softmax.

    Last is its last item, which a text recogniser keeps for the space.
    """

    cdef Tensor* x
    cdef Tensor* probabilities
    cdef Tensor* last
    cdef Tensor* positions
    cdef Activation exponential
    # Takes one number from a run of items.
    cdef Loop less_one

    def prepare(self):
        self.exponential = fused_activation({"activation": "exp"})
        self.less_one.rank = 1
        self.less_one.strides[0][0], self.less_one.strides[1][0], self.less_one.strides[2][0] = 1, 1, 0

    cdef int connect(self) except -1:
        self.x, self.probabilities, self.positions = self.argument("X"), self.result("Out"), self.result("Indices")
        self.last = self.result("Last")
        return 0

    cdef int infer(self) except -1 nogil:
        if self.x.shape.rank == 0 or self.x.shape[-1] == 0:
            fail("a tensor of shape {} has no classes", self.x.shape)
        self.declare(self.probabilities, self.x.shape.part(0, -1), self.x.dtype)
        self.declare(self.last, self.x.shape.part(0, -1), self.x.dtype)
        return self.declare(self.positions, self.x.shape.part(0, -1), kInt64)

    cdef int plan(self) except -1 nogil:
        cdef Axis run = Axis(1, EXPONENTIALS_AT_ONCE, 1, 1)
        self.node.scratch_floats = EXPONENTIALS_AT_ONCE + self.kernels.reduce_scratch(run)
        return 0 if self.x.dtype == kFloat32 else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        cdef Index row, best, classes = self.x.shape[-1]
        cdef const float* logits
        for row in range(self.positions.size):
            logits = self.x.floats() + row * classes
            best = first_largest(logits, classes, 1)
            (<int64_t*>self.positions.data)[row] = best
            self.probabilities.floats()[row] = self.probability_of(logits + best, logits, classes)
            self.last.floats()[row] = self.probabilities.floats()[row] * expf(logits[classes - 1] - logits[best])
        return 0

    @cython.cdivision(True)
    cdef float probability_of(self, const float* best, const float* logits, Index count) noexcept nogil:
        cdef Threads* threads = self.context.threads
        cdef float* terms = self.node.scratch
        cdef float part, total = 0
        cdef Axis run = Axis(1, 0, 1, 1)
        while count:
            self.less_one.dims[0] = run.length = min(count, EXPONENTIALS_AT_ONCE)
            self.kernels.binary(kSubtract, self.less_one, logits, best, terms, self.exponential, threads[0])
            self.kernels.reduce(kSum, run, terms, &part, terms + EXPONENTIALS_AT_ONCE, threads[0])
            total, logits, count = total + part, logits + run.length, count - run.length
        return 1 / total

    def compute_general(self):
        x = self.input("X")
        terms = np.exp(x - x.max(-1, keepdims=True))
        self.set_output("Out", 1 / terms.sum(-1))
        self.set_output("Last", terms[..., -1] / terms.sum(-1))
        self.set_output("Indices", x.argmax(-1))


register("arg_max", "arg_min")(ArgExtreme)
register("best_class")(BestClass)
register("top_k", "top_k_v2")(TopK)
