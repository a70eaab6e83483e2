from libcpp.vector cimport vector

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.sequence cimport SequenceOperator
from paddle_lite_py._native.values cimport Tensor


cdef class RecurrentOperator(SequenceOperator):
    # What its layers and directions have in common.
    cdef k.Recurrence recurrence
    cdef Index layers, directions
    cdef vector[k.Sequence] sequences
    cdef k.Sequences batch
    # Of a batch whose sequences may end early, and else 0.
    cdef Index padded_steps
    # All but the first may be null. `gate_weights` is null if the input holds the gates.
    cdef Tensor* hidden
    cdef Tensor* cells
    cdef Tensor* first_hidden
    cdef Tensor* first_cell
    cdef Tensor* last_hidden
    cdef Tensor* last_cell
    cdef Tensor* gate_weights

    cdef void order_sequences(self, Index step_rows) noexcept nogil
    cdef int load_cell(self, weights, k.Recurrence* recurrence, k.Product* input_product) except -1
