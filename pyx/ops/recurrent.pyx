"""Recurrent nets: Paddle 2's rnn over padded batches, and Fluid's GRU and LSTM over LoD sequences."""

from libc.string cimport memset
from libcpp.algorithm cimport sort
from libcpp.string cimport string

from collections import namedtuple

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py._native.sequence import Layer
from paddle_lite_py.framework import Error

from paddle_lite_py._native.planned cimport float_address
from paddle_lite_py._native.sequence cimport read_lengths, require_shape
from paddle_lite_py._native.values cimport Dims, TensorPointer, dims_of, fail, optional_floats, over, plus, times

cdef dict ACTIVATIONS = {
    "sigmoid": k.kSigmoid, "tanh": k.kTanh, "relu": k.kClamp, "identity": k.kIdentity, "": k.kIdentity
}

# The Layers of one direction of one layer, and an array of peepholes. All but `recurrent` may be None.
CellWeights = namedtuple("CellWeights", "recurrent second peepholes input", defaults=[None] * 3)


cdef inline float* floats_at(Tensor* tensor, Index offset) noexcept nogil:
    return <float*>NULL if tensor is NULL else tensor.floats() + offset


cdef inline Index rows_of(Tensor* tensor) noexcept nogil:
    return tensor.shape[0] if tensor.shape.rank else 1


cdef bint is_longer(const k.Sequence& a, const k.Sequence& b) noexcept nogil:
    return a.length > b.length or (a.length == b.length and a.index < b.index)


cdef class RecurrentOperator(SequenceOperator):
    def _cell_weights(self):
        """A CellWeights for each layer and direction."""
        raise NotImplementedError

    cdef int load_cell(self, weights, k.Recurrence* recurrence, k.Product* input_product) except -1:
        self.set_product(&recurrence.recurrent, weights.recurrent)
        if weights.second is not None:
            self.set_product(&recurrence.second, weights.second)
        if weights.input is not None:
            self.set_product(input_product, weights.input)
        self.held.append(weights.peepholes)
        recurrence.peepholes = float_address(weights.peepholes)
        return 0

    cdef void order_sequences(self, Index step_rows) noexcept nogil:
        """Make `batch` of `sequences`."""
        sort(self.sequences.begin(), self.sequences.end(), is_longer)
        self.batch.items, self.batch.count = self.sequences.data(), self.sequences.size()
        self.batch.step_rows, self.method_name = step_rows, "recurrence"


