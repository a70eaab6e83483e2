from libc.stdint cimport uint64_t

from paddle_lite_py._native.kernels cimport Index, Kernels, Threads

cdef class Context:
    cdef const Kernels* kernels
    cdef Threads* threads
    cdef Index l2_bytes
    cdef int low_dots, int8_dots
    cdef readonly str instruction_set
    cdef readonly bint low_memory
    cdef readonly int thread_count
    cdef readonly object constants
    cdef readonly dict prepared
    cdef public list fresh_arrays
    cdef public object profile
    cdef object _arena, _interruption
    cdef uint64_t _float_mode
    cdef long _forks

    cdef char* arena(self, Index size) except NULL
    cdef int offered_dots(self, bint whole_numbers) noexcept
    cdef void begin_kernels(self) noexcept
    cdef int end_kernels(self) except -1
    cdef int revive_after_fork(self) except -1


cdef aligned_bytes(Index size)
cdef char* address(array) except? NULL
