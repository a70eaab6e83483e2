"""The base of compiled operators over sequences, and the two that text classifiers spend their time in."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from collections import namedtuple

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error, Scope
from paddle_lite_py.framework.access import array_in, held_by, hold, lod_of, tensor_of

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.operator cimport built_in_base
from paddle_lite_py._native.parameters cimport GatherParameters, SequencePoolParameters
from paddle_lite_py._native.planned cimport aligned_floats, float_address
from paddle_lite_py._native.values cimport differ, dims_of, fail, kHuge, kInt32, kUnknown, known, times

# x @ matrix + bias. The matrix is a view of the input in `slot`, and `tag` tells it from any other there. The bias is
# None, or has a vector's worth of items past its end.
Layer = namedtuple("Layer", "slot tag matrix bias", defaults=[None])


cdef int require_shape(const char* slot, Dims shape, Dims expected) except -1 nogil:
    return fail("input {} has shape {}; expected {}", slot, shape, expected) if shape.differs_from(expected) else 0


cdef Index count_sequences(const char* slot, Tensor* tensor, bint in_run) except -1 nogil:
    """How many innermost sequences an input holds. Only a run can tell that it has no LoD: files leave it out."""
    if in_run and not tensor.lod.depth():
        fail("input {} has no LoD. Feed sequences as a LoDTensor with offsets, such as [[0, 2, 5]]", slot)
    if not tensor.lod.has_offsets():
        return kUnknown if tensor.shape.rank else fail("input {} has shape [], so it holds no sequences", slot)
    if not tensor.shape.rank or differ(tensor.shape[0], tensor.lod.level(-1).back()):
        fail("input {} has shape {}, but its LoD ends at {}", slot, tensor.shape, tensor.lod.level(-1).back())
    return tensor.lod.level(-1).size() - 1


cdef int read_lengths(Tensor* tensor, Index count, Index limit, vector[Index]& lengths) except -1 nogil:
    """The lengths of `count` sequences that are padded to `limit` steps."""
    cdef Index least = kHuge, most = -kHuge
    if tensor.size != count:
        fail("there are {} lengths for {} sequences", tensor.size, count)
    lengths.clear()
    for index in range(count):
        lengths.push_back(tensor.whole(index))
        least, most = min(least, lengths.back()), max(most, lengths.back())
    if least < 0 or most > limit:
        fail("sequence lengths must be from 0 to {}; got {} to {}", limit, least, most)
    return 0


cdef class SequenceOperator(PlannedOperator):
    """`x` is the input in the first of `data_slots`."""

    cdef int connect(self) except -1:
        self.x, self.x_slot = self.argument(self.data_slots[0]), self.data_slots[0].encode()
        return 0

    cdef int take_sequences(self) except -1 nogil:
        """Begin a rule over the innermost sequences of `x`."""
        self.sequence_count = count_sequences(self.x_slot.c_str(), self.x, self.context is not None)
        self.rows = self.x.shape[0]
        self.offsets.clear()
        if known(self.sequence_count):
            self.offsets = self.x.lod.level(-1)
        return 0

    cdef void count_flops(self, Index weights) noexcept nogil:
        """Each row meets each of so many weights once."""
        self.flops = 2.0 * self.rows * weights if known(self.rows) and known(weights) else 0

    cdef int set_product(self, k.Product* product, layer) except -1:
        slot, tag, matrix, bias = layer
        product.k, product.n = matrix.shape
        if not matrix.size:
            raise Error(f"input {slot} is empty")
        packed = self.prepared(("sequence", tag, matrix.shape, matrix.strides), (slot,), lambda: self.pack(matrix))
        self.held += [packed, bias]
        product.packed, product.bias = float_address(packed), float_address(bias)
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
        for slot, names in inputs.items():
            for index, array in enumerate(self.input_list(slot)):
                if slot in self.data_slots and array.dtype.kind != "f":
                    raise Error(f"input {slot} is {array.dtype}; expected a floating type")
                array = array.astype(np.float32) if slot in self.data_slots else array
                hold(scope.var(names[index]), tensor_of(array, self.lod(slot, index)))
        outputs = {slot: [f"{name}@float32" for name in names] for slot, names in self.outputs.items()}
        built_in_base(type(self))(inputs, outputs, self.attrs, scope).compute()
        for slot, names in outputs.items():
            for index, name in enumerate(names):
                array = array_in(scope.var(name))
                if array is not None:
                    array = array.astype(dtype) if array.dtype.kind == "f" else array
                    self._store(slot, index, array, lod_of(held_by(scope.var(name))))


cdef enum Pooling:
    SUM, AVERAGE, SQRT, MAX, MIN, FIRST, LAST

cdef dict POOLINGS = dict(SUM=SUM, AVERAGE=AVERAGE, SQRT=SQRT, MAX=MAX, MIN=MIN, FIRST=FIRST, LAST=LAST)


cdef class SequencePool(SequenceOperator):
    cdef readonly SequencePoolParameters parameters
    cdef k.Axis axis
    cdef int reduction
    cdef Tensor* out
    cdef Tensor* winners

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.parameters.pooling = POOLINGS[self.choice("pooltype", "AVERAGE", POOLINGS)]
        self.reduction = {AVERAGE: k.kMean, MAX: k.kMax, MIN: k.kMin}.get(self.parameters.pooling, k.kSum)
        self.parameters.padding = self.attr("pad_value", 0.0)

    cdef int connect(self) except -1:
        self.out, self.winners = self.result("Out"), <Tensor*>NULL
        if self.parameters.pooling == MAX and not self.attr("is_test", False):
            self.winners = self.optional_result("MaxIndex")
        return SequenceOperator.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef vector[vector[Index]] outer_levels
        self.take_sequences()
        cdef Dims shape = dims_of(self.sequence_count) + self.x.shape.part(1)
        for level in range(self.x.lod.depth() - 1):
            outer_levels.push_back(self.x.lod.level(level))
        self.declare(self.out, shape, self.x.dtype)
        self.out.lod.set(outer_levels)
        if self.winners is not NULL:
            self.declare(self.winners, shape, kInt32)
            self.winners.lod.clear()
        return 0

    cdef int plan(self) except -1 nogil:
        self.axis.outer, self.axis.length = 1, self.rows
        self.axis.inner = self.axis.pitch = self.x.shape.product(1)
        self.node.scratch_floats = self.kernels.reduce_scratch(self.axis)
        return 0 if self.takes_floats() else self.use_numpy()

    cdef int execute(self) except -1 nogil:
        cdef size_t index
        cdef Index width = self.axis.inner
        for index in range(self.offsets.size() - 1):
            self.axis.length = self.offsets[index + 1] - self.offsets[index]
            self.pool(self.x.floats() + self.offsets[index] * width, self.out.floats() + index * width)
            if self.winners is not NULL:
                self.find_winners(index, <int32_t*>self.winners.data + index * width)
        return 0

    cdef void pool(self, const float* rows, float* out) noexcept nogil:
        cdef Index column, length = self.axis.length, width = self.axis.inner
        cdef int pooling = self.parameters.pooling
        cdef float factor
        if length == 0:
            for column in range(width):
                out[column] = self.parameters.padding
        elif pooling == FIRST or pooling == LAST:
            memcpy(out, rows + (0 if pooling == FIRST else length - 1) * width, width * sizeof(float))
        else:
            self.kernels.reduce(self.reduction, self.axis, rows, out, self.node.scratch, self.context.threads[0])
            if pooling == SQRT:
                factor = 1 / sqrt(length)
                for column in range(width):
                    out[column] *= factor

    cdef void find_winners(self, size_t index, int32_t* winners) noexcept nogil:
        cdef Index row, column, width = self.axis.inner
        cdef const float* x = self.x.floats()
        for column in range(width):
            winners[column] = -1
            for row in range(self.offsets[index], self.offsets[index + 1]):
                if winners[column] < 0 or x[row * width + column] > x[winners[column] * width + column]:
                    winners[column] = row


cdef class SequenceConv(SequenceOperator):
    """Each row's window of neighbours, times Filter. Beyond its sequence are zeros, or the rows of PaddingData."""

    cdef readonly GatherParameters parameters
    cdef k.Product filter
    cdef Index first, window, width
    cdef Tensor* weights
    cdef Tensor* padding
    cdef Tensor* out

    data_slots = ("X", "PaddingData")
    weight_slots = ("Filter",)

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.choice("contextStride", 1, (1,))
        self.first, self.window = <int>self.attr("contextStart", 0), <int>self.attr("contextLength")

    cdef int connect(self) except -1:
        self.weights, self.out, self.padding = self.argument("Filter"), self.result("Out"), <Tensor*>NULL
        if self.attr("paddingTrainable", False):
            self.padding = self.argument("PaddingData")
        return SequenceOperator.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims weights = self.weights.shape
        self.take_sequences()
        if self.x.shape.rank != 2 or weights.rank != 2 or differ(weights[0], times(self.window, self.x.shape[1])):
            fail("X must be a matrix, and Filter must have {} rows for each of its columns", self.window)
        self.width = self.x.shape[1]
        cdef Index padding_rows = max(0, -self.first) + max(0, self.first + self.window - 1)
        if self.padding is not NULL:
            require_shape("PaddingData", self.padding.shape, dims_of(padding_rows, self.width))
        if self.weights.size == 0:
            fail("input Filter is empty")
        self.count_flops(self.weights.size)
        return self.declare(self.out, dims_of(self.rows, weights[1]), self.x.dtype)

    cdef int plan(self) except -1 nogil:
        self.node.scratch_floats, self.method_name = self.rows * self.weights.shape[0], "gemm"
        return 0 if self.takes_floats() else self.use_numpy()

    cdef int place(self) except -1 nogil:
        return self.need_weights(0)

    def _layer(self):
        return Layer("Filter", "filter", self.input("Filter"))

    cdef int load_weights(self) except -1:
        self.held = []
        return self.set_product(&self.filter, self._layer())

    cdef int check_items(self) except -1 nogil:
        """A device gathers the windows, with zeros for padding."""
        cdef GatherParameters* blocks = &self.parameters
        cdef size_t index
        cdef Index row, source, start, end
        blocks.count, blocks.block, blocks.slabs = self.rows * self.window, self.width, 1
        blocks.places.clear()
        for index in range(self.offsets.size() - 1):
            start, end = self.offsets[index], self.offsets[index + 1]
            for row in range(start, end):
                for source in range(row + self.first, row + self.first + self.window):
                    blocks.places.push_back(source * self.width if start <= source < end else -1)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef size_t index, row_bytes = self.width * sizeof(float)
        cdef Index row, source, outside, start, end
        cdef float* windows = self.node.scratch
        for index in range(self.offsets.size() - 1):
            start, end = self.offsets[index], self.offsets[index + 1]
            for row in range(start, end):
                for source in range(row + self.first, row + self.first + self.window):
                    if start <= source < end:
                        memcpy(windows, self.x.floats() + source * self.width, row_bytes)
                    elif self.padding is NULL:
                        memset(windows, 0, row_bytes)
                    else:
                        outside = max(0, -self.first) + source - (start if source < start else end)
                        memcpy(windows, self.padding.floats() + outside * self.width, row_bytes)
                    windows += self.width
        self.multiply(self.filter, self.node.scratch, self.out.floats())
        return 0


register("sequence_pool")(SequencePool)
register("sequence_conv")(SequenceConv)
