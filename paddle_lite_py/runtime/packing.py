"""Pack weights before the first run, for inputs of given shapes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

from .._native.context import Context
from .._native.planned import PlannedOperator
from .._native.typed import TensorType
from ..framework import Error, ProgramDesc, Scope, VarDesc, dataflow
from ..framework.access import array_of, held_by
from ..graph.inference import ProgramTypes, declared_type
from .feeds import check_shape, declared_inputs, with_declared_sizes


def pack_weights(program: ProgramDesc, scope: Scope, context: Context, shapes: Mapping[str, Sequence[int]]) -> None:
    """Have `context` hold the packed weights of every operator whose shapes follow from those of the inputs."""
    if unknown := [name for name in shapes if name not in program.input_names]:
        raise Error(f"the model has no input {unknown[0]!r}; its inputs are {program.input_names}")
    inputs = declared_inputs(program)
    given = {var.name: _given_shape(var, shapes[var.name]) for var in inputs if var.name in shapes}
    types = ProgramTypes(program, scope, _input_types(program, scope, context, given))
    for op in program.blocks[0].ops:
        # The first run reports any fault but that of a wrong shape.
        if (error := types.of(op).error) and (explained := with_declared_sizes(error, inputs, given)) is not error:
            raise explained
    for op in (op for index in dataflow.reachable_blocks(program) for op in program.blocks[index].ops):
        typed = types.of(op)
        if isinstance(typed.operator, PlannedOperator) and typed.operator.weight_slots and typed.error is None:
            with contextlib.suppress(Error):
                typed.operator._pack_weights(context)


def _input_types(
    program: ProgramDesc, scope: Scope, context: Context, given: Mapping[str, tuple[int, ...]]
) -> dict[str, TensorType]:
    """From the shapes that were given, or else those that the model fixes, or else the tensors in the scope."""
    read = {name for op in program.blocks[0].ops for name in op.input_names} - context.constants
    held = {name: held_by(scope.find_var(name)) for name in read}
    types = {name: TensorType.of(each, False) for name, each in held.items() if array_of(each) is not None}
    for var in declared_inputs(program):
        shape = given.get(var.name, var.shape)
        if shape is not None and min(shape, default=0) >= 0:
            types[var.name] = TensorType.of_one_sequence(shape, var.dtype or np.float32, var.lod_level)
        else:
            types.setdefault(var.name, declared_type(var, trusts_sizes=True))
    return types


def _given_shape(var: VarDesc, shape: Sequence[int]) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple) or not all(isinstance(n, int | np.integer) and n >= 0 for n in shape):
        raise Error(f"the shape given for input {var.name!r} is {shape!r}; expected a list of sizes")
    check_shape(var, tuple(shape))
    return tuple(shape)
