from cpython.ref cimport PyObject
from libcpp.vector cimport vector

from paddle_lite_py._native.cell cimport Cells
from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.values cimport TensorPointer

ctypedef PyObject* StepPointer


cdef class Block:
    cdef readonly object scope
    cdef readonly list steps
    cdef vector[StepPointer] _steps
    cdef Cells _cells
    cdef Context _context
    cdef vector[TensorPointer] _arrays
    cdef bint _publishes_all, _names_failures
    # How many times a loop over this block has begun.
    cdef long entries
    # The cells that it reads before writing them, that it may write, and that it always writes.
    cdef dict _exposed, _written, _killed
    cdef set _local, _temporary
    cdef list _published

    cdef list outer(self, cells)
    cdef int settle(self, live_outside) except -1
    cdef int execute(self) except -1 nogil
    cdef int _publish_step(self, PyObject* step) except -1 with gil
