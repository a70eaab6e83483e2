# cython: cdivision=True
"""Recurrent layers, and the other operators over sequences."""

from libcpp.vector cimport vector

from paddle_lite_py._native import sequence, viterbi
from paddle_lite_py._native.accelerator import CELL_KERNELS
from paddle_lite_py._native.lowering import LOWERINGS

from paddle_lite_py._native cimport gpu
from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.gpu cimport Handle, Kernel, Place
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.lower_arithmetic cimport gather_blocks
from paddle_lite_py._native.lower_convolution cimport Filter, Product
from paddle_lite_py._native.lowering cimport NO_KERNEL, TABLE_LAUNCHES, Lowering, ceil_div, round_up
from paddle_lite_py._native.parameters cimport SequencePoolParameters
from paddle_lite_py._native.recurrent cimport RecurrentOperator
from paddle_lite_py._native.sequence cimport SequenceOperator
from paddle_lite_py._native.values cimport Tensor

# A work-group goes through a sequence alone, so the latencies of its products and of its reads add up.
cdef double PRODUCT_SECONDS = 2.5e-6, READ_SECONDS = 0.04e-6
# How many bytes a core reads in the time of one of its flops.
cdef double BYTES_TO_A_FLOP = 1.2
# The host's time for a step beyond its products, and to weigh one move between tags.
cdef double HOST_STEP_SECONDS = 0.1e-6, HOST_MOVE_SECONDS = 0.2e-9


cdef Index _longest(const vector[Index]& offsets) noexcept nogil:
    cdef Index index, longest = 0
    for index in range(<Index>offsets.size() - 1):
        longest = max(longest, offsets[index + 1] - offsets[index])
    return longest


cdef vector[gpu.Sequence] _between(const vector[Index]& offsets) except * nogil:
    cdef vector[gpu.Sequence] sequences
    cdef Index index
    for index in range(<Index>offsets.size() - 1):
        sequences.push_back(gpu.Sequence(index, offsets[index], offsets[index + 1] - offsets[index]))
    return sequences


cdef int _send(Lowering owner, const vector[gpu.Sequence]& sequences, Place* place) except -1 nogil:
    return owner.driver.table(sequences.data(), sequences.size() * sizeof(gpu.Sequence), place[0])


cdef int _squashing(int kind) noexcept nogil:
    if kind == k.kSigmoid:
        return gpu.SIGMOID
    if kind == k.kTanh:
        return gpu.TANH
    return gpu.RELU if kind == k.kClamp else gpu.LINEAR


# As Cells of opencl/weights.py, with the filter that makes the layer's gates.
cdef struct LayerWeights:
    Filter input
    Handle memory
    int floats_of_a_direction, recurrent_n, second_at, peepholes_at


