"""Products between two tensors: matmul, and attention."""

from paddle_lite_py._native.matmul import limited_product
from paddle_lite_py._native.operator import register
from paddle_lite_py._native.reduce import softmax

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native cimport transformer as t
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport dims_from
from paddle_lite_py._native.values cimport (
    Dims, Tensor, broadcast, dense_strides, differ, dims_of, extents_of, fail, optional_floats,
)


# A tensor seen as a stack of matrices.
cdef struct View:
    Dims dims, strides


cdef int _view(View* view, Tensor* tensor, Dims axes) except -1 nogil:
    """The tensor transposed by `axes`, if there are any. Strides are left out while sizes are unknown."""
    cdef Dims strides = tensor.strides() if tensor.shape.all_known() else tensor.shape
    view.dims, view.strides = tensor.shape, strides
    for axis in range(axes.rank):
        if axes.rank != strides.rank or axes.count(axis) != 1:
            fail("axes {} do not permute a tensor of shape {}", axes, tensor.shape)
    for axis in range(axes.rank):
        view.dims[axis], view.strides[axis] = tensor.shape[axes[axis]], strides[axes[axis]]
    return 0


cdef void _insert_axis(View* view, Index position) noexcept nogil:
    view.dims.insert(position, 1)
    view.strides.insert(position, 1)


cdef void _transpose(View* view) noexcept nogil:
    cdef Index rows = view.dims[-2], row_stride = view.strides[-2]
    view.dims[-2], view.strides[-2] = view.dims[-1], view.strides[-1]
    view.dims[-1], view.strides[-1] = rows, row_stride


# The strides of a stack of matrices: as t.Matrices, without the address.
cdef struct MatrixStrides:
    Index batch[9]
    Index row, column


cdef MatrixStrides _strides_of(View* view, Index batch_rank) noexcept nogil:
    cdef MatrixStrides result
    cdef Index axis, own
    for axis in range(k.kMaxRank):
        own = axis - batch_rank + view.dims.rank - 2
        result.batch[axis] = view.strides[own] if axis < batch_rank and own >= 0 and view.dims[own] != 1 else 0
    result.row, result.column = view.strides[-2], 1 if view.dims[-1] == 1 else view.strides[-1]
    return result


cdef void _set_strides(t.Matrices* matrices, MatrixStrides* strides) noexcept nogil:
    for axis in range(k.kMaxRank):
        matrices.batch[axis] = strides.batch[axis]
    matrices.row, matrices.column = strides.row, strides.column


cdef int _broadcast_batch(Dims* batch, View* view) except -1 nogil:
    return broadcast(batch[0], view.dims.part(0, -2), batch[0])


cdef struct MatmulParameters:
    k.Batch batch
    Index m, n, k
    MatrixStrides a, b, c
    float alpha


