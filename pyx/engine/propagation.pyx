"""Works out the items of small tensors for the typed graph, since they may be the shapes of others."""

from paddle_lite_py.framework import Scope
from paddle_lite_py.framework.access import array_of, held_by, hold

from paddle_lite_py._native.cell cimport as_held
from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.operator cimport Operator, has_own_compute
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport TensorType, blank_type, size_object
from paddle_lite_py._native.values cimport is_integer, kInt64, kUnknownDType, known

# Enough for a shape, or a pair of numbers for each axis.
cdef Index SMALL = 32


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


def with_items(Operator operator, dict results, Context context):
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
