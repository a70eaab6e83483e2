from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.gpu cimport Kernel, Place
from paddle_lite_py._native.kernels cimport Axis, Index
from paddle_lite_py._native.lowering cimport Lowering


cdef Index parts_for(Lowering owner, Kernel* kernel, Axis axis) noexcept nogil
cdef int reduce_in_parts(
    Lowering owner, Kernel* kernel, int kind, Axis axis, Index parts, Place x, Place y
) except -1 nogil
cdef int reduce_lines(Lowering owner, Kernel* kernel, int kind, Axis axis, Place x, Place y) except -1 nogil
cdef int softmax(Lowering owner, Kernel* kernel, Axis axis, Place x, Place y, bint takes_log) except -1 nogil
