from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from paddle_lite_py._native.kernels cimport Index, Kernels, Loop, Threads
from paddle_lite_py._native.shortlist cimport Shortlist
from paddle_lite_py._native.values cimport BufferRef, Value

cdef class Context:
    cdef const Kernels* kernels
    cdef Threads* threads
    cdef Index l2_bytes
    cdef int low_dots, int8_dots
    cdef readonly str instruction_set
    cdef readonly bint low_memory, pairs_products
    cdef readonly int thread_count
    cdef readonly object constants
    cdef readonly dict prepared
    cdef public object profile
    # The compiled operator that a failure would be blamed on.
    cdef PyObject* current
    cdef BufferRef _arena
    cdef object _interruption
    cdef uint64_t _float_mode
    cdef bint _in_kernels
    cdef long _forks

    cdef char* arena(self, Index size) except NULL nogil
    cdef int offered_dots(self, bint whole_numbers) noexcept nogil
    cdef int copy_on_device(self, const Loop& loop, Value* x, Value* y, Index first, bint keeps_y) except -1 nogil
    cdef bint make_shortlist(self, Value* scores, float threshold, Shortlist* found) except -1 nogil
    cdef void begin_kernels(self) noexcept
    cdef int end_kernels(self) except -1
    cdef bint pause_kernels(self) except -1
    cdef int check_stopped(self) except -1 nogil
    cdef double clock(self) noexcept nogil
    cdef bint has_forked(self) noexcept
    cdef int revive_after_fork(self) except -1