cdef class Rnn(RecurrentOperator):
    """Input is [steps, batch, features]. WeightList has each cell's two matrices, and then each cell's two biases."""

    # One of each for every layer and direction.
    cdef vector[k.Recurrence] recurrences
    cdef vector[k.Product] input_products
    cdef Index gate_count
    cdef Tensor* lengths
    cdef vector[TensorPointer] states, weights

    data_slots = ("Input", "PreState")
    weight_slots = ("WeightList",)
    lod_from = None

    def prepare(self):
        cdef k.Recurrence* r = &self.recurrence
        mode = self.choice("mode", "LSTM", ("LSTM", "GRU", "RNN_TANH", "RNN_RELU"))
        self.layers, self.directions = self.attr("num_layers", 1), 2 if self.attr("is_bidirec", False) else 1
        r.size = r.hidden_size = self.attr("hidden_size")
        if not (0 < self.layers < 1 << 24 and 0 < r.size < 1 << 24):
            raise Error(f"num_layers {self.layers} or hidden_size {r.size} is out of range")
        if self.layers > 1 and self.attr("dropout_prob", 0.0) and not self.attr("is_test", True):
            raise Error("it drops out between layers, as in training. Export the model in eval mode")
        r.gate_kind, r.cell_kind, r.candidate_kind = k.kSigmoid, k.kTanh, k.kClamp if mode == "RNN_RELU" else k.kTanh
        r.candidate, r.hidden_stride = 2 * r.size, self.directions * r.size
        if mode == "LSTM":
            r.cell, self.gate_count, r.admit, r.forget, r.emit = k.kLstm, 4, 0, r.size, 3 * r.size
        elif mode == "GRU":
            r.cell, self.gate_count, r.forget, r.admit, r.update_keeps = k.kGruResetAfter, 3, 0, r.size, True
        else:
            r.cell, self.gate_count = k.kSimpleCell, 1
        r.gate_stride = self.gate_count * r.size

    cdef int connect(self) except -1:
        cdef bint has_cell = self.recurrence.cell == k.kLstm
        cdef vector[TensorPointer] last_states = self.results("State")
        self.states, self.weights = self.arguments("PreState"), self.arguments("WeightList")
        if has_cell and self.states.size() < 2:
            raise Error("an LSTM needs two tensors in PreState")
        self.hidden, self.lengths = self.result("Out"), self.optional_argument("SequenceLength")
        self.first_hidden, self.last_hidden = self.states[0], self.optional_result("State")
        self.gate_weights = self.weights[0]
        self.first_cell = self.states[1] if has_cell else <Tensor*>NULL
        self.last_cell = last_states[1] if has_cell and last_states.size() > 1 else <Tensor*>NULL
        return RecurrentOperator.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        if shape.rank != 3:
            fail("input Input has shape {}; expected [steps, batch, features]", shape)
        self.rows, self.sequence_count = shape.product(0, 2), shape[1]
        cdef Dims state_shape = dims_of(self.layers * self.directions, shape[1], self.recurrence.size)
        for state in self.states:
            require_shape("PreState", state.shape, state_shape)
        self.check_weights(shape[2])
        self.declare(self.last_hidden, state_shape, self.x.dtype)
        self.declare(self.last_cell, state_shape, self.x.dtype)
        return self.declare(self.hidden, dims_of(shape[0], shape[1], self.recurrence.hidden_stride), self.x.dtype)

    cdef int check_weights(self, Index features) except -1 nogil:
        cdef Index index, depth, total = 0, given = self.weights.size()
        cdef Index count = self.layers * self.directions, width = self.recurrence.gate_stride
        if given != 2 * count and given != 4 * count:
            fail("WeightList has {} tensors; expected {}, or {} without biases", given, 4 * count, 2 * count)
        for index in range(count):
            depth = features if index < self.directions else self.recurrence.hidden_stride
            require_shape("WeightList", self.weights[2 * index].shape, dims_of(width, depth))
            require_shape("WeightList", self.weights[2 * index + 1].shape, dims_of(width, self.recurrence.size))
            total = plus(total, plus(self.weights[2 * index].size, self.weights[2 * index + 1].size))
        for index in range(2 * count, given):
            require_shape("WeightList", self.weights[index].shape, dims_of(width))
        self.count_flops(total)
        return 0

    cdef int plan(self) except -1 nogil:
        cdef Index index, steps = self.x.shape[0], batch = self.sequence_count
        cdef vector[Index] lengths
        if not self.takes_floats():
            return self.use_numpy()
        lengths.assign(batch, steps)
        self.padded_steps = 0 if self.lengths is NULL else steps
        if self.lengths is not NULL:
            read_lengths(self.lengths, batch, steps, lengths)
        self.sequences.clear()
        for index in range(batch):
            self.sequences.push_back(k.Sequence(index, index, lengths[index]))
        self.order_sequences(batch)
        cdef Index spare_floats = self.kernels.recurrence_scratch(self.recurrence, batch)
        self.node.scratch_floats = self.directions * (self.rows * self.recurrence.gate_stride + spare_floats)
        return 0

    cdef int place(self) except -1 nogil:
        return self.need_weights(0)

    def _cell_weights(self):
        cdef Index index, count = self.layers * self.directions, width = self.recurrence.gate_stride
        weights = self.input_list("WeightList")
        if len(weights) < 2 * count or len(weights[0]) != width:
            raise Error("WeightList does not fit the attributes")

        def padded_biases():
            biases = np.zeros((2 * count, width + 16), np.float32)
            biases[:, :width] = weights[2 * count :] or 0
            return biases

        biases = self.prepared(("rnn biases", count), ("WeightList",), padded_biases)
        layers = [Layer("WeightList", index, weights[index].T, biases[index]) for index in range(2 * count)]
        return [CellWeights(layers[index + 1], input=layers[index]) for index in range(0, 2 * count, 2)]

    cdef int load_weights(self) except -1:
        cdef Index index, count = self.layers * self.directions
        self.held = []
        self.recurrences.assign(count, self.recurrence)
        self.input_products.resize(count)
        for index, weights in enumerate(self._cell_weights()):
            self.load_cell(weights, &self.recurrences[index], &self.input_products[index])
            self.recurrences[index].reverse = index % self.directions
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index layer, direction, index, state, gate_floats = self.rows * self.recurrence.gate_stride
        cdef k.Recurrence* r
        cdef float* out = self.hidden.floats()
        if self.lengths is not NULL:
            memset(out, 0, self.hidden.size * sizeof(float))
        # A layer has used all of its input before it writes a step, so every layer can write to Out.
        for layer in range(self.layers):
            for direction in range(self.directions):
                index = layer * self.directions + direction
                r, state = &self.recurrences[index], index * self.batch.count * self.recurrence.size
                r.gates, r.hidden = self.node.scratch + direction * gate_floats, out + direction * r.size
                r.first_hidden, r.first_cell = floats_at(self.first_hidden, state), floats_at(self.first_cell, state)
                r.last_hidden, r.last_cell = floats_at(self.last_hidden, state), floats_at(self.last_cell, state)
                self.multiply(self.input_products[index], out if layer else self.x.floats(), <float*>r.gates)
            self.kernels.recur(
                &self.recurrences[layer * self.directions], self.directions, self.batch,
                self.node.scratch + self.directions * gate_floats, self.context.threads[0],
            )
        return 0


