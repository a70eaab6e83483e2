"""Matrix products: against weights that are packed once (fc, mul), between two tensors (matmul), and attention."""

import numpy as np

from paddle_lite_py._native.context import DOTS_NAMES
from paddle_lite_py._native.operator import register
from paddle_lite_py._native.reduce import softmax
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.limits import within_limits

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.activation cimport finish_array, read_epilogue
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport (
    PlannedOperator, Value, aligned_floats, float_address, floats_of, optional_floats, product, strides_of,
)


cdef _product(x, y):
    if x.ndim > 1 and y.ndim > 1 and x.shape[-1] == y.shape[-2]:
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) if y.ndim > 2 else x.shape[:-2]
        within_limits((*batch, x.shape[-2], y.shape[-1]), x.dtype)
    return x @ y


cdef class Fc(PlannedOperator):
    """Beyond Paddle's, it takes `transpose_W`, WeightScale, ResidualData, `input_step` and an epilogue."""

    cdef k.Gemm gemm
    cdef Value x, y, residual
    cdef object weights, bias, prepared_for
    cdef tuple columns

    data_slots = ("Input", "ResidualData")
    lod_from = "Input"
    weight_slot = "W"

    def prepare(self):
        attrs = self.attrs
        if self.choice("activation_type", "", ("", "relu")):
            attrs = {**attrs, "activation": "relu"}
        read_epilogue(&self.gemm.epilogue, attrs)

    def matrix(self):
        """The weights as [depth, columns], and the shape that the columns stand for."""
        weights = self.input("W")
        if weights.ndim != 2:
            raise Error(f"the weights have shape {list(weights.shape)}; expected rank 2")
        if self.attr("padding_weights", False):
            weights = weights[:-4, :-4]
        weights = weights.T if self.attr("transpose_W", False) else weights
        return weights, weights.shape[1:]

    def row_axes(self):
        return self.attr("in_num_col_dims", 1)

    cdef tuple row_shape(self, tuple shape, Index depth):
        rows = shape[: self.row_axes()]
        if not shape or product(shape, len(rows)) != depth:
            raise Error(f"an input of shape {list(shape)} does not have the {depth} features that the weights take")
        return rows

    cdef int plan(self) except -1:
        cdef k.Gemm* g = &self.gemm
        self.x = self.floats(self.data_slots[0])
        if self.prepared_for is not self.context:
            self.prepare_weights()
        rows = self.row_shape(self.x.shape, g.k)
        self.y = self.result("Out", rows + self.columns)
        g.m, g.lda, g.ldc, g.ldr = product(rows), g.k, g.n, g.n
        self.residual = self.floats("ResidualData") if "ResidualData" in self._arguments else None
        if self.residual is not None and self.residual.shape != self.y.shape:
            self.decline()
        self.reserve(self.kernels.narrow_scratch(g.dots, g.k, g.n) * self.context.thread_count)
        self.flops = 2.0 * g.m * g.n * g.k
        return 0

    cdef int prepare_weights(self) except -1:
        cdef k.Gemm* g = &self.gemm
        matrix, self.columns = self.matrix()
        g.k, g.n = matrix.shape
        if g.k == 0:
            self.decline()
        step = self.attrs.get("input_step", 0)
        g.dots, g.input_factor = (
            self.kernels.choose_dots(self.context.offered_dots(step), g.k, g.n),
            1 / step if step else 1,
        )
        tag = ("matrix", matrix.shape, matrix.strides, step)
        self.weights = self.prepared(tag, (self.weight_slot, "WeightScale"), lambda: self.pack(matrix))
        self.bias = self.padded_vector("Bias", g.n)
        g.packed_b, g.epilogue.bias = float_address(self.weights), float_address(self.bias)
        self.method = "gemm" + DOTS_NAMES[g.dots]
        self.prepared_for = self.context if self.are_constant(self.inputs.keys() - self.data_slots) else None
        return 0

    def geometry(self):
        return self.gemm.epilogue.activation, self.gemm.epilogue.residual_last

    cdef pack(self, matrix):
        cdef k.MatrixSource source
        if hasattr(self.context, "outlines_only"):
            return aligned_floats(0)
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
        self.gemm.a, self.gemm.c = floats_of(self.x), floats_of(self.y)
        self.gemm.residual = optional_floats(self.residual)
        self.gemm.scratch = self.scratch
        self.kernels.gemm(self.gemm, self.context.threads[0])
        return 0

    def compute_general(self):
        x, (matrix, columns) = self.input(self.data_slots[0]), self.matrix()
        rows = self.row_shape(x.shape, len(matrix))
        y = _product(x.reshape(product(rows), len(matrix)), matrix.astype(x.dtype, copy=False))
        if self.has_input("WeightScale"):
            y = y * self.input("WeightScale").ravel()
        if self.has_input("Bias"):
            y = y + self.input("Bias").ravel()
        self.set_output(
            "Out", finish_array(self.gemm.epilogue, y.reshape(rows + columns), self.optional_input("ResidualData"))
        )


