"""A run of operators whose shapes follow from those of its inputs: planned once per shape, then run without the GIL."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import OPERATOR_FAULTS
from paddle_lite_py._native.planned import Declined
from paddle_lite_py.framework import Error, LoDTensor

from paddle_lite_py._native.context cimport Context, address, aligned_bytes
from paddle_lite_py._native.image cimport ImageOperator
from paddle_lite_py._native.kernels cimport Index, Stage, Threads
from paddle_lite_py._native.operator cimport Operator, array_of, store
from paddle_lite_py._native.planned cimport PlannedOperator, Value


cdef extern from "engine/stages.h" namespace "pl" nogil:
    cdef cppclass Chain:
        @staticmethod
        int best_length(Stage** stages, int count, const Threads&, Index l2_bytes, bint saves_memory)
        void plan(Stage** stages, int count, const Threads&)
        Index scratch(const Threads&)
        void run(float* scratch, Threads&)


cdef extern from "engine/offsets.h" namespace "pl":
    cdef cppclass Offsets:
        Index peak
        Index take(Index size) except +
        void give_back(Index offset)


cdef extern from "engine/fences.h" namespace "pl" nogil:
    const bint kFenced
    void forbid(const void* begin, Index size)
    void allow(const void* begin, Index size)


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


cdef double SIGNAL_CHECK_SECONDS = 0.1


# Operators [first, first + count) of the executed ones: one alone, or a chain.
cdef struct Step:
    int first, count, chain
    Index scratch_floats, scratch_offset
    double started, ended


cdef dense(array):
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


@cython.final
cdef class Segment:
    """`operators` run in order. Those in `at_plan_time` depend only on shapes, and run when a plan is made.

    Of the variables written, only those in `escaping` reach the scope, as new arrays. The rest live in the arena.
    """

    cdef readonly list operators
    cdef set _at_plan_time
    cdef Context _context
    cdef bint _names_failures, _planned
    cdef list _inputs, _computed, _escaping, _heap
    cdef dict _stand_ins, _known, _first_reader
    cdef list _read_by_plan, _plan_key
    cdef vector[PyObject*] _executed
    cdef vector[Step] _steps
    cdef vector[Chain] _chains
    cdef Index _arena_bytes

    def __init__(self, operators, at_plan_time, escaping, Context context):
        cdef Operator operator
        cdef Value value
        self.operators, self._at_plan_time, self._context = list(operators), set(at_plan_time), context
        self._names_failures = True
        self._inputs, self._computed = [], []
        self._stand_ins, self._known, self._first_reader = {}, {}, {}
        current, written, read_by_plan = {}, {}, {}
        for operator in self.operators:
            planned = operator not in self._at_plan_time
            slots = operator.data_slots if planned else operator.shape_only
            arguments = {}
            for slot, variables in operator._input_vars.items():
                if slot in slots:
                    arguments[slot] = [self._read(variable, current, operator) for variable in variables]
                else:
                    fresh = [v for v in variables if v not in written and v.name not in context.constants]
                    read_by_plan.update(dict.fromkeys(fresh, operator))
            results = {}
            for slot, variables in operator._output_vars.items():
                results[slot] = [_value_of(variable, given=not planned) for variable in variables]
                current.update(zip(variables, results[slot]))
                written.update(zip(variables, results[slot]))
            produced = [value for values in results.values() for value in values]
            if planned:
                self._adopt(operator, arguments, results)
                self._computed += produced
            else:
                self._known[operator] = produced
                self._stand_ins[operator] = [v for values in arguments.values() for v in values if not (<Value>v).given]
        self._read_by_plan = list(read_by_plan.items())
        self._escaping = [value for variable, value in written.items() if variable in escaping]
        for value in self._escaping:
            value.escapes = True

    @staticmethod
    def of_one(PlannedOperator operator):
        """For an operator run by itself, which names its own failures."""
        outputs = {variable for variables in operator._output_vars.values() for variable in variables}
        cdef Segment segment = Segment([operator], (), outputs, operator._context or Context())
        segment._names_failures = False
        return segment

    cdef Value _read(self, variable, dict current, Operator reader):
        if variable not in current:
            current[variable] = _value_of(variable, given=True)
            self._inputs.append(current[variable])
            self._first_reader[variable] = reader
        return current[variable]

    cdef _adopt(self, PlannedOperator operator, dict arguments, dict results):
        cdef Value value
        operator._arguments, operator._results, operator._segment = arguments, results, None
        operator.context, operator.kernels = self._context, self._context.kernels
        for values in (*arguments.values(), *results.values()):
            for value in values:
                value.users += 1

    def run(self):
        """Raises Declined, with the scope as it was, if an operator has no compiled form for these inputs."""
        cdef Value value
        self._context.revive_after_fork()
        try:
            self._take_inputs()
            if not self._planned:
                self._plan_or_restore()
            self._allocate()
            self._execute()
            self._publish()
        except MemoryError as error:
            raise Error(f"out of memory: {error}") from None
        finally:
            for value in self._inputs:
                value.array = None
            for value in self._heap or ():
                value.array = None

    def sources(self):
        """The variables that the segment reads from the scope: as data, and while it plans."""
        return [(<Value>value).variable for value in self._inputs], [pair[0] for pair in self._read_by_plan]

    def outline(self):
        """Plan for another back end, and run nothing.

        Returns (operator, arguments, results) for each operator with work to do, and (variable, value, LoD) for each
        that escapes. Values are as `_located` gives them; each operator's `geometry()` has the rest.
        """
        cdef Value value
        cdef PlannedOperator operator
        try:
            self._take_inputs(True)
            self._plan_or_restore()
        finally:
            for value in self._inputs:
                value.array = None
        steps = []
        for index in range(self._executed.size()):
            operator = <PlannedOperator>self._executed[index]
            steps.append((operator, _located_slots(operator._arguments), _located_slots(operator._results)))
        return steps, [
            (value.variable, _located(value), value.lod) for value in self._escaping if value.shape is not None
        ]

    cdef _failure(self, Operator operator, error):
        if not self._names_failures:
            return error
        cdef Value value
        if isinstance(operator, PlannedOperator) and operator not in self._at_plan_time:
            shapes = {}
            for values in (<PlannedOperator>operator)._arguments.values():
                for value in values:
                    shapes[value.variable] = (value.dtype, value.shape)
            return operator._failure(error, shapes)
        return operator._failure(error)

    cdef _array_in(self, variable, reader):
        held = variable._value
        # By itself, the reader may know what to do with a tensor array or an unset variable.
        if (held is not None and type(held) is not LoDTensor) or (
            self._names_failures and getattr(held, "_array", None) is None
        ):
            raise Declined(reader)
        try:
            return array_of(variable)
        except Error as error:
            raise self._failure(reader, error) from None

    cdef _take_inputs(self, bint shapes_only=False):
        cdef Value value
        for value in self._inputs:
            array = self._array_in(value.variable, self._first_reader[value.variable])
            # A stand-in has no strides, and filling it in would cost as much as a run.
            value.array = array = array if shapes_only and not any(array.strides) else dense(array)
            value.memory.data = address(array)
            shape, dtype, lod = array.shape, array.dtype, value.variable._value._lod
            if shape != value.shape or dtype is not value.dtype or lod != value.lod:
                self._planned = False
                value.shape = None
                value.describe(shape, dtype)
                value.lod = lod
        if self._read_by_plan:
            key = []
            for variable, reader in self._read_by_plan:
                array = self._array_in(variable, reader)
                key.append((array.shape, array.dtype, array.tobytes(), variable._value._lod))
            if key != self._plan_key:
                self._planned, self._plan_key = False, key

    cdef _plan_or_restore(self):
        # Operators that run at plan time write to the scope, perhaps over this segment's own inputs.
        read = [(<Value>value).variable for value in self._inputs] + [pair[0] for pair in self._read_by_plan]
        before = [(variable, variable._value._array, variable._value._lod) for variable in read]
        try:
            self._plan()
        finally:
            for variable, array, lod in before:
                store(variable, array, lod)
        self._planned = True

    cdef _plan(self):
        cdef Operator operator
        cdef PlannedOperator planned
        cdef Value value
        for value in self._computed:
            value.shape = value.base = value.root = None
            value.pitch_users = 0
            value.shares_pitch = value.on_heap = value.in_chain = False
        self._executed.clear()
        for operator in self.operators:
            if operator in self._at_plan_time:
                self._run_at_plan_time(operator)
                continue
            planned = operator
            planned._idle, planned._scratch_floats = True, 0
            try:
                for values in planned._arguments.values():
                    _require_shapes(values)
                planned.plan()
            except OPERATOR_FAULTS as error:
                raise self._failure(operator, error) from None
            if not planned._idle:
                self._executed.push_back(<PyObject*>planned)
        self._find_roots()
        self._form_steps()
        self._lay_out()
        for index in range(self._executed.size()):
            (<PlannedOperator>self._executed[index]).place()

    cdef _run_at_plan_time(self, Operator operator):
        cdef Value value
        _require_shapes(self._stand_ins[operator])
        for value in self._stand_ins[operator]:
            stand_in = np.ndarray(value.shape, value.dtype, bytes(16), strides=(0,) * len(value.shape))
            store(value.variable, stand_in, value.lod)
        operator.run()
        for value in self._known[operator]:
            tensor = value.variable._value
            value.shape = value.array = None
            if tensor is not None and type(tensor) is not LoDTensor:
                raise Declined(operator)
            if tensor is not None and tensor._array is not None:
                # It may be a view of an input, which the caller is free to change.
                value.array = np.array(tensor._array, order="C")
                value.array.flags.writeable = False
                tensor._array = value.array
                value.describe(value.array.shape, value.array.dtype)
                value.lod, value.memory.data = tensor._lod, address(value.array)

    cdef _find_roots(self):
        """Follow each value to the one that owns its memory."""
        cdef Value value, part
        for value in self._computed:
            if value.shares_pitch and (value.pitch_users < value.users or not value.size):
                value.base, value.shares_pitch = None, False
        self._heap = []
        for value in () if hasattr(self._context, "outlines_only") else self._computed:
            if (
                value.base is None
                and value.shape is not None
                and len(value.shape) == 4
                and value.pitch_users == value.users
            ):
                self._pad(value)
        for value in self._computed:
            if value.shape is None:
                continue
            value.root, value.root_offset = value, 0
            while value.root.base is not None:
                value.root_offset += value.root.offset
                value.root = value.root.base
            part = value
            while part.shares_pitch:
                part = part.base
            if part is not value:
                value.memory.pitch = part.memory.pitch
            value.first_step = value.last_step = -1
            if value.escapes and not value.root.given and not value.root.on_heap:
                value.root.on_heap = True
                self._heap.append(value.root)

    cdef void _pad(self, Value image) noexcept:
        """Start each pixel on a whole vector, and keep neighbours from competing for the same cache sets."""
        cdef Index channels = image.memory.pitch, lanes = self._context.kernels.lanes
        if image.item_size == 4 and channels > 16 and image.size > 4 * channels and not image.escapes:
            image.memory.pitch = channels + 16 if channels % 256 == 0 else (channels + lanes - 1) // lanes * lanes

    cdef _form_steps(self):
        cdef vector[Stage*] stages
        cdef Step step
        cdef int index = 0, count = self._executed.size(), offset
        cdef Threads* threads = self._context.threads
        self._steps.clear()
        self._chains.clear()
        while index < count:
            stages.clear()
            while (
                index + <int>stages.size() < count
                and stages.size() < 8
                and self._links(index + stages.size(), stages.size())
            ):
                stages.push_back((<ImageOperator>self._executed[index + stages.size()]).stage)
            step.first, step.chain = index, -1
            step.count = Chain.best_length(
                stages.data(), stages.size(), threads[0], self._context.l2_bytes, self._context.low_memory
            )
            step.scratch_floats = (<PlannedOperator>self._executed[index])._scratch_floats
            if step.count > 1:
                step.chain = self._chains.size()
                self._chains.resize(step.chain + 1)
                self._chains[step.chain].plan(stages.data(), step.count, threads[0])
                step.scratch_floats = self._chains[step.chain].scratch(threads[0])
                for offset in range(step.count - 1):
                    (<ImageOperator>self._executed[index + offset]).y.in_chain = True
            self._steps.push_back(step)
            index += step.count

    cdef bint _links(self, int index, bint follows) noexcept:
        """Whether an executed operator can be in a chain: at its head, or as the only reader of the one before."""
        operator = <object>self._executed[index]
        if not isinstance(operator, ImageOperator) or not (<ImageOperator>operator).chainable:
            return False
        if not follows:
            return True
        cdef ImageOperator reader = operator, writer = <ImageOperator>self._executed[index - 1]
        cdef Value link = writer.y
        return (
            reader.x is link and reader.pitched_input and writer.result_channels_last
            and link.users == 2 and link.base is None and not link.on_heap
        )

    cdef _lay_out(self):
        """Give each buffer an offset in the arena for the steps from its first use to its last."""
        cdef Offsets offsets
        cdef Value value, root
        cdef PlannedOperator operator
        cdef Step* step
        cdef int time, index
        touched = []
        for time in range(self._steps.size()):
            step = &self._steps[time]
            roots = []
            for index in range(step.first, step.first + step.count):
                operator = <PlannedOperator>self._executed[index]
                for slots in (operator._arguments, operator._results):
                    for values in (<dict>slots).values():
                        for value in <list>values:
                            root = value.root
                            if root is None or root.given or root.on_heap or root.in_chain or root.last_step == time:
                                continue
                            root.first_step = time if root.first_step < 0 else root.first_step
                            root.last_step = time
                            roots.append(root)
            touched.append(roots)
        for time in range(self._steps.size()):
            step = &self._steps[time]
            for root in <list>touched[time]:
                if root.first_step == time:
                    root.arena_offset = self._inherited_offset(time, root)
                    if root.arena_offset < 0:
                        root.arena_offset = offsets.take(_extent(root))
            step.scratch_offset = offsets.take(4 * step.scratch_floats)
            offsets.give_back(step.scratch_offset)
            for root in <list>touched[time]:
                if root.last_step == time:
                    offsets.give_back(root.arena_offset)
        self._arena_bytes = offsets.peak

    cdef Index _inherited_offset(self, int time, Value result) except -2:
        """The place of an input that step `time` reads for the last time and may overwrite with `result`, or -1."""
        cdef Step* step = &self._steps[time]
        cdef int index, reads = 0
        last = <object>self._executed[step.first + step.count - 1]
        if not isinstance(last, ImageOperator) or (<ImageOperator>last).y is not result:
            return -1
        cdef Value spent = (<ImageOperator>last).overwritable
        if spent is None or spent.root is not spent or spent.given or spent.on_heap or spent.last_step != time:
            return -1
        for index in range(step.first, step.first + step.count):
            for values in (<PlannedOperator>self._executed[index])._arguments.values():
                reads += sum([(<Value>value).root is spent for value in values])
        if reads > 1 or spent.memory.pitch != result.memory.pitch:
            return -1
        spent.last_step = -1
        return spent.arena_offset

    cdef _allocate(self):
        cdef Value value, root
        cdef char* arena = self._context.arena(self._arena_bytes)
        cdef size_t index
        for root in self._heap:
            if root.size < 1024:
                root.array = np.empty(root.shape, root.dtype)
            else:
                root.array = aligned_bytes(root.size * root.item_size).view(root.dtype).reshape(root.shape)
            root.memory.data = address(root.array)
        for value in self._computed:
            root = value.root
            if root is not None:
                value.memory.data = value.root_offset + (
                    root.memory.data if root.given or root.on_heap else arena + root.arena_offset
                )
        for index in range(self._steps.size()):
            (<PlannedOperator>self._executed[self._steps[index].first]).scratch = <float*>(
                arena + self._steps[index].scratch_offset
            )

    cdef _execute(self):
        cdef size_t done = 0
        try:
            while done < self._steps.size():
                with nogil:
                    self._execute_some(&done)
                PyErr_CheckSignals()
        except OPERATOR_FAULTS as error:
            raise self._failure(<Operator>self._executed[self._steps[done].first], error) from None
        if self._context.profile is not None:
            for step in self._steps:
                operators = [<object>self._executed[index] for index in range(step.first, step.first + step.count)]
                self._context.profile.append((operators, step.started, step.ended))

    cdef int _execute_some(self, size_t* done) except -1 nogil:
        """Run steps until it is time to look for Ctrl-C."""
        cdef Step* step
        cdef int index
        cdef double now = monotonic_seconds(), deadline = now + SIGNAL_CHECK_SECONDS
        cdef uint64_t float_mode = enter_kernel_float_mode()
        try:
            while done[0] < self._steps.size() and now < deadline:
                step = &self._steps[done[0]]
                step.started = now
                if kFenced:
                    with gil:
                        self._fence(step)
                if step.chain < 0:
                    (<PlannedOperator>self._executed[step.first]).execute()
                else:
                    for index in range(step.first, step.first + step.count):
                        (<ImageOperator>self._executed[index]).bind()
                    self._chains[step.chain].run(
                        (<PlannedOperator>self._executed[step.first]).scratch, self._context.threads[0]
                    )
                step.ended = now = monotonic_seconds()
                done[0] += 1
        finally:
            set_float_mode(float_mode)
            if kFenced:
                with gil:
                    allow(self._context.arena(self._arena_bytes), self._arena_bytes)
        return 0

    cdef _fence(self, Step* step):
        """Leave open only the step's own tensors and scratch."""
        cdef PlannedOperator operator
        cdef Value root
        cdef char* arena = self._context.arena(self._arena_bytes)
        forbid(arena, self._arena_bytes)
        allow(arena + step.scratch_offset, 4 * step.scratch_floats)
        for index in range(step.first, step.first + step.count):
            operator = <PlannedOperator>self._executed[index]
            for values in (*operator._arguments.values(), *operator._results.values()):
                for value in values:
                    root = (<Value>value).root
                    if not (root is None or root.given or root.on_heap or root.in_chain):
                        allow(arena + root.arena_offset, _extent(root))

    cdef _publish(self):
        cdef Value value, root
        cdef Index start
        fresh = []
        for value in self._escaping:
            if value.shape is None:
                continue
            root = value if value.given else value.root
            array = root.array
            if root is not value:
                start = value.root_offset // value.item_size
                array = array.reshape(-1)[start : start + value.size].reshape(value.shape)
            if root.on_heap:
                fresh.append(array)
            store(value.variable, array, value.lod)
        self._context.fresh_arrays = fresh