cdef class LodRecurrent(RecurrentOperator):
    """One layer in one direction. Its input holds each step's gates, unless `input_weights` is there to make them."""

    cdef k.Product input_product
    cdef Tensor* weights
    cdef string weight_name, gate_weight_name

    data_slots = ("Input", "H0", "C0")
    weight_slots = ("Weight", "WeightH", "WeightX", "Wh", "Wi", "ProjWeight", "Bias")
    lod_from = "Input"
    weight_slot = "Weight"
    input_weight_slot = None
    hidden_slot = "Hidden"

    cdef int measure_cell(self) except -1 nogil:
        """Check the recurrent weights, and fill in the sizes of `recurrence`."""
        return 0

    cdef cell_of(self, weights):
        """The CellWeights, but for the input's, given the array in `weight_slot`."""

    def _cell_weights(self):
        cell = self.cell_of(self.input(self.weight_slot))
        if self.gate_weights is NULL:
            return [cell]
        return [cell._replace(input=Layer(self.input_weight_slot, "input", self.input_weights()))]

    cdef Dims input_weight_shape(self) noexcept nogil:
        return self.gate_weights.shape

    cdef input_weights(self):
        return self.input(self.input_weight_slot)

    cdef int activation(self, str name, str default) except -1:
        return ACTIVATIONS[self.choice(name, default, ACTIVATIONS)]

    cdef int connect(self) except -1:
        self.recurrence.reverse, self.layers, self.directions = self.attr("is_reverse", False), 1, 1
        self.weights, self.weight_name = self.argument(self.weight_slot), self.weight_slot.encode()
        if self.input_weight_slot is not None:
            self.gate_weights = self.argument(self.input_weight_slot)
            self.gate_weight_name = self.input_weight_slot.encode()
        self.first_hidden, self.first_cell = self.optional_argument("H0"), self.optional_argument("C0")
        self.hidden = self.result(self.hidden_slot)
        if self.recurrence.cell in (k.kLstm, k.kProjectedLstm):
            self.cells = self.optional_result("Cell")
        return RecurrentOperator.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef k.Recurrence* r = &self.recurrence
        cdef Dims shape
        self.take_sequences()
        self.measure_cell()
        r.hidden_stride = r.hidden_size
        cdef Index features = r.gate_stride, weight_count = self.weights.size
        if self.gate_weights is not NULL:
            shape = self.input_weight_shape()
            features, weight_count = shape[0] if shape.rank else 1, plus(weight_count, self.gate_weights.size)
            require_shape(self.gate_weight_name.c_str(), shape, dims_of(features, r.gate_stride))
        require_shape(self.x_slot.c_str(), self.x.shape, dims_of(self.rows, features))
        if self.first_hidden is not NULL:
            require_shape("H0", self.first_hidden.shape, dims_of(self.sequence_count, r.hidden_size))
        if self.first_cell is not NULL:
            require_shape("C0", self.first_cell.shape, dims_of(self.sequence_count, r.size))
        self.count_flops(plus(weight_count, times(r.size, r.hidden_size) if r.cell == k.kProjectedLstm else 0))
        self.declare(self.cells, dims_of(self.rows, r.size), self.x.dtype)
        return self.declare(self.hidden, dims_of(self.rows, r.hidden_size), self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Index index, start
        if not self.takes_floats():
            return self.use_numpy()
        self.sequences.clear()
        for index in range(self.sequence_count):
            start = self.offsets[index]
            self.sequences.push_back(k.Sequence(index, start, self.offsets[index + 1] - start))
        self.order_sequences(1)
        cdef Index gate_floats = 0 if self.gate_weights is NULL else self.rows * self.recurrence.gate_stride
        self.node.scratch_floats = gate_floats + self.kernels.recurrence_scratch(self.recurrence, self.batch.count)
        return 0

    cdef int place(self) except -1 nogil:
        return self.need_weights(0)

    cdef int load_weights(self) except -1:
        self.held = []
        return self.load_cell(self._cell_weights()[0], &self.recurrence, &self.input_product)

    cdef int execute(self) except -1 nogil:
        cdef k.Recurrence* r = &self.recurrence
        cdef float* scratch = self.node.scratch
        r.gates, r.hidden, r.cells = self.x.floats(), self.hidden.floats(), optional_floats(self.cells)
        r.first_hidden, r.first_cell = optional_floats(self.first_hidden), optional_floats(self.first_cell)
        if self.gate_weights is not NULL:
            self.multiply(self.input_product, r.gates, scratch)
            r.gates = scratch
            scratch += self.rows * r.gate_stride
        self.kernels.recur(r, 1, self.batch, scratch, self.context.threads[0])
        return 0


cdef class Gru(LodRecurrent):
    def prepare(self):
        cdef k.Recurrence* r = &self.recurrence
        r.cell, r.update_keeps = k.kGruResetBefore, self.attr("origin_mode", False)
        r.gate_kind = self.activation("gate_activation", "sigmoid")
        r.candidate_kind = self.activation("activation", "tanh")

    cdef int measure_cell(self) except -1 nogil:
        cdef k.Recurrence* r = &self.recurrence
        cdef Index size = rows_of(self.weights)
        r.size, r.hidden_size, r.gate_stride = size, size, times(3, size)
        r.admit, r.forget, r.candidate = 0, size, times(2, size)
        return require_shape(self.weight_name.c_str(), self.weights.shape, dims_of(size, r.gate_stride))

    cdef cell_of(self, weights):
        size = len(weights)
        bias = self.padded_vector("Bias", 3 * size)
        # The weights are two matrices, one after the other in memory: for both gates, then for the candidate.
        stacked = weights.reshape(3 * size, size)
        gates = Layer(self.weight_slot, "gates", stacked[: 2 * size].reshape(size, 2 * size), bias)
        candidate_bias = None if bias is None else bias[2 * size :]
        return CellWeights(gates, Layer(self.weight_slot, "candidate", stacked[2 * size :], candidate_bias))


cdef class Lstm(LodRecurrent):
    def prepare(self):
        cdef k.Recurrence* r = &self.recurrence
        r.cell, r.gate_kind = k.kLstm, self.activation("gate_activation", "sigmoid")
        r.cell_kind = self.activation("cell_activation", "tanh")
        r.candidate_kind = self.activation("candidate_activation", "tanh")

    cdef int measure_cell(self) except -1 nogil:
        return self.measure_gates(rows_of(self.weights), rows_of(self.weights))

    cdef int measure_gates(self, Index size, Index hidden_size) except -1 nogil:
        cdef k.Recurrence* r = &self.recurrence
        r.size, r.hidden_size, r.gate_stride = size, hidden_size, times(4, size)
        r.candidate, r.admit, r.forget, r.emit = 0, size, times(2, size), times(3, size)
        return require_shape(self.weight_name.c_str(), self.weights.shape, dims_of(hidden_size, r.gate_stride))

    cdef cell_of(self, weights):
        size, has_peepholes = weights.shape[1] // 4, self.attr("use_peepholes", True)
        bias = self.padded_vector("Bias", (7 if has_peepholes else 4) * size)
        peepholes = bias[4 * size :] if bias is not None and has_peepholes else None
        return CellWeights(Layer(self.weight_slot, "gates", weights, bias), peepholes=peepholes)


cdef class Lstmp(Lstm):
    cdef Tensor* projection

    hidden_slot = "Projection"

    def prepare(self):
        cdef k.Recurrence* r = &self.recurrence
        Lstm.prepare(self)
        r.cell = k.kProjectedLstm
        r.cell_limit, r.projection_limit = self.attr("cell_clip", 0.0), self.attr("proj_clip", 0.0)
        # Paddle applies the cell's activation in place of any proj_activation but identity.
        r.projection_kind = k.kIdentity if self.activation("proj_activation", "tanh") == k.kIdentity else r.cell_kind

    cdef int connect(self) except -1:
        self.projection = self.argument("ProjWeight")
        return Lstm.connect(self)

    cdef int measure_cell(self) except -1 nogil:
        cdef Index size = rows_of(self.projection), hidden_size = rows_of(self.weights)
        require_shape("ProjWeight", self.projection.shape, dims_of(size, hidden_size))
        return self.measure_gates(size, hidden_size)

    cdef cell_of(self, weights):
        return Lstm.cell_of(self, weights)._replace(second=Layer("ProjWeight", "projection", self.input("ProjWeight")))


cdef class FusionGru(Gru):
    data_slots = ("X", "H0", "C0")
    lod_from, weight_slot, input_weight_slot = "X", "WeightH", "WeightX"


cdef class FusionLstm(Lstm):
    data_slots = ("X", "H0", "C0")
    lod_from, weight_slot, input_weight_slot = "X", "WeightH", "WeightX"


cdef class SearchGrnn(LodRecurrent):
    """Paddle-Lite's GRU without biases. Its weights are [3, size, depth]: candidate, reset and update."""

    data_slots = ("X", "H0", "C0")
    lod_from, weight_slot, input_weight_slot, hidden_slot = "X", "Wh", "Wi", "Out"

    def prepare(self):
        cdef k.Recurrence* r = &self.recurrence
        cdef Index size = <int>self.attr("num_hidden")
        r.cell, r.size, r.hidden_size, r.gate_stride = k.kGruResetAfter, size, size, 3 * size
        r.candidate, r.forget, r.admit, r.update_keeps = 0, size, 2 * size, True
        r.gate_kind, r.candidate_kind = k.kSigmoid, k.kTanh

    cdef int measure_cell(self) except -1 nogil:
        require_shape("Wh", self.weights.shape, dims_of(3, self.recurrence.size, self.recurrence.size))
        return 0 if self.recurrence.size > 0 else fail("input Wh is empty")

    cdef cell_of(self, weights):
        return CellWeights(Layer("Wh", "gates", weights.reshape(self.recurrence.gate_stride, self.recurrence.size).T))

    cdef Dims input_weight_shape(self) noexcept nogil:
        return dims_of(over(self.gate_weights.size, self.recurrence.gate_stride), self.recurrence.gate_stride)

    cdef input_weights(self):
        return self.input("Wi").reshape(self.recurrence.gate_stride, -1).T


register("rnn")(Rnn)
register("gru")(Gru)
register("lstm")(Lstm)
register("lstmp")(Lstmp)
register("fusion_gru")(FusionGru)
register("fusion_lstm")(FusionLstm)
register("search_grnn")(SearchGrnn)