cdef class Mul(Fc):
    data_slots = ("X",)
    lod_from = "X"
    weight_slot = "Y"

    def matrix(self):
        weights = self.input("Y")
        split = self.attr("y_num_col_dims", 1)
        return weights.reshape(product(weights.shape[:split]), product(weights.shape[split:])), weights.shape[split:]

    def row_axes(self):
        return self.attr("x_num_col_dims", 1)


cdef class View:
    """The dims and strides of a dense value, as a stack of matrices."""

    cdef list dims, strides

    @staticmethod
    cdef View of(Value value, axes=None):
        cdef Index strides[9]
        cdef View view = View.__new__(View)
        strides_of(value, strides)
        if not axes:
            axes = range(len(value.shape))
        elif sorted(axes) != list(range(len(value.shape))):
            raise Error(f"axes {axes} do not permute a tensor of shape {list(value.shape)}")
        view.dims, view.strides = [value.shape[axis] for axis in axes], [strides[<Index>axis] for axis in axes]
        return view

    cdef insert_axis(self, Index position):
        self.dims.insert(position, 1)
        self.strides.insert(position, 1)

    cdef transpose(self):
        for values in (self.dims, self.strides):
            values[-2], values[-1] = values[-1], values[-2]

    cdef int describe(self, k.Matrices* matrices, Index batch_rank) except -1:
        cdef Index axis, own
        for axis in range(batch_rank):
            own = axis - batch_rank + len(self.dims) - 2
            matrices.batch[axis] = self.strides[own] if own >= 0 and self.dims[own] != 1 else 0
        matrices.row, matrices.column = self.strides[-2], 1 if self.dims[-1] == 1 else self.strides[-1]
        return 0


cdef tuple _common_batch(k.Batch* batch, list views):
    cdef View view
    dims = []
    for view in views:
        own = view.dims[:-2]
        dims = [1] * (len(own) - len(dims)) + dims
        for axis in range(-len(own), 0):
            if dims[axis] != 1 and own[axis] not in (1, dims[axis]):
                raise Error(f"batch dimensions {dims} and {own} do not broadcast")
            dims[axis] = own[axis] if dims[axis] == 1 else dims[axis]
    batch.rank = len(dims)
    for axis, dim in enumerate(dims):
        batch.dims[axis] = dim
    return tuple(dims)


cdef list _batch_dims(k.Batch* batch):
    return [batch.dims[axis] for axis in range(batch.rank)]


cdef list _strides(k.Matrices* matrices, k.Batch* batch):
    return [matrices.batch[axis] for axis in range(batch.rank)] + [matrices.row, matrices.column]


cdef class Matmul(PlannedOperator):
    cdef k.BatchedMatmul args
    cdef Value x, y, out
    cdef bint transpose_x, transpose_y

    data_slots = ("X", "Y")

    def prepare(self):
        self.transpose_x = self.attr("trans_x", False) or self.attr("transpose_X", False)
        self.transpose_y = self.attr("trans_y", False) or self.attr("transpose_Y", False)
        self.args.alpha = self.attr("alpha", 1.0)

    cdef int plan(self) except -1:
        cdef k.BatchedMatmul* args = &self.args
        self.x, self.y = self.floats("X"), self.floats("Y")
        if not self.x.shape or not self.y.shape or not self.x.size or not self.y.size:
            self.decline()
        cdef View a = View.of(self.x), b = View.of(self.y), c
        if len(a.dims) == 1:
            a.insert_axis(0)
        elif self.transpose_x:
            a.transpose()
        if len(b.dims) == 1:
            b.insert_axis(1)
        elif self.transpose_y:
            b.transpose()
        args.m, args.k, args.n = a.dims[-2], a.dims[-1], b.dims[-1]
        if b.dims[-2] != args.k:
            raise Error(f"matrices of {a.dims[-2:]} and {b.dims[-2:]} cannot be multiplied")
        batch = _common_batch(&args.batch, [a, b])
        self.out = self.result("Out", batch + (args.m,) * (len(self.x.shape) > 1) + (args.n,) * (len(self.y.shape) > 1))
        a.describe(&args.a, len(batch))
        b.describe(&args.b, len(batch))
        for axis in range(len(batch)):
            args.c.batch[axis] = product(batch, axis + 1) * args.m * args.n
        args.c.row, args.c.column = args.n, 1
        if len(b.dims) == 2 and not self.transpose_x:
            # One matrix for the whole batch, which is then more rows.
            args.m, args.batch.rank = args.m * product(batch), 0
            args.a.row = args.k
        self.reserve(self.kernels.matmul_scratch(self.args) * self.context.thread_count)
        self.flops, self.method = 2.0 * self.out.size * args.k, "gemm"
        return 0

    def geometry(self):
        """The batch's dims, (m, n, k), the strides of each operand, and alpha."""
        cdef k.BatchedMatmul* args = &self.args
        strides = _strides(&args.a, &args.batch), _strides(&args.b, &args.batch), _strides(&args.c, &args.batch)
        return _batch_dims(&args.batch), (args.m, args.n, args.k), strides, args.alpha

    cdef int execute(self) except -1 nogil:
        self.args.a.data, self.args.b.data, self.args.c.data = floats_of(self.x), floats_of(self.y), floats_of(self.out)
        self.kernels.matmul(self.args, self.scratch, self.context.threads[0])
        return 0

    def compute_general(self):
        x, y = self.input("X"), self.input("Y")
        x = x.swapaxes(-1, -2) if self.transpose_x and x.ndim > 1 else x
        y = y.swapaxes(-1, -2) if self.transpose_y and y.ndim > 1 else y
        out = _product(x, y.astype(x.dtype, copy=False))
        self.set_output("Out", out if self.args.alpha == 1 else (out * self.args.alpha).astype(x.dtype))


