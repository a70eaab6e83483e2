"""Asks an operator's rule for the types of its results, and works out the items of small ones, which may be shapes."""

cimport cython

from paddle_lite_py._native.typed import NOTHING
from paddle_lite_py.framework import Error, Scope
from paddle_lite_py.framework.access import array_of, held_by, hold
from paddle_lite_py.framework.errors import FAULTS, blaming
from paddle_lite_py.ops import _create_sharing

from paddle_lite_py._native.cell cimport as_held
from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.operator cimport Operator, has_own_compute
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport TensorType, blank_type, size_object
from paddle_lite_py._native.values cimport is_integer, kInt64, kUnknownDType, known

# Enough for a shape, or a pair of numbers for each axis.
cdef Index SMALL = 32


@cython.final
cdef class Typed:
    """What an operator writes, by name. If its rule refused the inputs, `error` says why, and the types are unknown."""

    cdef readonly dict results
    cdef readonly object error
    # The instance that was asked, which knows the `flops`.
    cdef public object operator
    cdef public bint runs_blocks
    # For one that runs blocks, the types that its results had before it.
    cdef readonly dict before

    def __init__(self, dict results, dict before=None):
        self.results, self.before = results, before or {}


@cython.final
cdef class Rules:
    """Asks one operator at a time."""

    cdef object _scope
    cdef Context _context

    def __cinit__(self):
        self._scope, self._context = Scope(), Context()

    def apply(self, op, type_of, list written, declared):
        """Where the rule says nothing of a name in `written`, only its dtype is taken from `declared`."""
        cdef dict arguments = {slot: [type_of(name) for name in names] for slot, names in op.inputs.items() if names}
        if op.type != "select_input" and any([NOTHING in types for types in arguments.values()]):
            return Typed(dict.fromkeys(written, NOTHING))
        cdef Typed typed = Typed({})
        cdef dict results = {}, found = {}
        try:
            typed.operator = _create_sharing(op, self._scope)
            results = self._ask(typed.operator, arguments, op.type)
        except Error as error:
            typed.error = error
        for slot, types in results.items():
            for position, name in enumerate(op.outputs[slot]):
                found[name] = types[position]
        for name in written:
            typed.results[name] = found.get(name) or unknown_type(declared.get(name))
        return typed

    cdef dict _ask(self, Operator operator, dict arguments, op_type):
        try:
            return _with_items(operator, operator._result_types(arguments), self._context)
        except FAULTS:
            with blaming(f"operator {op_type}"):
                raise


cpdef unknown_type(var):
    """For a value that no rule describes. `var` is its declaration, or None."""
    if var is not None and var.kind == "lod_tensor_array":
        return TensorType.array(TensorType())
    return TensorType(None, None if var is None else var.dtype)


cdef bint _is_small(TensorType tensor) noexcept:
    return known(tensor.tensor.size) and tensor.tensor.size <= SMALL and tensor.tensor.dtype != kUnknownDType


cdef bint _can_run(Operator operator) except -1:
    cdef TensorType given
    for slot, types in operator._arguments.items():
        for given in types:
            if given.lod is None or given.tensor.dtype == kUnknownDType or not given.tensor.shape.all_known():
                return False
            if slot not in operator.shape_only and not (given.tensor.has_items() and _is_small(given)):
                return False
    return True


cdef bint _can_move_symbols(PlannedOperator operator) except -1:
    cdef TensorType given
    cdef bint has_symbols = False
    for slot, types in operator._arguments.items():
        for given in types:
            if slot not in operator.data_slots:
                if not given.tensor.has_items():
                    return False
            elif _is_small(given) and is_integer(given.tensor.dtype):
                has_symbols = has_symbols or given.tensor.data is not NULL
            else:
                return False
    return has_symbols


cdef dict _with_items(Operator operator, dict results, Context context):
    """`results`, which `_result_types` has just given, with the items that follow from those of the arguments."""
    declared = [result for types in results.values() for result in types if result is not None]
    if not operator.pure or not all([_is_small(result) for result in declared]):
        return results
    if any([(<TensorType>result).tensor.data is not NULL for result in declared]):
        return results
    compiled = isinstance(operator, PlannedOperator) and not has_own_compute(type(operator))
    if _can_run(operator):
        if compiled and declared:
            return _evaluated(operator, operator._arguments, context)
        # Without a rule or an input, nothing says that the result is small.
        return _run_in_scope(operator) if declared or operator._arguments else results
    if compiled and declared and operator.moves_items and _can_move_symbols(operator):
        _move_symbols(operator, results, context)
    return results


cdef dict _evaluated(PlannedOperator operator, dict arguments, Context context):
    results = {slot: [blank_type() for _ in variables] for slot, variables in operator._output_vars.items()}
    operator.attach(arguments, results, context)
    operator.evaluate_now()
    return {slot: [None if each.dtype is None else each for each in types] for slot, types in results.items()}


cdef dict _run_in_scope(Operator operator):
    scope = Scope()
    for slot, types in operator._arguments.items():
        for name, given in zip(operator.inputs[slot], types):
            hold(scope.var(name), as_held(&(<TensorType>given).tensor))
    type(operator)(operator.inputs, operator.outputs, operator.attrs, scope).run()
    return {slot: [_type_in(scope.var(name)) for name in operator.outputs[slot]] for slot in operator._output_vars}


cdef TensorType _type_in(variable):
    array = array_of(held_by(variable))
    return None if array is None else TensorType.of(held_by(variable), array.size <= SMALL)


cdef _move_symbols(PlannedOperator operator, dict results, Context context):
    """A symbol is an int64 number too, so the operator's own kernel moves it."""
    cdef TensorType result, moved
    arguments = {
        slot: [_as_numbers(given) for given in types] if slot in operator.data_slots else types
        for slot, types in operator._arguments.items()
    }
    for slot, types in _evaluated(operator, arguments, context).items():
        for result, moved in zip(results[slot], types):
            if result is not None and moved is not None:
                result.set_items([size_object((<Index*>moved.tensor.data)[at]) for at in range(moved.tensor.size)])


cdef TensorType _as_numbers(TensorType given):
    cdef TensorType numbers = blank_type()
    numbers.tensor.describe(given.tensor.shape, kInt64)
    numbers.tensor.allocate()
    for position in range(given.tensor.size):
        (<Index*>numbers.tensor.data)[position] = given.tensor.whole(position)
    return numbers