cdef class Recurrent(Product):
    """Each layer is one product for the gates of all its steps and directions, and one launch that takes the steps."""

    cdef RecurrentOperator net
    cdef Kernel* kernel
    cdef vector[LayerWeights] layers

    cdef int connect(self) except -1:
        self.net = self.operator
        self.kernel = self.context.kernel(CELL_KERNELS[self.net.recurrence.cell])
        if self.net.gate_weights is not NULL:
            self.ask_for_tiles()
        return Product.connect(self)

    cdef int load_weights(self) except -1:
        cdef LayerWeights layer
        cells, weights = self.net._cell_weights(), self.context.weights
        self.layers.clear()
        for first in range(0, len(cells), self.net.directions):
            directions = cells[first : first + self.net.directions]
            if self.net.gate_weights is not NULL:
                layer.input = self.filter_from(weights.side_by_side(self.net, [cell.input for cell in directions]))
            sent = weights.cells(self.net, directions)
            layer.memory, layer.floats_of_a_direction = self.keep(sent.buffer), sent.floats_of_a_direction
            layer.recurrent_n, layer.second_at, layer.peepholes_at = sent.recurrent_n, sent.second_at, sent.peepholes_at
            self.layers.push_back(layer)
        return 0

    cdef int count_launches(self) except -1 nogil:
        cdef k.Recurrence* r = &self.net.recurrence
        cdef Index turns = ceil_div(self.net.batch.count * self.net.directions, self.context.cores)
        cdef double bytes_per_second = BYTES_TO_A_FLOP * self.context.flops_per_second / self.context.cores
        cdef double reading = turns * r.hidden_size * r.gate_stride * sizeof(float) / bytes_per_second
        cdef Index products = 2 if r.cell in (k.kGruResetBefore, k.kProjectedLstm) else 1
        cdef Index steps = self.net.layers * self.net.batch.items[0].length
        self.estimate.on_device = steps * (products * PRODUCT_SECONDS + reading)
        self.estimate.on_host = self.net.layers * self.net.directions * self.net.rows * HOST_STEP_SECONDS
        return TABLE_LAUNCHES + self.net.layers * (1 + (self.net.gate_weights is not NULL))

    cdef gpu.Recurrence common_arguments(self) noexcept nogil:
        cdef k.Recurrence* r = &self.net.recurrence
        cdef gpu.Recurrence a
        a.count, a.step_rows, a.padded_steps = self.net.batch.count, self.net.batch.step_rows, self.net.padded_steps
        a.state_pitch = round_up(max(r.size, r.hidden_size), 4)
        a.size, a.hidden_size, a.gate_width = r.size, r.hidden_size, r.gate_stride
        a.admit, a.forget, a.candidate, a.emit = r.admit, r.forget, r.candidate, r.emit
        a.gate_kind, a.candidate_kind = _squashing(r.gate_kind), _squashing(r.candidate_kind)
        a.cell_kind, a.projection_kind = _squashing(r.cell_kind), _squashing(r.projection_kind)
        a.reverse, a.update_keeps = r.reverse, r.update_keeps
        a.cell_limit, a.projection_limit = r.cell_limit, r.projection_limit
        return a

    cdef int launch(self) except -1 nogil:
        cdef vector[gpu.Sequence] listed
        cdef gpu.Recurrence a = self.common_arguments()
        cdef Place sequences, scratch, gates = self.place(self.x)
        cdef Index layer, directions = self.net.directions
        for each in self.net.sequences:
            listed.push_back(gpu.Sequence(each.index, each.first_row, each.length))
        _send(self, listed, &sequences)
        self.driver.temporary(directions * a.count, gpu.STATE_VECTORS * a.state_pitch, sizeof(float), scratch)
        if self.net.gate_weights is not NULL:
            self.temporary(self.net.rows, directions * a.gate_width, &gates)
        # A layer has used all of its input before it writes a step, so every layer can write to the result.
        for layer in range(self.net.layers):
            if self.net.gate_weights is not NULL:
                self.filter = self.layers[layer].input
                self.multiply_rows(self.place(self.net.hidden if layer else self.x), self.net.rows, gates, NULL)
            self.take_steps(a, layer, sequences, gates, scratch)
        return 0

    cdef int take_steps(
        self, gpu.Recurrence a, Index layer, Place sequences, Place gates, Place scratch
    ) except -1 nogil:
        cdef LayerWeights* weights = &self.layers[layer]
        cdef Index states = layer * self.net.directions * a.count * a.size
        cdef Place hidden = self.place(self.net.hidden), cells = self.place(self.net.cells)
        cdef Place first_hidden = self.place(self.net.first_hidden), first_cell = self.place(self.net.first_cell)
        cdef Place last_hidden = self.place(self.net.last_hidden), last_cell = self.place(self.net.last_cell)
        a.gates, a.hidden, a.cells = gates.view(1), hidden.view(1), cells.view(1)
        a.first_hidden, a.first_cell = first_hidden.from_(states).view(1), first_cell.from_(states).view(1)
        a.last_hidden, a.last_cell = last_hidden.from_(states).view(1), last_cell.from_(states).view(1)
        a.weights_of_a_direction, a.recurrent_n = weights.floats_of_a_direction, weights.recurrent_n
        a.second_at, a.peepholes_at = weights.second_at, weights.peepholes_at
        return self.driver.queue.launch(
            self.kernel, a.count, self.net.directions, self.kernel.group, a,
            sequences.memory, weights.memory, gates.memory, first_hidden.memory, first_cell.memory, scratch.memory,
            hidden.memory, cells.memory, last_hidden.memory, last_cell.memory,
        )


