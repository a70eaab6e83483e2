"""A run of operators whose shapes follow from those of its inputs: planned once per shape, then run without the GIL."""

cimport cython

import numpy as np

from paddle_lite_py._native.planned import Declined
from paddle_lite_py.framework import Error, LoDTensor
from paddle_lite_py.framework.errors import FAULTS

from paddle_lite_py._native.context cimport Context, address
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.operator cimport Operator, array_of, store
from paddle_lite_py._native.planned cimport PlannedOperator, Value
from paddle_lite_py._native.steps cimport Steps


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
    cdef list _inputs, _computed, _escaping
    cdef dict _stand_ins, _known, _first_reader
    cdef list _read_by_plan, _plan_key
    cdef Steps _steps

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
        self._steps = Steps(context, self._computed)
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
            failure = self._steps.run()
            if failure is not None:
                raise self._failure(failure[0], failure[1]) from None
            self._publish()
        except MemoryError as error:
            raise Error(f"out of memory: {error}") from None
        finally:
            for value in self._inputs:
                value.array = None
            for value in self._steps.heap:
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
        for operator in self._steps.operators:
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
        executed = []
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
            except FAULTS as error:
                raise self._failure(operator, error) from None
            if not planned._idle:
                executed.append(planned)
        self._steps.plan(executed)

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


cdef _require_shapes(list values):
    cdef Value value
    for value in values:
        if value.shape is None:
            raise Error(f"variable {value.variable.name!r} has no value")
