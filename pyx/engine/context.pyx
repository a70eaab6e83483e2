"""What the compiled operators of one executor share: kernels, threads, the arena and prepared weights."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from libcpp cimport bool as cpp_bool
from libcpp.vector cimport vector

import os
import threading

from paddle_lite_py.framework import Error

from paddle_lite_py._native.kernels cimport kBf16Tiles, kBf16Weights, kFloatDots, kFp16Dots, kInt8Dots, kInt8Tiles
from paddle_lite_py._native.values cimport fail


cdef extern from "engine/machine.h" namespace "pl":
    struct InstructionSet:
        const char* name
        const Kernels* kernels
        int low_dots, int8_dots

    vector[InstructionSet] supported_instruction_sets()
    bint enable_tiles() nogil
    bint has_spare_adders()
    Index machine_l2_bytes "pl::l2_bytes"()


ctypedef cpp_bool (*Question)(void*) noexcept nogil


cdef extern from "engine/thread_pool.h" namespace "pl":
    cdef cppclass ThreadPool(Threads):
        ThreadPool(int) except +
        void watch(Question should_stop, void* argument) nogil


cdef extern from "engine/float_mode.h" namespace "pl" nogil:
    uint64_t enter_kernel_float_mode()
    void set_float_mode(uint64_t)


cdef extern from "<chrono>" nogil:
    """
    static inline double monotonic_seconds() {
      return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    }
    """
    double monotonic_seconds()


cdef vector[InstructionSet] _sets = supported_instruction_sets()
cdef bint _spare_adders = has_spare_adders()
cdef bint _tiles_asked = False, _tiles_enabled = False
cdef long _forks = 0
cdef unsigned long _main_thread = threading.main_thread().ident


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


cdef bint _pairs_products() except -1:
    choice = os.environ.get("PADDLE_LITE_PY_PAIRED")
    if choice and choice not in ("0", "1"):
        raise Error(f"PADDLE_LITE_PY_PAIRED is {choice!r}; expected 0 or 1")
    return choice == "1" if choice else _spare_adders


cdef bint _tiles_work() noexcept nogil:
    """Asks for AMX when a model first needs it. Two threads may both ask, which does no harm."""
    global _tiles_asked, _tiles_enabled
    if not _tiles_asked:
        _tiles_enabled = enable_tiles()
        _tiles_asked = True
    return _tiles_enabled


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
        self.pairs_products = _pairs_products() if twin is None else twin.pairs_products
        self.l2_bytes = machine_l2_bytes()
        self.thread_count = max(threads, 1)
        self.threads = new ThreadPool(self.thread_count)
        self._forks = _forks
        self.constants = constants
        self.prepared = twin.prepared if twin is not None else {}

    def __dealloc__(self):
        cdef ThreadPool* pool = <ThreadPool*>self.threads
        if self._forks == _forks:
            del pool

    @property
    def arena_bytes(self):
        return 0 if self._arena.get() is NULL else self._arena.get().bytes

    @property
    def arithmetic(self):
        """What products that are not quantised are done in."""
        names = {kFloatDots: "float32", kBf16Weights: "bfloat16 weights", kFp16Dots: "float16"}
        return names.get(self.offered_dots(False), "bfloat16")

    @property
    def packing_traits(self):
        """All that the layout of packed weights may depend on in this process. The system may refuse it AMX."""
        return [self.instruction_set, self.l2_bytes, self.offered_dots(True), self.pairs_products]

    def release_arena(self):
        """Free it until the next run."""
        self._arena.reset()

    cdef char* arena(self, Index size) except NULL nogil:
        """At least `size` bytes. The contents last only until the next call."""
        if self._arena.get() is NULL or self._arena.get().bytes < size:
            if not self._arena.allocate(size):
                fail("out of memory: cannot allocate {} bytes for the tensors of a run", size)
        return self._arena.get().data

    cdef int offered_dots(self, bint whole_numbers) noexcept nogil:
        """The fastest products allowed, given whether both operands are quantised."""
        cdef int dots = self.int8_dots if whole_numbers else self.low_dots
        if dots in (kBf16Tiles, kInt8Tiles) and not _tiles_work():
            return kInt8Dots if dots == kInt8Tiles else kBf16Weights
        return dots

    def offload(self, operators):
        """An Offload that may run some of a segment's operators on another device, or None."""

    def finish_binding(self, program):
        """Every segment of the program has been offered."""

    cdef int copy_on_device(self, const Loop& loop, Value* x, Value* y, Index first, bint keeps_y) except -1 nogil:
        """As the kernel `copy`, to item `first` of y. With `keeps_y`, its other items matter."""
        return fail("there is no device")

    cdef bint make_shortlist(self, Value* scores, float threshold, Shortlist* found) except -1 nogil:
        """For scores that are on a device, with a line along the last axis. False if they had better all come home."""
        return False

    cdef void begin_kernels(self) noexcept:
        """Until `end_kernels`, denormal numbers are zero, and a signal's handler that raises stops the threads."""
        # Python runs handlers on the main thread only.
        cdef bint watched = <unsigned long>PyThread_get_thread_ident() == _main_thread
        (<ThreadPool*>self.threads).watch(<Question>_handler_raised if watched else NULL, <void*>self)
        self._float_mode, self._in_kernels = enter_kernel_float_mode(), True

    cdef int end_kernels(self) except -1:
        """Raises that exception."""
        if self._in_kernels:
            (<ThreadPool*>self.threads).watch(NULL, NULL)
            set_float_mode(self._float_mode)
        self._in_kernels = False
        interruption, self._interruption = self._interruption, None
        if interruption is not None:
            self.current = NULL
            raise interruption
        return 0

    cdef bint pause_kernels(self) except -1:
        """Before Python code within a run. If it returns true, call `begin_kernels` afterwards."""
        cdef bint was_in_kernels = self._in_kernels
        cdef PyObject* current = self.current
        self.end_kernels()
        # What a handler raises is not the operator's failure.
        self.current = NULL
        PyErr_CheckSignals()
        self.current = current
        return was_in_kernels

    cdef int check_stopped(self) except -1 nogil:
        if self.threads.stopped(self.threads[0], 0):
            with gil:
                self.end_kernels()
        return 0

    cdef double clock(self) noexcept nogil:
        """The time, if the run is being profiled."""
        return 0 if self.profile is None else monotonic_seconds()

    cdef bint has_forked(self) noexcept:
        return self._forks != _forks

    cdef int revive_after_fork(self) except -1:
        # The old pool's threads stayed in the parent, so it can be neither used nor joined.
        if self.has_forked():
            self.threads = new ThreadPool(self.thread_count)
            self._forks, self._in_kernels = _forks, False
        return 0
