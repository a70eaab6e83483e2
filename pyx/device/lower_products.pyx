# cython: cdivision=True
"""Products of two tensors, and attention."""

from libc.stdint cimport INT32_MAX
from libc.string cimport memset

from paddle_lite_py._native import attention, products
from paddle_lite_py._native.lowering import LOWERINGS

from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.gpu cimport Handle, Kernel, Place, gcd
from paddle_lite_py._native.kernels cimport Axis, Batch, Index
from paddle_lite_py._native.lower_reductions cimport softmax
from paddle_lite_py._native.lowering cimport NO_KERNEL, Lowering, ceil_div
from paddle_lite_py._native.matrices cimport MatrixStrides
from paddle_lite_py._native.parameters cimport AttentionParameters, MaskParameters, MatmulParameters
from paddle_lite_py._native.values cimport Dims, dims_of


# The fused kernel reads every key and value again for each query. Up to this many on a core, it beats two launches.
cdef Index MOST_FUSED_READS = 100_000


cdef struct Operand:
    Handle memory
    gpu.Matrices matrices


cdef class Batched(Lowering):
    cdef Kernel* matmul
    # The batch's axes of more than one position, fastest first.
    cdef Dims axes
    cdef gpu.Batch batch
    cdef Index count

    cdef bint plan_batch(self, Batch batch) noexcept nogil:
        """Whether the kernels take that many axes."""
        self.axes.rank, self.count = 0, 1
        for axis in reversed(range(batch.rank)):
            if batch.dims[axis] > 1:
                self.axes.push(axis)
                self.count *= batch.dims[axis]
        for position in range(gpu.BATCH_AXES):
            self.batch.sizes[position] = batch.dims[self.axes[position]] if position < self.axes.rank else 1
        return self.axes.rank <= gpu.BATCH_AXES

    cdef Operand operand(self, Place place, MatrixStrides strides) noexcept nogil:
        cdef Operand seen
        seen.memory, seen.matrices.at = place.memory, place.at
        seen.matrices.row, seen.matrices.column = strides.row, strides.column
        for position in range(gpu.BATCH_AXES):
            seen.matrices.batch[position] = strides.batch[self.axes[position]] if position < self.axes.rank else 0
        return seen

    cdef int multiply(self, Dims sizes, float alpha, Operand x, Operand y, Operand added, Operand out) except -1 nogil:
        cdef gpu.Matmul a = gpu.Matmul(
            self.batch, x.matrices, y.matrices, added.matrices, out.matrices, sizes[0], sizes[1], sizes[2], 0, alpha
        )
        a.out_alignment = gcd(gcd(4, a.n), gcd(a.out.at, a.out.row))
        for position in range(gpu.BATCH_AXES):
            a.out_alignment = gcd(a.out_alignment, a.out.batch[position])
        cdef Index groups = self.count * ceil_div(a.m, self.matmul.m) * ceil_div(a.n, self.matmul.n)
        return self.driver.queue.launch(
            self.matmul, groups, 1, self.matmul.group, a, x.memory, y.memory, added.memory, out.memory
        )


cdef Operand _nothing() noexcept nogil:
    cdef Operand operand
    memset(&operand, 0, sizeof(operand))
    return operand


cdef class Matmul(Batched):
    cdef MatmulParameters* given

    cdef int connect(self) except -1:
        self.matmul, self.given = self.context.kernel("matmul"), <MatmulParameters*>self.operator.parameters_address()
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 if self.plan_batch(self.given.batch) else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef MatmulParameters* given = self.given
        cdef Operand x = self.operand(self.place(self.on_device[0]), given.a)
        cdef Operand y = self.operand(self.place(self.on_device[1]), given.b)
        cdef Operand out = self.operand(self.place(self.operator.node.results[0]), given.c)
        return self.multiply(dims_of(given.m, given.n, given.k), given.alpha, x, y, _nothing(), out)


cdef struct BoundMask:
    Handle memory
    gpu.Mask arguments