cdef class Matmul(PlannedOperator):
    cdef readonly MatmulParameters parameters
    cdef t.BatchedMatmul args
    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* out
    cdef bint transpose_x, transpose_y
    cdef View a, b
    cdef Dims batch

    data_slots = ("X", "Y")
    strided_slots = ("Y",)

    def prepare(self):
        self.transpose_x = self.attr("trans_x", False) or self.attr("transpose_X", False)
        self.transpose_y = self.attr("trans_y", False) or self.attr("transpose_Y", False)
        self.parameters.alpha = self.attr("alpha", 1.0)

    cdef int connect(self) except -1:
        self.x, self.y, self.out = self.argument("X"), self.argument("Y"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef View* a = &self.a
        cdef View* b = &self.b
        if self.x.shape.rank == 0 or self.y.shape.rank == 0:
            fail("a 0-d tensor is not a matrix")
        _view(a, self.x, dims_of())
        _view(b, self.y, dims_of())
        if a.dims.rank == 1:
            _insert_axis(a, 0)
        elif self.transpose_x:
            _transpose(a)
        if b.dims.rank == 1:
            _insert_axis(b, 1)
        elif self.transpose_y:
            _transpose(b)
        if differ(a.dims[-1], b.dims[-2]):
            fail("matrices of {} and {} cannot be multiplied", a.dims.part(-2), b.dims.part(-2))
        self.batch = a.dims.part(0, -2)
        _broadcast_batch(&self.batch, b)
        cdef Dims shape = self.batch
        if self.x.shape.rank > 1:
            shape.push(a.dims[-2])
        if self.y.shape.rank > 1:
            shape.push(b.dims[-1])
        self.flops = 2.0 * max(shape.product(), 0) * max(a.dims[-1], 0)
        return self.declare(self.out, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef MatmulParameters* given = &self.parameters
        cdef t.BatchedMatmul* args = &self.args
        cdef View c
        if not self.x.size or not self.takes_floats():
            return self.use_numpy()
        given.batch = extents_of(self.batch)
        given.m, given.k, given.n = self.a.dims[-2], self.a.dims[-1], self.b.dims[-1]
        c.dims = self.batch + dims_of(given.m, given.n)
        c.strides = dense_strides(c.dims)
        given.a, given.b = _strides_of(&self.a, self.batch.rank), _strides_of(&self.b, self.batch.rank)
        given.c = _strides_of(&c, self.batch.rank)
        if self.b.dims.rank == 2 and not self.transpose_x:
            # One matrix for the whole batch, which is then more rows.
            given.m, given.batch.rank, given.a.row = given.m * self.batch.product(), 0, given.k
        args.batch, args.m, args.n, args.k, args.alpha = given.batch, given.m, given.n, given.k, given.alpha
        _set_strides(&args.a, &given.a)
        _set_strides(&args.b, &given.b)
        _set_strides(&args.c, &given.c)
        cdef Index scratch = t.transformer_kernels(self.kernels).matmul_scratch(self.args)
        self.node.scratch_floats = scratch * self.context.thread_count
        self.method_name = "gemm"
        return 0

    cdef int execute(self) except -1 nogil:
        self.args.a.data, self.args.b.data, self.args.c.data = self.x.floats(), self.y.floats(), self.out.floats()
        t.transformer_kernels(self.kernels).matmul(self.args, self.node.scratch, self.context.threads[0])
        return 0

    def compute_general(self):
        x, y = self.input("X"), self.input("Y")
        x = x.swapaxes(-1, -2) if self.transpose_x and x.ndim > 1 else x
        y = y.swapaxes(-1, -2) if self.transpose_y and y.ndim > 1 else y
        out = limited_product(x, y.astype(x.dtype, copy=False))
        self.set_output("Out", out if self.parameters.alpha == 1 else out * self.parameters.alpha)


cdef struct AttentionParameters:
    k.Batch batch
    Index queries, length, depth, value_depth
    # The mask's mean nothing if there is no mask.
    MatrixStrides q, keys, values, mask, out
    float alpha


cdef class Attention(PlannedOperator):
    """transpose(softmax(alpha * Q' K' + Mask) V', out_axes), where Q' is Q transposed by `q_axes`, and so on."""

    cdef readonly AttentionParameters parameters
    cdef t.Attention args
    cdef Tensor* q
    cdef Tensor* keys
    cdef Tensor* values
    cdef Tensor* mask
    cdef Tensor* out
    cdef Dims q_axes, k_axes, v_axes, out_axes, batch, scores
    cdef View q_view, k_view, v_view

    data_slots = ("Q", "K", "V", "Mask")
    strided_slots = ("K", "V")
    lod_from = "Q"

    def prepare(self):
        self.q_axes = dims_from(self.ints("q_axes", default=[]))
        self.k_axes = dims_from(self.ints("k_axes", default=[]))
        self.v_axes = dims_from(self.ints("v_axes", default=[]))
        self.out_axes = dims_from(self.ints("out_axes", default=[]))
        self.parameters.alpha = self.attr("alpha", 1.0)

    cdef int connect(self) except -1:
        self.q, self.keys, self.values = self.argument("Q"), self.argument("K"), self.argument("V")
        self.mask, self.out = self.optional_argument("Mask"), self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef View* q = &self.q_view
        cdef View* keys = &self.k_view
        cdef View* values = &self.v_view
        _view(q, self.q, self.q_axes)
        _view(keys, self.keys, self.k_axes)
        _view(values, self.values, self.v_axes)
        if min(q.dims.rank, keys.dims.rank, values.dims.rank) < 2 or differ(q.dims[-1], keys.dims[-2]):
            fail("queries of {} and keys of {} cannot be multiplied", q.dims, keys.dims)
        self.batch = q.dims.part(0, -2)
        _broadcast_batch(&self.batch, keys)
        self.scores = self.batch + dims_of(q.dims[-2], keys.dims[-1])
        if self.mask is not NULL:
            broadcast(self.scores, self.mask.shape, self.scores)
        if differ(self.scores[-1], values.dims[-2]):
            fail("scores of {} and values of {} cannot be multiplied", self.scores, values.dims)
        self.batch = self.scores.part(0, -2)
        _broadcast_batch(&self.batch, values)
        cdef Dims shape = self.batch + dims_of(self.scores[-2], values.dims[-1])
        cdef Dims permuted = shape
        for axis in range(self.out_axes.rank):
            if self.out_axes.rank != shape.rank or self.out_axes.count(axis) != 1:
                fail("axes {} do not permute a tensor of shape {}", self.out_axes, shape)
        for axis in range(self.out_axes.rank):
            permuted[axis] = shape[self.out_axes[axis]]
        self.flops = 2.0 * max(self.batch.product(), 0) * max(self.scores.product(-2), 0)
        self.flops *= max(q.dims[-1], 0) + max(values.dims[-1], 0)
        return self.declare(self.out, permuted, self.q.dtype)

    cdef bint has_kernel(self) noexcept nogil:
        """It needs rows that are contiguous in Q and in the result, and a mask that adds no queries or keys."""
        cdef Dims* queries = &self.q_view.dims
        if not (self.q.size and self.keys.size and self.values.size) or self.q_view.strides[-1] != 1:
            return False
        if self.scores[-2] != queries[0][-2] or self.scores[-1] != self.k_view.dims[-1]:
            return False
        if self.mask is not NULL and self.mask.shape.product(-1) != self.scores[-1]:
            return False
        return self.takes_floats() and (self.out_axes.rank == 0 or self.out_axes[-1] == self.out_axes.rank - 1)

    cdef int plan(self) except -1 nogil:
        cdef AttentionParameters* given = &self.parameters
        cdef Index rank = self.batch.rank
        cdef Dims undone
        cdef View out, mask
        if not self.has_kernel():
            return self.use_numpy()
        given.batch, given.queries, given.length = extents_of(self.batch), self.scores[-2], self.scores[-1]
        given.depth, given.value_depth = self.q_view.dims[-1], self.v_view.dims[-1]
        for axis in range(self.out_axes.rank):
            undone.push(self.out_axes.find(axis))
        _view(&out, self.out, undone)
        given.q, given.keys = _strides_of(&self.q_view, rank), _strides_of(&self.k_view, rank)
        given.values, given.out = _strides_of(&self.v_view, rank), _strides_of(&out, rank)
        if self.mask is not NULL:
            _view(&mask, self.mask, dims_of())
            while mask.dims.rank < 2:
                _insert_axis(&mask, 0)
            given.mask = _strides_of(&mask, rank)
            given.mask.row *= mask.dims[-2] != 1
        self.set_arguments()
        cdef Index scratch = t.transformer_kernels(self.kernels).attention_scratch(self.args)
        self.node.scratch_floats = scratch * self.context.thread_count
        self.method_name = "gemm"
        return 0

    cdef void set_arguments(self) noexcept nogil:
        cdef AttentionParameters* given = &self.parameters
        cdef t.Attention* args = &self.args
        args.batch, args.queries, args.length = given.batch, given.queries, given.length
        args.depth, args.value_depth, args.alpha = given.depth, given.value_depth, given.alpha
        _set_strides(&args.q, &given.q)
        _set_strides(&args.keys, &given.keys)
        _set_strides(&args.values, &given.values)
        _set_strides(&args.mask, &given.mask)
        _set_strides(&args.out, &given.out)

    cdef int execute(self) except -1 nogil:
        cdef t.Attention* args = &self.args
        args.q.data, args.keys.data, args.values.data = self.q.floats(), self.keys.floats(), self.values.floats()
        args.mask.data, args.out.data = optional_floats(self.mask), self.out.floats()
        t.transformer_kernels(self.kernels).attention(self.args, self.node.scratch, self.context.threads[0])
        return 0

    def permuted(self, array, name):
        axes = self.attr(name, None)
        return array.transpose(axes) if axes else array

    def compute_general(self):
        scores = limited_product(self.permuted(self.input("Q"), "q_axes"), self.permuted(self.input("K"), "k_axes"))
        scores = scores * self.attr("alpha", 1.0)
        if self.has_input("Mask"):
            scores = scores + self.input("Mask")
        out = softmax(scores, -1) @ self.permuted(self.input("V"), "v_axes")
        self.set_output("Out", self.permuted(out, "out_axes"))


register("matmul", "matmul_v2", "bmm")(Matmul)
register("attention")(Attention)