cdef class Attention(PlannedOperator):
    """transpose(softmax(alpha * Q' K' + Mask) V', out_axes), where Q' is Q transposed by `q_axes`, and so on."""

    cdef k.Attention args
    cdef Value q, keys, values, mask, out

    data_slots = ("Q", "K", "V", "Mask")
    lod_from = "Q"

    cdef int plan(self) except -1:
        cdef k.Attention* args = &self.args
        cdef View q, keys, values, out, mask = None
        self.q, self.keys, self.values = self.floats("Q"), self.floats("K"), self.floats("V")
        q = View.of(self.q, self.attr("q_axes", None))
        keys = View.of(self.keys, self.attr("k_axes", None))
        values = View.of(self.values, self.attr("v_axes", None))
        if min(len(q.dims), len(keys.dims), len(values.dims)) < 2 or not (
            self.q.size and self.keys.size and self.values.size
        ):
            self.decline()
        args.queries, args.depth, args.length, args.value_depth = q.dims[-2], q.dims[-1], keys.dims[-1], values.dims[-1]
        if keys.dims[-2] != args.depth or values.dims[-2] != args.length or q.strides[-1] != 1:
            self.decline()
        self.mask = self.floats("Mask") if self.has_input("Mask") else None
        if self.mask is not None:
            mask = View.of(self.mask)
            while len(mask.dims) < 2:
                mask.insert_axis(0)
            if mask.dims[-1] != args.length or mask.dims[-2] not in (1, args.queries):
                self.decline()
        batch = _common_batch(&args.batch, [q, keys, values] + [mask] * (mask is not None))
        shape = (*batch, args.queries, args.value_depth)
        axes = self.attr("out_axes", None) or range(len(shape))
        if sorted(axes) != list(range(len(shape))) or axes[-1] != len(shape) - 1:
            self.decline()
        self.out = self.result("Out", tuple([shape[axis] for axis in axes]))
        out = View.of(self.out, [axes.index(axis) for axis in range(len(shape))])
        q.describe(&args.q, len(batch))
        keys.describe(&args.keys, len(batch))
        values.describe(&args.values, len(batch))
        out.describe(&args.out, len(batch))
        if mask is not None:
            mask.describe(&args.mask, len(batch))
            args.mask.row *= mask.dims[-2] != 1
        args.alpha = self.attr("alpha", 1.0)
        self.reserve(self.kernels.attention_scratch(self.args) * self.context.thread_count)
        self.flops, self.method = (
            2.0 * product(batch) * args.queries * args.length * (args.depth + args.value_depth),
            "gemm",
        )
        return 0

    cdef int execute(self) except -1 nogil:
        cdef k.Attention* args = &self.args
        args.q.data, args.keys.data, args.values.data = floats_of(self.q), floats_of(self.keys), floats_of(self.values)
        args.mask.data = optional_floats(self.mask)
        args.out.data = floats_of(self.out)
        self.kernels.attention(self.args, self.scratch, self.context.threads[0])
        return 0

    def geometry(self):
        """As Matmul's. The mask's strides mean nothing if there is no mask."""
        cdef k.Attention* args = &self.args
        cdef k.Batch* batch = &args.batch
        strides = [_strides(&args.q, batch), _strides(&args.keys, batch), _strides(&args.values, batch)]
        strides += [_strides(&args.mask, batch), _strides(&args.out, batch)]
        return _batch_dims(batch), (args.queries, args.length, args.depth, args.value_depth), strides, args.alpha

    def permuted(self, array, name):
        axes = self.attr(name, None)
        return array.transpose(axes) if axes else array

    def compute_general(self):
        scores = _product(self.permuted(self.input("Q"), "q_axes"), self.permuted(self.input("K"), "k_axes"))
        scores = scores * self.attr("alpha", 1.0)
        if self.has_input("Mask"):
            scores = scores + self.input("Mask")
        out = softmax(scores, -1) @ self.permuted(self.input("V"), "v_axes")
        self.set_output("Out", self.permuted(out, "out_axes"))


register("fc")(Fc)
register("mul")(Mul)
register("matmul", "matmul_v2", "bmm")(Matmul)
register("attention")(Attention)
