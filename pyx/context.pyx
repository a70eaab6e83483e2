"""What the compiled operators of one executor share: kernels, threads, the arena and prepared weights."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libcpp.vector cimport vector

import os

import numpy as np

from paddle_lite_py.framework import Error


cdef extern from "engine/machine.h" namespace "pl":
    vector[const Kernels*] supported_kernels()
    Index machine_l2_bytes "pl::l2_bytes"()


cdef extern from "engine/thread_pool.h" namespace "pl":
    cdef cppclass ThreadPool(Threads):
        ThreadPool(int) except +


cdef vector[const Kernels*] _tables = supported_kernels()
cdef long _forks = 0


def _count_fork():
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


def instruction_sets():
    """Those that this CPU can run, slowest first."""
    return [_tables[index].name.decode() for index in range(_tables.size())]


cdef const Kernels* _chosen_kernels() except NULL:
    forced = os.environ.get("PADDLE_LITE_PY_ISA")
    if not forced:
        return _tables.back()
    names = instruction_sets()
    if forced not in names:
        raise Error(f"PADDLE_LITE_PY_ISA is {forced!r}; this CPU runs {', '.join(names)}")
    return _tables[names.index(forced)]


cdef char* address(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef char* data = <char*>view.buf
    PyBuffer_Release(&view)
    return data


cdef aligned_bytes(Index size):
    """An uninitialised uint8 array that starts on a cache line."""
    padded = np.empty(size + 63, np.uint8)
    cdef Index start = -<size_t>address(padded) & 63
    return padded[start : start + size]


cdef class Context:
    """`constants` names the variables that never change. What is prepared from them is shared with `twin`."""

    def __cinit__(self, int threads=1, constants=frozenset(), Context twin=None):
        self.kernels = twin.kernels if twin is not None else _chosen_kernels()
        self.l2_bytes = machine_l2_bytes()
        self.thread_count = max(threads, 1)
        self.threads = new ThreadPool(self.thread_count)
        self._forks = _forks
        self.constants = constants
        self.prepared = twin.prepared if twin is not None else {}
        self.fresh_arrays = []

    def __dealloc__(self):
        cdef ThreadPool* pool = <ThreadPool*>self.threads
        if self._forks == _forks:
            del pool

    @property
    def instruction_set(self):
        return self.kernels.name.decode()

    @property
    def arena_bytes(self):
        return 0 if self._arena is None else len(self._arena)

    cdef char* arena(self, Index size) except NULL:
        """At least `size` bytes. The contents last only until the next call."""
        if self._arena is None or len(self._arena) < size:
            self._arena = None
            self._arena = aligned_bytes(size + 64)
        return address(self._arena)

    cdef int revive_after_fork(self) except -1:
        # The old pool's threads stayed in the parent, so it can be neither used nor joined.
        if self._forks != _forks:
            self.threads = new ThreadPool(self.thread_count)
            self._forks = _forks
        return 0