cdef Value _value_of(variable, bint given):
    cdef Value value = Value.__new__(Value)
    value.variable, value.given = variable, given
    return value


cdef tuple _located(Value value):
    """(shape, dtype, offset in items, pitch, the root that owns the memory, its size, its source)

    The source is the variable of an input, the array of a value known at plan time, or None.
    """
    cdef Value root = value if value.given else value.root
    source = None if not root.given else root.variable if root.array is None else root.array
    return value.shape, value.dtype, value.root_offset // value.item_size, value.memory.pitch, root, root.size, source


cdef dict _located_slots(dict slots):
    return {slot: [_located(v) for v in values if (<Value>v).shape is not None] for slot, values in slots.items()}


def lay_out(buffers):
    """Offsets in one arena for buffers given as (size, first step, last step), and the arena's size."""
    cdef Offsets offsets
    placed = [0] * len(buffers)
    events = [(buffer[1 + ends], ends, index) for index, buffer in enumerate(buffers) for ends in (0, 1)]
    for _, ends, index in sorted(events):
        if ends:
            offsets.give_back(placed[index])
        else:
            placed[index] = offsets.take(buffers[index][0])
    return placed, offsets.peak


cdef Index _extent(Value value) except -1:
    """In bytes, with the padding between rows."""
    return (
        value.size // <Index>value.shape[-1] * value.memory.pitch * value.item_size
        if value.size and value.shape
        else value.item_size
    )


cdef _require_shapes(list values):
    cdef Value value
    for value in values:
        if value.shape is None:
            raise Error(f"variable {value.variable.name!r} has no value")
