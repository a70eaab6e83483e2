from paddle_lite_py._native.gpu cimport Kernel, Place
from paddle_lite_py._native.lowering cimport Lowering
from paddle_lite_py._native.values cimport Tensor


cdef int gather_blocks(Lowering owner, Kernel* kernel, Tensor* source, Place y) except -1 nogil
