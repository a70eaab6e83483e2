from paddle_lite_py._native.kernels cimport Index, Product
from paddle_lite_py._native.planned cimport PlannedOperator, Value


cdef class SequenceOperator(PlannedOperator):
    cdef Value x
    cdef Index rows
    # The arrays that the kernels' arguments point into.
    cdef list held

    cdef list take_sequences(self)
    cdef int set_product(self, Product* product, str slot, tag, matrix, const float* bias) except -1
    cdef pack(self, matrix)
    cdef void multiply(self, const Product& product, const float* rows, float* out) noexcept nogil


cdef int require_shape(str slot, tuple shape, tuple expected) except -1
