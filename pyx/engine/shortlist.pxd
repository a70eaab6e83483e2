# engine/shortlist.h, which documents this.

from paddle_lite_py._native.kernels cimport Index

cdef extern from "engine/shortlist.h" namespace "pl" nogil:
    cdef cppclass Shortlist:
        const Index kPairBytes
        Index begin(Index lines, Index scores)
        Index missing_bytes()
        char* room() except +
        void mark_filled()
        bint is_whole()
