from libcpp.string cimport string
from libcpp.vector cimport vector

from paddle_lite_py._native.kernels cimport Index, Product
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Dims, Tensor


cdef class SequenceOperator(PlannedOperator):
    cdef Tensor* x
    cdef string x_slot
    cdef Index rows, sequence_count
    # Where each innermost sequence starts, and then `rows`. It is empty if they are not known.
    cdef vector[Index] offsets
    # The arrays that the kernels' arguments point into.
    cdef list held

    cdef int take_sequences(self) except -1 nogil
    cdef void count_flops(self, Index weights) noexcept nogil
    cdef int set_product(self, Product* product, layer) except -1
    cdef pack(self, matrix)
    cdef void multiply(self, const Product& product, const float* rows, float* out) noexcept nogil


cdef int require_shape(const char* slot, Dims shape, Dims expected) except -1 nogil
cdef Index count_sequences(const char* slot, Tensor* tensor, bint in_run) except -1 nogil
cdef int read_lengths(Tensor* tensor, Index count, Index limit, vector[Index]& lengths) except -1 nogil