cdef class Attention(Batched):
    cdef AttentionParameters* given
    cdef Kernel* fused
    cdef Kernel* softmax
    cdef Kernel* mask_scores
    cdef bint is_fused
    cdef Operand q, keys, values, out

    cdef int connect(self) except -1:
        self.given = <AttentionParameters*>self.operator.parameters_address()
        self.matmul, self.softmax = self.context.kernel("matmul"), self.context.kernel("softmax")
        self.fused, self.mask_scores = self.context.kernel("attention"), self.context.kernel("mask_scores")
        return 0

    cdef bint can_fuse(self) noexcept nogil:
        cdef AttentionParameters* given = self.given
        if self.fused.handle is NULL or given.mask_count > 1 or given.length > gpu.MOST_KEYS:
            return False
        if given.depth > gpu.MOST_HEAD_DEPTH or given.value_depth > self.fused.group:
            return False
        cdef Index reads = self.count * given.queries * given.length * (given.depth + given.value_depth)
        return reads <= MOST_FUSED_READS * self.context.cores

    cdef int count_launches(self) except -1 nogil:
        if not self.plan_batch(self.given.batch):
            return NO_KERNEL
        self.is_fused = self.can_fuse()
        return 1 if self.is_fused else 3 + self.given.mask_count

    cdef BoundMask mask(self, int position) noexcept nogil:
        """Each that is not a band has a tensor, and those follow Q, K and V."""
        cdef MaskParameters* given = &self.given.masks[position]
        cdef Operand values = _nothing()
        cdef int tensor = 3
        if position >= self.given.mask_count:
            return BoundMask(NULL, gpu.Mask(values.matrices, gpu.NO_MASK, 0, 0, 0))
        for earlier in range(position):
            tensor += not self.given.masks[earlier].is_band
        if not given.is_band:
            values = self.operand(self.place(self.on_device[tensor]), given.values)
        cdef int low = max(min(given.low, INT32_MAX), -INT32_MAX), high = max(min(given.high, INT32_MAX), -INT32_MAX)
        return BoundMask(values.memory, gpu.Mask(values.matrices, given.effect, low, high, given.fill))

    cdef int launch(self) except -1 nogil:
        cdef AttentionParameters* given = self.given
        self.q = self.operand(self.place(self.on_device[0]).from_(given.offsets[0]), given.q)
        self.keys = self.operand(self.place(self.on_device[1]).from_(given.offsets[1]), given.keys)
        self.values = self.operand(self.place(self.on_device[2]).from_(given.offsets[2]), given.values)
        self.out = self.operand(self.place(self.operator.node.results[0]), given.out)
        return self.launch_fused() if self.is_fused else self.launch_in_steps()

    cdef int launch_fused(self) except -1 nogil:
        cdef AttentionParameters* given = self.given
        cdef BoundMask mask = self.mask(0)
        cdef gpu.Attention a = gpu.Attention(
            self.batch, self.q.matrices, self.keys.matrices, self.values.matrices, self.out.matrices, mask.arguments,
            given.queries, given.length, given.depth, given.value_depth, given.alpha,
        )
        cdef Index group = self.fused.group
        while group // 2 >= max(given.length, given.value_depth):
            group //= 2
        return self.driver.queue.launch(
            self.fused, self.count * given.queries, 1, group, a,
            self.q.memory, self.keys.memory, self.values.memory, mask.memory, self.out.memory,
        )

    cdef Operand square(self, Place place) noexcept nogil:
        """Dense scores."""
        cdef Operand seen = _nothing()
        cdef Index stride = self.given.queries * self.given.length
        seen.memory, seen.matrices.row, seen.matrices.column = place.memory, self.given.length, 1
        for position in range(self.axes.rank):
            seen.matrices.batch[position] = stride
            stride *= self.batch.sizes[position]
        return seen

    cdef int launch_in_steps(self) except -1 nogil:
        cdef AttentionParameters* given = self.given
        cdef Index rows = self.count * given.queries, length = given.length
        cdef Place scores, weights
        self.temporary(rows, length, &scores)
        self.temporary(rows, length, &weights)
        # The product adds one mask for free.
        cdef BoundMask mask = self.mask(0)
        cdef bint adds_first = mask.arguments.effect == gpu.ADD_VALUE
        cdef Operand added = Operand(mask.memory, mask.arguments.values) if adds_first else _nothing()
        cdef Dims sizes = dims_of(given.queries, length, given.depth)
        self.multiply(sizes, given.alpha, self.q, self.keys, added, self.square(scores))
        cdef gpu.MaskScores a
        for position in range(<int>adds_first, given.mask_count):
            mask = self.mask(position)
            a = gpu.MaskScores(self.batch, mask.arguments, rows * length, given.queries, length)
            self.driver.queue.launch_flat(self.mask_scores, a.count, a, mask.memory, scores.memory)
        softmax(self, self.softmax, Axis(rows, length, 1, 1), scores, weights, False)
        sizes = dims_of(given.queries, given.value_depth, length)
        return self.multiply(sizes, 1, self.square(weights), self.values, _nothing(), self.out)


LOWERINGS.update({attention.Attention: Attention, products.Matmul: Matmul})
