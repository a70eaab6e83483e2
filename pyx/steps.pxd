from cpython.ref cimport PyObject
from libcpp.vector cimport vector

from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.kernels cimport Index, Stage, Threads
from paddle_lite_py._native.planned cimport Value


cdef extern from "engine/stages.h" namespace "pl" nogil:
    cdef cppclass Chain:
        @staticmethod
        int best_length(Stage** stages, int count, const Threads&, Index l2_bytes, bint saves_memory)
        void plan(Stage** stages, int count, const Threads&)
        Index scratch(const Threads&)
        void run(float* scratch, Threads&)


# Operators [first, first + count) of the executed ones: one alone, or a chain.
cdef struct Step:
    int first, count, chain
    Index scratch_floats, scratch_offset
    double started, ended


cdef class Steps:
    cdef list operators
    # The values that own memory outside the arena, since they or their views leave the segment.
    cdef list heap

    cdef Context _context
    cdef list _computed
    cdef vector[PyObject*] _executed
    cdef vector[Step] _steps
    cdef vector[Chain] _chains
    cdef Index _arena_bytes

    cdef plan(self, list operators)
    cdef tuple run(self)

    cdef _find_roots(self)
    cdef void _pad(self, Value image) noexcept
    cdef _form_steps(self)
    cdef bint _links(self, int index, bint follows) noexcept
    cdef _lay_out(self)
    cdef Index _inherited_offset(self, int time, Value result) except -2
    cdef _allocate(self)
    cdef int _execute(self, size_t* done, bint timed) except -1 nogil
    cdef _fence(self, Step* step)
