"""The product of two tensors."""

from paddle_lite_py._native.matmul import limited_product
from paddle_lite_py._native.operator import register

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native cimport transformer as t
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.matrices cimport (
    MatrixStrides, View, broadcast_batch, insert_axis, set_strides, strides_of, view_of,
)
from paddle_lite_py._native.parameters cimport MatmulParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Dims, Tensor, dense_strides, differ, dims_of, extents_of, fail


cdef void _transpose(View* view) noexcept nogil:
    cdef Index rows = view.dims[-2], row_stride = view.strides[-2]
    view.dims[-2], view.strides[-2] = view.dims[-1], view.strides[-1]
    view.dims[-1], view.strides[-1] = rows, row_stride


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

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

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
        self.a, self.b = view_of(self.x), view_of(self.y)
        if a.dims.rank == 1:
            insert_axis(a, 0)
        elif self.transpose_x:
            _transpose(a)
        if b.dims.rank == 1:
            insert_axis(b, 1)
        elif self.transpose_y:
            _transpose(b)
        if differ(a.dims[-1], b.dims[-2]):
            fail("matrices of {} and {} cannot be multiplied", a.dims.part(-2), b.dims.part(-2))
        self.batch = a.dims.part(0, -2)
        broadcast_batch(&self.batch, b)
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
        given.a, given.b = strides_of(self.a, self.batch.rank), strides_of(self.b, self.batch.rank)
        given.c = strides_of(c, self.batch.rank)
        if self.b.dims.rank == 2 and not self.transpose_x:
            # One matrix for the whole batch, which is then more rows.
            given.m, given.batch.rank, given.a.row = given.m * self.batch.product(), 0, given.k
        args.batch, args.m, args.n, args.k, args.alpha = given.batch, given.m, given.n, given.k, given.alpha
        set_strides(&args.a, given.a)
        set_strides(&args.b, given.b)
        set_strides(&args.c, given.c)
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


register("matmul", "matmul_v2", "bmm")(Matmul)
