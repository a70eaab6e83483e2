"""Find shapes, and prepare weights, without data.

A stand-in is a tensor with a shape, a dtype and a LoD, but no values. A compiled operator makes its plan for
stand-ins and executes nothing. A NumPy operator runs on them, and only the shapes of its results are kept.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

from .. import ops
from .._native.context import Context
from .._native.operator import Operator
from .._native.planned import Declined, PlannedOperator
from .._native.segment import Segment
from ..framework import Error, LoD, LoDTensor, OpDesc, ProgramDesc, Scope, VarDesc, Variable
from .feeds import check_shape, declared_inputs, with_declared_sizes

_ZEROS = bytes(16)

# Slots whose values decide no shape. Any other, such as Shape or K, is taken to.
_DATA_SLOTS = frozenset(
    {
        *("X", "Y", "x", "y", "X1", "X2", "Input", "Input1", "Input2", "Other", "Operands", "Vec", "Logits", "Label"),
        *("Filter", "W", "Weight", "WeightList", "WeightX", "WeightH", "Bias", "Scale", "Mean", "Variance", "Alpha"),
        *("Index", "Ids", "Updates", "Value", "AddValue", "ValueTensor", "Condition", "Mask", "Offset", "Grid"),
        *("Theta", "Image", "ImgSize", "ROIs", "PriorBox", "PriorBoxVar", "TargetBox", "Min", "Max", "ScaleTensor"),
        *("PreState", "H0", "C0", "Emission", "Transition", "SortedSequence", "Values"),
    }
)
# Operators for which that is not so: the size or the LoD of a result follows from what they find in their data.
_COUNTING = frozenset(
    {
        *("where_index", "masked_select", "unique", "unique_consecutive", "unique_with_counts", "bincount"),
        *("ctc_align", "sequence_erase", "sequence_mask", "sequence_slice", "lod_reset", "split_lod_tensor"),
    }
)


def stand_in(shape: tuple[int, ...], dtype: np.dtype, lod: LoD | None = None) -> LoDTensor:
    return LoDTensor(np.ndarray(shape, dtype, _ZEROS, strides=(0,) * len(shape)), lod or ())


def stand_in_for(tensor: LoDTensor) -> LoDTensor:
    array = np.asarray(tensor)
    return stand_in(array.shape, array.dtype, tensor._lod)


def trial_lod(shape: tuple[int, ...], levels: int, apart: bool = False) -> LoD:
    """All the rows as one sequence, or with `apart`, each as its own."""
    if not levels or not shape:
        return []
    return [list(range(shape[0] + 1))] * levels if apart else [*[[0, 1]] * (levels - 1), [0, shape[0]]]


class NeedsData(Error):
    """The operator cannot go on without real values. The model may well be sound."""


class Rehearsal:
    """Takes operators, in order, over a scope that holds stand-ins. One whose inputs all have values simply runs."""

    def __init__(self, scope: Scope, context: Context | None = None) -> None:
        self._scope, self._context = scope, context or Context()
        # Cleared once a size has followed from values that were not there. Dtypes still hold.
        self.exact = True
        self.flops = 0.0

    def run(self, desc: OpDesc) -> None:
        if desc.type in ("feed", "fetch"):
            return
        operator = ops.create(desc, self._scope)
        operator._context = self._context
        is_random = type(operator).__module__ == f"{ops.__name__}.sampling"
        if not operator.pure and not is_random:
            raise NeedsData(f"operator {desc.type} needs data to run")
        blank = {
            slot
            for slot in desc.inputs
            if slot not in operator.shape_only and any(map(_is_stand_in, operator.input_vars(slot)))
        }
        if not blank and not is_random:
            return operator.run()
        if not type(operator).__module__.startswith(__name__.partition(".")[0]):
            raise NeedsData(f"operator {desc.type} is not built in, so only running it tells its shapes")
        if any(_decides_shape(desc.type, slot) for slot in blank.difference(getattr(operator, "data_slots", ()))):
            self.exact = False
        if not (isinstance(operator, PlannedOperator) and _plan(operator)):
            _run_on_stand_ins(operator, blank)
        self.flops += getattr(operator, "flops", 0.0)
        for variable in _outputs(operator):
            if isinstance(variable._value, LoDTensor) and variable._value._array is not None:
                variable._value = stand_in_for(variable._value)


def prepare_weights(program: ProgramDesc, scope: Scope, context: Context, shapes: Mapping[str, Sequence[int]]) -> None:
    """Have `context` hold the packed weights for these input shapes, as far into block 0 as shapes are known."""
    main, scratch = program.blocks[0], scope.new_scope()
    if unknown := [name for name in shapes if name not in program.input_names]:
        raise Error(f"the model has no input {unknown[0]!r}; its inputs are {program.input_names}")
    for name in {name for op in main.ops for name in op.input_names + op.output_names} - context.constants:
        held = getattr(scope.find_var(name), "_value", None)
        variable = scratch.var(name)
        if isinstance(held, LoDTensor) and held._array is not None:
            variable._value = stand_in_for(held)
    for name in program.input_names:
        var = main.find_var(name) or VarDesc(name)
        shape = _given_shape(var, shapes[name]) if name in shapes else var.shape
        if shape is not None and min(shape, default=0) >= 0:
            scratch.var(name)._value = stand_in(
                shape, np.dtype(var.dtype or "float32"), trial_lod(shape, var.lod_level)
            )
    rehearsal = Rehearsal(scratch, context)
    try:
        for op in main.ops:
            if rehearsal.exact:
                rehearsal.run(op)
    except Error as error:
        # What is left is packed by the first run, which also reports any fault but that of a wrong shape.
        explained = with_declared_sizes(error, declared_inputs(program), scratch)
        if explained is not error and not isinstance(error, NeedsData):
            raise explained from None


def _given_shape(var: VarDesc, shape: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple) or not all(isinstance(n, int | np.integer) and n >= 0 for n in shape):
        raise Error(f"the shape given for input {var.name!r} is {shape!r}; expected a list of sizes")
    check_shape(var, tuple(shape))
    return tuple(shape)


def _decides_shape(op_type: str, slot: str) -> bool:
    return slot not in _DATA_SLOTS or op_type in _COUNTING or (slot == "Scale" and "interp" in op_type)


def _is_stand_in(variable: Variable) -> bool:
    return getattr(getattr(variable._value, "_array", None), "base", None) is _ZEROS


def _outputs(operator: Operator) -> list[Variable]:
    """Less the running statistics that batch_norm lists there, which are weights."""
    slots = ["Y"] if "batch_norm" in operator.type else operator.outputs
    return [variable for slot in slots for variable in operator.output_vars(slot)]


def _plan(operator: PlannedOperator) -> bool:
    try:
        _, results = Segment([operator], (), set(_outputs(operator)), operator._context).outline()
    except Declined:
        return False
    for variable, (shape, dtype, *_), lod in results:
        variable._value = stand_in(shape, dtype, lod)
    return True


def _run_on_stand_ins(operator: Operator, blank: set[str]) -> None:
    with contextlib.suppress(Error):
        return operator.run()
    # Zeros may be what it objects to, as in a division of integers. So may ones, as in a singular matrix.
    tensors = [
        variable.get_tensor() for slot in blank for variable in operator.input_vars(slot) if _is_stand_in(variable)
    ]
    zeros = [np.asarray(tensor) for tensor in tensors]
    try:
        for tensor, array in zip(tensors, zeros, strict=True):
            tensor._array = np.broadcast_to(array.dtype.type(1), array.shape)
        operator.run()
    except Error as error:
        raise NeedsData(str(error)) from None
    finally:
        written = {id(variable._value) for variable in _outputs(operator)}
        for tensor, array in zip(tensors, zeros, strict=True):
            tensor._array = tensor._array if id(tensor) in written else array
