"""Recurrent nets: Paddle 2's rnn over padded batches, and Fluid's GRU and LSTM over LoD sequences."""

from libc.string cimport memset
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._lod import checked_lengths

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport Value, float_address, floats_of
from paddle_lite_py._native.sequence cimport SequenceOperator, require_shape

cdef dict ACTIVATIONS = {
    "sigmoid": k.kSigmoid, "tanh": k.kTanh, "relu": k.kClamp, "identity": k.kIdentity, "": k.kIdentity
}


cdef inline float* floats_at(Value value, Index offset) noexcept nogil:
    return <float*>NULL if value is None else floats_of(value) + offset


cdef class RecurrentOperator(SequenceOperator):
    cdef vector[k.Sequence] sequences
    cdef k.Sequences batch
    cdef Value hidden, first_hidden, first_cell

    cdef int set_sequences(self, list first_rows, list lengths, Index step_rows) except -1:
        cdef k.Sequence sequence
        self.sequences.clear()
        for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
            sequence.index, sequence.first_row, sequence.length = index, first_rows[index], lengths[index]
            self.sequences.push_back(sequence)
        self.batch.items, self.batch.count, self.batch.step_rows = self.sequences.data(), len(lengths), step_rows
        self.method = "recurrence"
        return 0


cdef class Rnn(RecurrentOperator):
    """Input is [steps, batch, features]. WeightList has each cell's two matrices, and then each cell's two biases."""

    # One of each for every layer and direction.
    cdef vector[k.Recurrence] cells
    cdef vector[k.Product] input_products
    cdef k.Recurrence pattern
    cdef Index layers, directions, gate_count
    cdef Value last_hidden, last_cell
    cdef bint has_padding

    data_slots = ("Input", "PreState")
    lod_from = None

    def prepare(self):
        cdef k.Recurrence* r = &self.pattern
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

    cdef int plan(self) except -1:
        self.x = self.floats("Input")
        if len(self.x.shape) != 3:
            raise Error(f"input Input has shape {list(self.x.shape)}; expected [steps, batch, features]")
        steps, batch, features = self.x.shape
        self.rows, self.held, self.flops = steps * batch, [], 0
        self.plan_states((self.layers * self.directions, batch, self.pattern.size))
        self.hidden = self.result("Out", (steps, batch, self.pattern.hidden_stride))
        self.has_padding = self.has_input("SequenceLength")
        lengths = [steps] * batch
        if self.has_padding:
            lengths = checked_lengths(self.input("SequenceLength"), batch, steps).tolist()
        self.set_sequences(list(range(batch)), lengths, batch)
        self.plan_cells(features)
        gate_floats = self.rows * self.pattern.gate_stride
        self.reserve(self.directions * (gate_floats + self.kernels.recurrence_scratch(self.pattern, batch)))
        return 0

    cdef int plan_states(self, tuple shape) except -1:
        cdef Value state
        states, has_cell = self.arguments("PreState"), self.pattern.cell == k.kLstm
        if len(states) < 1 + has_cell:
            raise Error("an LSTM needs two tensors in PreState")
        for state in states:
            require_shape("PreState", state.shape, shape)
            if state.dtype != self.x.dtype:
                self.decline()
        self.first_hidden, self.first_cell = states[0], states[1] if has_cell else None
        wanted = len(self._results.get("State", ()))
        self.last_hidden = self.result("State", shape, self.x.dtype, 0) if wanted else None
        self.last_cell = self.result("State", shape, self.x.dtype, 1) if has_cell and wanted > 1 else None
        return 0

    cdef int plan_cells(self, Index features) except -1:
        cdef Index index, count = self.layers * self.directions, width = self.pattern.gate_stride
        weights = self.input_list("WeightList")
        if len(weights) not in (2 * count, 4 * count):
            raise Error(f"WeightList has {len(weights)} tensors; expected {4 * count}, or {2 * count} without biases")
        for index in range(count):
            depth = features if index < self.directions else self.pattern.hidden_stride
            require_shape("WeightList", weights[2 * index].shape, (width, depth))
            require_shape("WeightList", weights[2 * index + 1].shape, (width, self.pattern.size))
        for bias in weights[2 * count :]:
            require_shape("WeightList", bias.shape, (width,))

        def padded_biases():
            biases = np.zeros((2 * count, width + 16), np.float32)
            biases[:, :width] = weights[2 * count :] or 0
            return biases

        biases = self.prepared(("rnn biases", count), ("WeightList",), padded_biases)
        self.held.append(biases)
        self.cells.assign(count, self.pattern)
        self.input_products.resize(count)
        for index in range(2 * count):
            product = &self.cells[index // 2].recurrent if index % 2 else &self.input_products[index // 2]
            self.set_product(product, "WeightList", index, weights[index].T, float_address(biases[index]))
            self.cells[index // 2].reverse = index // 2 % self.directions
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index layer, direction, index, state, gate_floats = self.rows * self.pattern.gate_stride
        cdef k.Recurrence* r
        cdef float* out = floats_of(self.hidden)
        if self.has_padding:
            memset(out, 0, self.hidden.size * sizeof(float))
        # A layer has used all of its input before it writes a step, so every layer can write to Out.
        for layer in range(self.layers):
            for direction in range(self.directions):
                index = layer * self.directions + direction
                r, state = &self.cells[index], index * self.batch.count * self.pattern.size
                r.gates, r.hidden = self.scratch + direction * gate_floats, out + direction * r.size
                r.first_hidden, r.first_cell = floats_at(self.first_hidden, state), floats_at(self.first_cell, state)
                r.last_hidden, r.last_cell = floats_at(self.last_hidden, state), floats_at(self.last_cell, state)
                self.multiply(self.input_products[index], out if layer else floats_of(self.x), <float*>r.gates)
            self.kernels.recur(
                &self.cells[layer * self.directions], self.directions, self.batch,
                self.scratch + self.directions * gate_floats, self.context.threads[0],
            )
        return 0


cdef class LodRecurrent(RecurrentOperator):
    """One layer in one direction. Its input holds each step's gates, unless `input_weights` is there to make them."""

    cdef k.Recurrence recurrence
    cdef k.Product input_product
    cdef Value cells
    cdef bint makes_gates

    data_slots = ("Input", "H0", "C0")
    lod_from = "Input"
    weight_slot = "Weight"
    input_weight_slot = None
    hidden_slot = "Hidden"

    cdef int plan_cell(self, weights) except -1:
        """Check the recurrent weights, and fill in the sizes and products of `recurrence`."""
        raise NotImplementedError

    cdef input_weights(self):
        return self.input(self.input_weight_slot)

    cdef int activation(self, str name, str default) except -1:
        return ACTIVATIONS[self.choice(name, default, ACTIVATIONS)]

    cdef const float* bias(self, Index length) except? NULL:
        self.held.append(self.padded_vector("Bias", length))
        return float_address(self.held[-1])

    cdef Value state(self, str slot, Index size):
        if not self.has_input(slot):
            return None
        require_shape(slot, self.floats(slot).shape, (self.batch.count, size))
        return self.floats(slot)

    cdef int plan(self) except -1:
        cdef k.Recurrence* r = &self.recurrence
        slot, offsets = self.lod_from, self.take_sequences()
        self.set_sequences(offsets, [offsets[index + 1] - offsets[index] for index in range(len(offsets) - 1)], 1)
        self.plan_cell(self.input(self.weight_slot))
        self.makes_gates = self.input_weight_slot is not None
        if self.makes_gates:
            weights = self.input_weights()
            require_shape(self.input_weight_slot, weights.shape, (*(weights.shape[:1] or (1,)), r.gate_stride))
            self.set_product(&self.input_product, self.input_weight_slot, "input", weights, NULL)
        require_shape(slot, self.x.shape, (self.rows, self.input_product.k if self.makes_gates else r.gate_stride))
        has_cell = r.cell == k.kLstm or r.cell == k.kProjectedLstm
        self.first_hidden, self.first_cell = self.state("H0", r.hidden_size), self.state("C0", r.size)
        self.hidden = self.result(self.hidden_slot, (self.rows, r.hidden_size))
        self.cells = self.result("Cell", (self.rows, r.size)) if has_cell and self.has_output("Cell") else None
        r.reverse, r.hidden_stride = self.attr("is_reverse", False), r.hidden_size
        gate_floats = self.rows * r.gate_stride if self.makes_gates else 0
        self.reserve(gate_floats + self.kernels.recurrence_scratch(r[0], self.batch.count))
        return 0

    cdef int execute(self) except -1 nogil:
        cdef k.Recurrence* r = &self.recurrence
        cdef float* scratch = self.scratch
        r.gates, r.hidden, r.cells = floats_of(self.x), floats_of(self.hidden), floats_at(self.cells, 0)
        r.first_hidden, r.first_cell = floats_at(self.first_hidden, 0), floats_at(self.first_cell, 0)
        if self.makes_gates:
            self.multiply(self.input_product, r.gates, scratch)
            r.gates = scratch
            scratch += self.rows * r.gate_stride
        self.kernels.recur(r, 1, self.batch, scratch, self.context.threads[0])
        return 0


cdef class Gru(LodRecurrent):
    cdef int plan_cell(self, weights) except -1:
        cdef k.Recurrence* r = &self.recurrence
        cdef Index size = len(weights)
        require_shape(self.weight_slot, weights.shape, (size, 3 * size))
        r.cell, r.size, r.hidden_size, r.gate_stride = k.kGruResetBefore, size, size, 3 * size
        r.admit, r.forget, r.candidate, r.update_keeps = 0, size, 2 * size, self.attr("origin_mode", False)
        r.gate_kind = self.activation("gate_activation", "sigmoid")
        r.candidate_kind = self.activation("activation", "tanh")
        cdef const float* bias = self.bias(3 * size)
        # The weights are two matrices, one after the other in memory: for both gates, then for the candidate.
        stacked = weights.reshape(3 * size, size)
        self.set_product(&r.recurrent, self.weight_slot, "gates", stacked[: 2 * size].reshape(size, 2 * size), bias)
        if bias != NULL:
            bias += 2 * size
        return self.set_product(&r.second, self.weight_slot, "candidate", stacked[2 * size :], bias)


cdef class Lstm(LodRecurrent):
    cdef int plan_cell(self, weights) except -1:
        return self.plan_gates(weights, k.kLstm, len(weights), len(weights))

    cdef int plan_gates(self, weights, int cell, Index size, Index hidden_size) except -1:
        cdef k.Recurrence* r = &self.recurrence
        require_shape(self.weight_slot, weights.shape, (hidden_size, 4 * size))
        r.cell, r.size, r.hidden_size, r.gate_stride = cell, size, hidden_size, 4 * size
        r.candidate, r.admit, r.forget, r.emit = 0, size, 2 * size, 3 * size
        r.gate_kind = self.activation("gate_activation", "sigmoid")
        r.cell_kind = self.activation("cell_activation", "tanh")
        r.candidate_kind = self.activation("candidate_activation", "tanh")
        cdef bint peepholes = self.attr("use_peepholes", True)
        cdef const float* bias = self.bias((7 if peepholes else 4) * size)
        r.peepholes = bias + 4 * size if bias != NULL and peepholes else <const float*>NULL
        return self.set_product(&r.recurrent, self.weight_slot, "gates", weights, bias)


cdef class Lstmp(Lstm):
    hidden_slot = "Projection"

    cdef int plan_cell(self, weights) except -1:
        cdef k.Recurrence* r = &self.recurrence
        projection = self.input("ProjWeight")
        require_shape("ProjWeight", projection.shape, (len(projection), len(weights)))
        self.plan_gates(weights, k.kProjectedLstm, len(projection), len(weights))
        r.cell_limit, r.projection_limit = self.attr("cell_clip", 0.0), self.attr("proj_clip", 0.0)
        # Paddle applies the cell's activation in place of any proj_activation but identity.
        r.projection_kind = k.kIdentity if self.activation("proj_activation", "tanh") == k.kIdentity else r.cell_kind
        return self.set_product(&r.second, "ProjWeight", "projection", projection, NULL)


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

    cdef int plan_cell(self, weights) except -1:
        cdef k.Recurrence* r = &self.recurrence
        cdef Index size = self.attr("num_hidden")
        require_shape("Wh", weights.shape, (3, size, size))
        r.cell, r.size, r.hidden_size, r.gate_stride = k.kGruResetAfter, size, size, 3 * size
        r.candidate, r.forget, r.admit, r.update_keeps = 0, size, 2 * size, True
        r.gate_kind, r.candidate_kind = k.kSigmoid, k.kTanh
        return self.set_product(&r.recurrent, "Wh", "gates", weights.reshape(3 * size, size).T, NULL)

    cdef input_weights(self):
        return self.input("Wi").reshape(self.recurrence.gate_stride, -1).T


register("rnn")(Rnn)
register("gru")(Gru)
register("lstm")(Lstm)
register("lstmp")(Lstmp)
register("fusion_gru")(FusionGru)
register("fusion_lstm")(FusionLstm)
register("search_grnn")(SearchGrnn)
