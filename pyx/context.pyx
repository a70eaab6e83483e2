"""What the compiled operators of one executor share: kernels, threads, the arena and prepared weights."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from libcpp cimport bool as cpp_bool
from libcpp.vector cimport vector

import os
import threading

import numpy as np

from paddle_lite_py.framework import Error

from paddle_lite_py._native.kernels cimport kBf16Tiles, kFloatDots, kInt8Dots, kInt8Tiles


cdef extern from "engine/machine.h" namespace "pl":
    struct InstructionSet:
        const char* name
        const Kernels* kernels
        int low_dots, int8_dots

    vector[InstructionSet] supported_instruction_sets()
    bint enable_tiles()
    Index machine_l2_bytes "pl::l2_bytes"()


ctypedef cpp_bool (*Question)(void*) noexcept nogil


cdef extern from "engine/thread_pool.h" namespace "pl":
    cdef cppclass ThreadPool(Threads):
        ThreadPool(int) except +
        void watch(Question should_stop, void* argument) nogil


cdef extern from "engine/float_mode.h" namespace "pl" nogil:
    uint64_t enter_kernel_float_mode()
    void set_float_mode(uint64_t)


cdef vector[InstructionSet] _sets = supported_instruction_sets()
cdef bint _tiles_asked = False, _tiles_enabled = False
cdef long _forks = 0
cdef unsigned long _main_thread = threading.main_thread().ident

DOTS_NAMES = ("", " bf16", " bf16 amx", " int8", " int8 amx")


def _note_fork():
    global _forks, _main_thread
    _forks += 1
    _main_thread = threading.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def instruction_sets():
    """Those that this CPU can run, slowest first."""
    return [_sets[index].name.decode() for index in range(_sets.size())]


cdef InstructionSet _chosen_set(name) except *:
    names = instruction_sets()
    if name and name not in names:
        raise Error(f"PADDLE_LITE_PY_ISA is {name!r}; this CPU runs {', '.join(names)}")
    return _sets[names.index(name)] if name else _sets.back()


cdef bint _tiles_work() noexcept:
    """Asks for AMX when a model first needs it."""
    global _tiles_asked, _tiles_enabled
    if not _tiles_asked:
        _tiles_asked, _tiles_enabled = True, enable_tiles()
    return _tiles_enabled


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


cdef cpp_bool _handler_raised(void* argument) noexcept with gil:
    """Run the handlers of any signals that have come, in the caller's floating-point mode."""
    cdef Context context = <Context>argument
    set_float_mode(context._float_mode)
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        context._interruption = error
    context._float_mode = enter_kernel_float_mode()
    return context._interruption is not None


cdef class Context:
    """`constants` names the variables that never change. What is prepared from them is shared with `twin`."""

    def __cinit__(
        self, int threads=1, constants=frozenset(), Context twin=None, bint low_precision=False, bint low_memory=False
    ):
        cdef InstructionSet chosen = _chosen_set(
            os.environ.get("PADDLE_LITE_PY_ISA") if twin is None else twin.instruction_set
        )
        self.instruction_set, self.kernels = chosen.name.decode(), chosen.kernels
        self.low_dots, self.int8_dots = chosen.low_dots if low_precision else kFloatDots, chosen.int8_dots
        self.low_memory = low_memory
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
    def arena_bytes(self):
        return 0 if self._arena is None else len(self._arena)

    def release_arena(self):
        """Free it until the next run."""
        self._arena = None

    cdef char* arena(self, Index size) except NULL:
        """At least `size` bytes. The contents last only until the next call."""
        if self._arena is None or len(self._arena) < size:
            self._arena = None
            self._arena = aligned_bytes(size + 64)
        return address(self._arena)

    cdef int offered_dots(self, bint whole_numbers) noexcept:
        """The fastest products allowed, given whether both operands are quantised."""
        cdef int dots = self.int8_dots if whole_numbers and self.int8_dots != kFloatDots else self.low_dots
        if dots in (kBf16Tiles, kInt8Tiles) and not _tiles_work():
            return kInt8Dots if dots == kInt8Tiles else kFloatDots
        return dots

    cdef void begin_kernels(self) noexcept:
        """Until `end_kernels`, denormal numbers are zero, and an exception from a signal's handler stops the threads."""
        # Python runs handlers on the main thread only.
        cdef bint watched = <unsigned long>PyThread_get_thread_ident() == _main_thread
        (<ThreadPool*>self.threads).watch(<Question>_handler_raised if watched else NULL, <void*>self)
        self._float_mode = enter_kernel_float_mode()

    cdef int end_kernels(self) except -1:
        """Raises that exception."""
        (<ThreadPool*>self.threads).watch(NULL, NULL)
        set_float_mode(self._float_mode)
        interruption, self._interruption = self._interruption, None
        if interruption is not None:
            raise interruption
        return 0

    cdef int revive_after_fork(self) except -1:
        # The old pool's threads stayed in the parent, so it can be neither used nor joined.
        if self._forks != _forks:
            self.threads = new ThreadPool(self.thread_count)
            self._forks = _forks
        return 0
