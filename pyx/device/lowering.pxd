from libcpp.vector cimport vector

from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.accelerator cimport Accelerator, Strided
from paddle_lite_py._native.gpu cimport Device, Estimate, Handle, Kernel, Place
from paddle_lite_py._native.kernels cimport Index, Window
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Dims, Tensor, TensorPointer

cdef enum:
    NO_KERNEL = 1 << 30
    # Sending a small table takes about as long as this many launches.
    TABLE_LAUNCHES = 1


# A constant among an operator's data, and its copy that all clones share.
cdef struct Constant:
    Tensor* tensor
    Handle memory


cdef class Lowering:
    cdef PlannedOperator operator
    cdef Accelerator context
    cdef Device* driver
    # The inputs whose items its kernels read, and those that the host does.
    cdef vector[TensorPointer] on_device, on_host
    cdef vector[Constant] constants
    cdef list kept
    cdef bint has_weights, takes_empty_inputs, gives_integers
    # For one whose flops and bytes do not show it, the host's time for each item of its first result.
    cdef double host_seconds_per_item
    cdef Estimate estimate
    # What `fuse` has given for this plan.
    cdef int covered

    cdef int connect(self) except -1
    cdef int link(self, list followers) except -1
    cdef int load_weights(self) except -1
    cdef int count_launches(self) except -1 nogil
    cdef int fuse(self) except -1 nogil
    cdef int launch(self) except -1 nogil

    cdef int plan(self) except -1 nogil
    cdef bint takes_these_types(self) noexcept nogil
    cdef int need_weights(self) except -1 nogil
    cdef int _load_weights_in_plan(self) except -1 with gil
    cdef Handle keep(self, buffer) except? NULL
    cdef Place place(self, Tensor* tensor) noexcept nogil
    cdef Strided strided(self, Tensor* tensor, Dims shape) noexcept nogil
    cdef int temporary(self, Index rows, Index columns, Place* place) except -1 nogil


cdef inline Index ceil_div(Index count, Index step) noexcept nogil:
    return (count + step - 1) // step


cdef inline Index round_up(Index count, Index step) noexcept nogil:
    return ceil_div(count, step) * step


cdef inline gpu.Window window_of(Window window) noexcept nogil:
    return gpu.Window(window.kernel, window.stride, window.dilation, window.pad)


cdef inline bint is_passed_on(Tensor* tensor) noexcept nogil:
    """Whether it has one reader and no other use, so that a fused kernel need not store it."""
    return tensor.users == 2 and not tensor.escapes and tensor.base is NULL
