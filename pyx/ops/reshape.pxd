from paddle_lite_py._native.values cimport Dims


cdef int resolve_shape(Dims shape, Dims* wanted) except -1 nogil
