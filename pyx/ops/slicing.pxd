from paddle_lite_py._native.kernels cimport Index, Loop
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Dims, Tensor


# Positions along one axis.
cdef struct Range:
    Index start, step, length


# The items at `offset`, with the loop's dims and its strides for operand 1.
cdef struct ViewParameters:
    Loop loop
    Index offset


cdef class StridedView(PlannedOperator):
    cdef readonly ViewParameters parameters
    cdef Tensor* x
    cdef Tensor* y

    cdef int plan_view(self, Dims dims, Dims strides, Index offset) except -1 nogil


cdef class Broadcast(StridedView):
    pass


cdef int resolve_range(Index start, Index end, Index step, Index size, bint as_python, Range* result) except -1 nogil
