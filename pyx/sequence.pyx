"""The base of compiled operators over sequences, and the two that text classifiers spend their time in."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error, Scope
from paddle_lite_py.ops._lod import check_rows, tensor_of

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.planned cimport aligned_floats, float_address, floats_of, product as product_of


cdef int require_shape(str slot, tuple shape, tuple expected) except -1:
    if shape != expected:
        raise Error(f"input {slot} has shape {list(shape)}; expected {list(expected)}")
    return 0


cdef class SequenceOperator(PlannedOperator):
    cdef list take_sequences(self):
        """Begin a plan over the input in `lod_from`, and give the offsets of its innermost sequences."""
        self.x = self.floats(self.lod_from)
        check_rows(self.lod_from, self.x.shape, self.x.lod)
        self.rows, self.held, self.flops = self.x.shape[0], [], 0
        return self.x.lod[-1]

    cdef int set_product(self, k.Product* product, str slot, tag, matrix, const float* bias) except -1:
        """`matrix` is a view of the input in `slot`, and `tag` tells it from any other."""
        product.k, product.n = matrix.shape
        if not matrix.size:
            raise Error(f"input {slot} is empty")
        packed = self.prepared(("sequence", tag, matrix.shape, matrix.strides), (slot,), lambda: self.pack(matrix))
        self.held.append(packed)
        product.packed, product.bias = float_address(packed), bias
        self.flops += 2.0 * self.rows * matrix.size
        return 0

    cdef pack(self, matrix):
        cdef k.MatrixSource source
        matrix = np.ascontiguousarray(matrix, np.float32)
        source.data = float_address(matrix)
        source.column_scale = NULL
        source.depth, source.n = matrix.shape
        source.taps, source.tap_stride, source.depth_stride, source.n_stride = 1, 0, source.n, 1
        packed = aligned_floats(self.kernels.packed_size(source.depth, source.n))
        self.kernels.pack_matrix(source, <float*>float_address(packed))
        return packed

    cdef void multiply(self, const k.Product& product, const float* rows, float* out) noexcept nogil:
        cdef k.Gemm g
        memset(&g, 0, sizeof(g))
        g.m, g.n, g.k, g.lda, g.ldc = self.rows, product.n, product.k, product.k, product.n
        g.a, g.packed_b, g.c = rows, product.packed, out
        g.epilogue.bias, g.epilogue.activation.scale = product.bias, 1
        if self.rows:
            self.kernels.gemm(g, self.context.threads[0])

    def compute_general(self):
        """Other floating types are computed in float32."""
        dtype, scope = self.input(self.data_slots[0]).dtype, Scope()
        # One variable may be in two slots, of which only one is converted.
        inputs = {slot: [f"{name}@{slot}" for name in names] for slot, names in self.inputs.items()}
        for slot, variables in self._input_vars.items():
            for name, variable in zip(inputs[slot], variables):
                tensor = variable.get_tensor()
                array = np.asarray(tensor)
                if slot in self.data_slots and array.dtype.kind != "f":
                    raise Error(f"input {slot} is {array.dtype}; expected a floating type")
                array = array.astype(np.float32) if slot in self.data_slots else array
                scope.var(name)._value = tensor_of(array, tensor._lod)
        outputs = {slot: [f"{name}@float32" for name in names] for slot, names in self.outputs.items()}
        type(self)(inputs, outputs, self.attrs, scope).compute()
        for slot, names in outputs.items():
            made = [scope.var(name)._value for name in names]
            if None not in made:
                arrays = [np.asarray(tensor, dtype if tensor._array.dtype.kind == "f" else None) for tensor in made]
                self.set_outputs(slot, arrays, [tensor._lod for tensor in made])


cdef enum Pooling:
    SUM, AVERAGE, SQRT, MAX, MIN, FIRST, LAST

cdef dict POOLINGS = dict(SUM=SUM, AVERAGE=AVERAGE, SQRT=SQRT, MAX=MAX, MIN=MIN, FIRST=FIRST, LAST=LAST)


cdef class SequencePool(SequenceOperator):
    cdef vector[Index] offsets
    cdef k.Axis axis
    cdef Pooling pooling
    cdef int reduction
    cdef float padding
    cdef Value out, winners

    def prepare(self):
        self.pooling = POOLINGS[self.choice("pooltype", "AVERAGE", POOLINGS)]
        self.reduction = {AVERAGE: k.kMean, MAX: k.kMax, MIN: k.kMin}.get(self.pooling, k.kSum)
        self.padding = self.attr("pad_value", 0.0)

    cdef int plan(self) except -1:
        self.offsets = self.take_sequences()
        shape = (self.offsets.size() - 1, *self.x.shape[1:])
        self.out = self.result("Out", shape)
        self.out.lod = self.x.lod[:-1]
        self.winners = None
        if self.pooling == MAX and self.has_output("MaxIndex") and not self.attr("is_test", False):
            self.winners = self.result("MaxIndex", shape, np.dtype(np.int32))
            self.winners.lod = []
        self.axis.outer, self.axis.length = 1, self.rows
        self.axis.inner = self.axis.pitch = product_of(shape, 1)
        self.reserve(self.kernels.reduce_scratch(self.axis))
        return 0

    cdef int execute(self) except -1 nogil:
        cdef size_t index
        cdef Index width = self.axis.inner
        for index in range(self.offsets.size() - 1):
            self.axis.length = self.offsets[index + 1] - self.offsets[index]
            self.pool(floats_of(self.x) + self.offsets[index] * width, floats_of(self.out) + index * width)
            if self.winners is not None:
                self.find_winners(index, <int32_t*>self.winners.memory.data + index * width)
        return 0

    cdef void pool(self, const float* rows, float* out) noexcept nogil:
        cdef Index column, length = self.axis.length, width = self.axis.inner
        cdef float factor
        if length == 0:
            for column in range(width):
                out[column] = self.padding
        elif self.pooling == FIRST or self.pooling == LAST:
            memcpy(out, rows + (0 if self.pooling == FIRST else length - 1) * width, width * sizeof(float))
        else:
            self.kernels.reduce(self.reduction, self.axis, rows, out, self.scratch, self.context.threads[0])
            if self.pooling == SQRT:
                factor = 1 / sqrt(length)
                for column in range(width):
                    out[column] *= factor

    cdef void find_winners(self, size_t index, int32_t* winners) noexcept nogil:
        cdef Index row, column, width = self.axis.inner
        cdef const float* x = floats_of(self.x)
        for column in range(width):
            winners[column] = -1
            for row in range(self.offsets[index], self.offsets[index + 1]):
                if winners[column] < 0 or x[row * width + column] > x[winners[column] * width + column]:
                    winners[column] = row


cdef class SequenceConv(SequenceOperator):
    """Each row's window of neighbours, times Filter. Beyond its sequence are zeros, or the rows of PaddingData."""

    cdef vector[Index] offsets
    cdef k.Product filter
    cdef Index first, window, width
    cdef Value padding, out

    data_slots = ("X", "PaddingData")

    def prepare(self):
        self.choice("contextStride", 1, (1,))
        self.first, self.window = <int>self.attr("contextStart", 0), <int>self.attr("contextLength")

    cdef int plan(self) except -1:
        self.offsets = self.take_sequences()
        weights = self.input("Filter")
        if len(self.x.shape) != 2 or weights.ndim != 2 or len(weights) != self.window * self.x.shape[1]:
            raise Error(f"X must be a matrix, and Filter must have {self.window} rows for each of its columns")
        self.width = self.x.shape[1]
        self.padding = self.floats("PaddingData") if self.attr("paddingTrainable", False) else None
        if self.padding is not None:
            padding_rows = max(0, -self.first) + max(0, self.first + self.window - 1)
            require_shape("PaddingData", self.padding.shape, (padding_rows, self.width))
        self.set_product(&self.filter, "Filter", "filter", weights, NULL)
        self.out = self.result("Out", (self.rows, self.filter.n))
        self.reserve(self.rows * self.filter.k)
        self.method = "gemm"
        return 0

    cdef int execute(self) except -1 nogil:
        cdef size_t index, row_bytes = self.width * sizeof(float)
        cdef Index row, source, outside, start, end
        cdef float* windows = self.scratch
        for index in range(self.offsets.size() - 1):
            start, end = self.offsets[index], self.offsets[index + 1]
            for row in range(start, end):
                for source in range(row + self.first, row + self.first + self.window):
                    if start <= source < end:
                        memcpy(windows, floats_of(self.x) + source * self.width, row_bytes)
                    elif self.padding is None:
                        memset(windows, 0, row_bytes)
                    else:
                        outside = max(0, -self.first) + source - (start if source < start else end)
                        memcpy(windows, floats_of(self.padding) + outside * self.width, row_bytes)
                    windows += self.width
        self.multiply(self.filter, self.scratch, floats_of(self.out))
        return 0


register("sequence_pool")(SequencePool)
register("sequence_conv")(SequenceConv)
