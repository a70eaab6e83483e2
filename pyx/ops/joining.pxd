from libcpp.vector cimport vector

from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.values cimport Dims, Lod, Numbers, TensorPointer


# What a concatenation gives.
cdef struct Joined:
    Dims shape
    Index axis
    int dtype
    bint mixes_dtypes


cdef int measure_concat(vector[TensorPointer]& parts, Numbers& axis, Joined* joined) except -1 nogil
cdef int join_lods(vector[TensorPointer]& parts, Lod* result) except -1 nogil
cdef concatenated(list arrays, Index axis)
