from paddle_lite_py._native.cell cimport Cell
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.values cimport Dims


cdef class Size:
    cdef Index code


cdef class TensorType(Cell):
    cdef readonly object element
    cdef tuple _shape

    cdef void name_unknown_sizes(self) noexcept
    cdef int set_items(self, items) except -1


cdef size_object(Index code)
cdef Index size_code(size) except? -1
cdef Dims dims_from(sizes) except *
cdef TensorType blank_type()
