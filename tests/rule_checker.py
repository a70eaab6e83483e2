"""Holds an operator's rule for the types of its outputs against what a run gave."""

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py._native.operator import Operator
from paddle_lite_py._native.typed import NOTHING, UNKNOWN, Size, TensorType, common_type
from paddle_lite_py.framework.access import array_of, held_by, lod_of


def has_rule(op_type):
    return pl.ops._find(op_type)._infer is not Operator._infer


def _with_shape(tensor):
    return TensorType(array_of(tensor).shape, array_of(tensor).dtype, len(lod_of(tensor)))


def _with_rank(tensor):
    return TensorType([UNKNOWN] * array_of(tensor).ndim, array_of(tensor).dtype, len(lod_of(tensor)))


# How much the rule is told of each input.
_VIEWS = {"constant inputs": TensorType.of, "known sizes": _with_shape, "unknown sizes": _with_rank}


def _type_of(held, view):
    if isinstance(held, list):
        return TensorType.array(common_type([_type_of(item, view) for item in held if array_of(item) is not None]))
    return TensorType() if array_of(held) is None else view(held)


def _agree(stated, actual, symbols):
    """A symbol may stand for any number, but for the same one everywhere. `symbols` remembers which."""
    if len(stated) != len(actual):
        return False
    meant = [symbols.setdefault(a, b) if isinstance(a, Size) else a for a, b in zip(stated, actual, strict=True)]
    return meant == list(actual)


def _describes(stated, held, symbols):
    if stated.is_array:
        if not isinstance(held, list):
            return False
        items = [item for item in held if array_of(item) is not None]
        # A size that is unknown may differ from item to item.
        return all(stated.element is not NOTHING and _describes(stated.element, item, {}) for item in items)
    array = array_of(held)
    if array is None:
        # An output that the operator left unset misleads nobody, as reading it is an error.
        return stated.shape is None or held is None or isinstance(held, pl.LoDTensor)
    if stated.dtype is not None and stated.dtype != array.dtype.newbyteorder("="):
        return False
    if stated.shape is not None and not _agree(stated.shape, array.shape, symbols):
        return False
    return stated.value is None or np.array_equal(stated.value, array, equal_nan=True)


def _has_stated_lod(stated, held):
    """Whether a LoD passes on depends on sizes, so only a rule that knows them is held to this."""
    return stated.shape is None or array_of(held) is None or stated.lod_level == len(lod_of(held))


def _shown(held):
    if isinstance(held, list):
        return f"[{', '.join(map(_shown, held))}]"
    return type(held).__name__ if array_of(held) is None else repr(_with_shape(held))


def _values(slots, scope):
    return {slot: [held_by(scope.find_var(name)) for name in names] for slot, names in slots.items() if names}


def _disagreements_under(view, desc, scope):
    inputs, outputs = _values(desc.inputs, scope), _values(desc.outputs, scope)
    arguments = {slot: [_type_of(held, view) for held in values] for slot, values in inputs.items()}
    symbols = {}
    for slot, values in inputs.items():
        for given, held in zip(arguments[slot], values, strict=True):
            if array_of(held) is not None:
                symbols.update(zip(given.shape, array_of(held).shape, strict=True))
    try:
        results = pl.ops.create(desc, pl.Scope())._result_types(arguments)
    except pl.Error as error:
        yield f"the rule refuses what ran: {error}"
        return
    for slot, types in results.items():
        for stated, held in zip(types, outputs[slot], strict=True):
            if stated is None:
                continue
            if not _describes(stated, held, symbols):
                yield f"{slot} is {_shown(held)}, but the rule says {stated!r} for {arguments}"
            elif view is TensorType.of and not _has_stated_lod(stated, held):
                yield f"{slot} has {len(lod_of(held))} LoD levels, but the rule says {stated.lod_level}"


def disagreements(desc, scope):
    """What the rule gets wrong about an operator that has just run in `scope`, and has not overwritten its inputs."""
    return [
        f"{desc.type}, with {told}: {complaint}"
        for told, view in _VIEWS.items()
        for complaint in _disagreements_under(view, desc, scope)
    ]
