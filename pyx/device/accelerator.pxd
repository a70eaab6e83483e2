from libcpp.deque cimport deque
from libcpp.memory cimport shared_ptr
from libcpp.vector cimport vector

from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.gpu cimport Device, Handle, Kernel, Place
from paddle_lite_py._native.kernels cimport Activation, Index, Loop
from paddle_lite_py._native.values cimport Dims

ctypedef Kernel* KernelPointer


# A tensor as a loop sees it: with a stride for each of the loop's dims.
cdef struct Strided:
    Place place
    Dims strides


cdef class Accelerator(Context):
    cdef shared_ptr[Device] _owner
    cdef Device* driver
    cdef readonly Index cores
    cdef readonly double flops_per_second
    cdef readonly bint is_eager, tensor_cores
    cdef deque[Kernel] _kernels
    cdef dict _kernel_positions
    # Those of a convolution's tiles that the device can run.
    cdef vector[KernelPointer] tiles
    cdef public Index forced_tile, forced_splits
    cdef Kernel* _map
    cdef Kernel* _shortlist

    cdef Kernel* kernel(self, str name) except NULL
    cdef int begin_work(self) except -1 nogil
    cdef int end_work(self) except -1 nogil
    cdef int copy_loop(self, const Loop& loop, Place x, Place out) except -1 nogil
    cdef int map(
        self, Dims dims, Strided out, Strided x, Strided* y, Place* z, int kind, const Activation& function
    ) except -1 nogil
    cdef int copy(self, Dims dims, Strided out, Strided x) except -1 nogil


cdef Activation identity() noexcept nogil
cdef Handle handle_of(buffer) except? NULL