cdef class SequenceConv(Product):
    cdef Kernel* gather
    cdef bint has_learnt_padding

    cdef int connect(self) except -1:
        self.gather = self.context.kernel("gather_blocks")
        self.has_learnt_padding = self.operator.attr("paddingTrainable", False)
        self.ask_for_tiles()
        return Product.connect(self)

    cdef int load_weights(self) except -1:
        self.filter = self.filter_from(self.context.weights.side_by_side(self.operator, [self.operator._layer()]))
        return 0

    cdef int count_launches(self) except -1 nogil:
        return NO_KERNEL if self.has_learnt_padding else 2 + TABLE_LAUNCHES

    cdef int launch(self) except -1 nogil:
        cdef Place windows
        self.temporary(self.x.shape[0], self.filter.depth, &windows)
        gather_blocks(self, self.gather, self.x, windows)
        return self.multiply_rows(windows, self.x.shape[0], self.place(self.y), NULL)


cdef class SequencePool(Lowering):
    cdef Kernel* kernel
    cdef Tensor* out

    cdef int connect(self) except -1:
        self.kernel, self.out = self.context.kernel("pool_sequences"), self.operator.result("Out")
        return 0

    cdef int count_launches(self) except -1 nogil:
        self.estimate.on_device = READ_SECONDS * _longest((<SequenceOperator>self.operator).offsets)
        return 1 + TABLE_LAUNCHES

    cdef int launch(self) except -1 nogil:
        cdef SequencePoolParameters* given = <SequencePoolParameters*>self.operator.parameters_address()
        cdef Index count = self.out.shape[0], width = self.out.size // count
        cdef Place sequences, x = self.place(self.on_device[0]).with_pitch(width)
        cdef Place y = self.place(self.out).with_pitch(width)
        _send(self, _between((<SequenceOperator>self.operator).offsets), &sequences)
        cdef gpu.PoolSequences a = gpu.PoolSequences(
            x.view(width), y.view(width), count, width, given.pooling, given.padding
        )
        return self.driver.queue.launch_flat(
            self.kernel, count * ceil_div(width, 4), a, sequences.memory, x.memory, y.memory
        )


cdef class CrfDecoding(Lowering):
    cdef Kernel* kernel
    cdef Handle table
    cdef Tensor* emissions

    def __cinit__(self):
        self.gives_integers = True

    cdef int connect(self) except -1:
        self.kernel, self.emissions = self.context.kernel("best_path"), self.on_device[0]
        return 0

    cdef int load_weights(self) except -1:
        self.table = self.keep(self.context.weights.vector(self.operator, "Transition"))
        return 0

    cdef Index padded_steps(self) noexcept nogil:
        return self.emissions.shape[1] if self.emissions.shape.rank == 3 else 0

    cdef int count_launches(self) except -1 nogil:
        cdef Index tags = self.emissions.shape[-1]
        cdef Index steps = self.padded_steps() or _longest((<SequenceOperator>self.operator).offsets)
        self.estimate.on_device = steps * tags * ceil_div(tags, self.kernel.group) * READ_SECONDS
        self.estimate.on_host = self.emissions.size * tags * HOST_MOVE_SECONDS
        return 1 + TABLE_LAUNCHES

    cdef vector[gpu.Sequence] sequences(self) except * nogil:
        cdef vector[Index]* lengths = <vector[Index]*>self.operator.parameters_address()
        cdef vector[gpu.Sequence] padded
        cdef Index index
        if not self.padded_steps():
            return _between((<SequenceOperator>self.operator).offsets)
        for index in range(<Index>lengths.size()):
            padded.push_back(gpu.Sequence(index, index * self.padded_steps(), lengths[0][index]))
        return padded

    cdef int launch(self) except -1 nogil:
        cdef vector[gpu.Sequence] listed = self.sequences()
        cdef Place sequences, scores, origins
        cdef Place x = self.place(self.emissions), path = self.place(self.operator.node.results[0])
        _send(self, listed, &sequences)
        self.driver.temporary(1, self.emissions.size, sizeof(float), scores)
        self.driver.temporary(1, self.emissions.size, sizeof(int), origins)
        cdef gpu.BestPath a = gpu.BestPath(x.view(1), path.view(1), self.emissions.shape[-1], self.padded_steps())
        return self.driver.queue.launch(
            self.kernel, listed.size(), 1, self.kernel.group, a,
            sequences.memory, x.memory, self.table, scores.memory, origins.memory, path.memory,
        )


LOWERINGS.update({
    RecurrentOperator: Recurrent,
    sequence.SequenceConv: SequenceConv,
    sequence.SequencePool: SequencePool,
    viterbi.CrfDecoding: CrfDecoding,
})
