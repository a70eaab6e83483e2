"""The shapes and the arithmetic of a program, found without running it on data."""

import contextlib
import math
from dataclasses import dataclass, field

import numpy as np

from ..framework import Error, LoDTensor, Program, ProgramDesc, Scope, VarDesc, dataflow
from ..runtime.executor import check_operators
from ..runtime.feeds import check_shape
from ..runtime.rehearsal import Rehearsal, stand_in_for
from .samples import one_sample


@dataclass
class Measures:
    """Keyed by position in block 0. Operators that depend on the values of the data have no entry."""

    inputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    flops: dict[int, int] = field(default_factory=dict)
    results: dict[tuple[int, str], VarDesc] = field(default_factory=dict)
    # Why nothing was measured.
    obstacle: str = ""


def chosen_program(loaded: Program, optimized: bool) -> ProgramDesc:
    if not optimized:
        return loaded.origin_program
    check_operators(loaded.origin_program)
    return loaded.optimize_program


def declarations(program: ProgramDesc) -> dict[str, VarDesc]:
    return {var.name: var for block in reversed(program.blocks) for var in block.vars}


def weight_sizes(program: ProgramDesc, scope: Scope) -> dict[str, tuple[int, int]]:
    """(values, bytes) of each stored tensor that an operator reads."""
    read = {
        name for at in dataflow.reachable_blocks(program) for op in program.blocks[at].ops for name in op.input_names
    }
    arrays = {name: _array_in(scope, name) for name, var in declarations(program).items() if var.persistable}
    return {name: (array.size, array.nbytes) for name, array in arrays.items() if name in read and array is not None}


def measure(program: ProgramDesc, weights: Scope, shapes: tuple[str, ...]) -> Measures:
    """`shapes` is the --shape option. Without it, a model that leaves more than its batch size open is not measured."""
    declared = declarations(program)
    inputs = [declared.get(name, VarDesc(name)) for name in program.input_names]
    for var in () if shapes else inputs:
        if var.shape is None or -1 in var.shape[1:]:
            return Measures(obstacle=f"input {var.name!r} has no fixed shape; give --shape")
        if math.prod(map(abs, var.shape)) > 1 << 26:
            return Measures(obstacle=f"input {var.name!r} is very large; give --shape to measure it even so")
    feeds = one_sample(program, shapes)
    main, scope, measures = program.blocks[0], weights.new_scope(), Measures()
    constants = dataflow.constant_names(program)
    for name in {name for op in main.ops for name in op.input_names + op.output_names} - constants:
        if _array_in(weights, name) is None:
            scope.var(name)
    for var in inputs:
        measures.inputs[var.name] = tuple(feeds[var.name].shape())
        # Sizes may differ from the declared ones, but not the rank.
        if len(measures.inputs[var.name]) != len(var.shape or ()):
            check_shape(var, measures.inputs[var.name])
        scope.var(var.name)._value = stand_in_for(feeds[var.name])

    unknown: set[str] = set()
    for position, op in enumerate(main.ops):
        written = dataflow.writes(program, op)
        rehearsal, known = Rehearsal(scope), False
        if unknown.isdisjoint(op.input_names):
            with contextlib.suppress(Error):
                rehearsal.run(op)
                known = rehearsal.exact
        if not known:
            unknown.update(written)
            continue
        unknown.difference_update(written)
        measures.flops[position] = int(rehearsal.flops)
        for name in written:
            if (array := _array_in(scope, name)) is not None:
                measures.results[position, name] = VarDesc(name, array.shape, array.dtype)
    return measures


def _array_in(scope: Scope, name: str) -> np.ndarray | None:
    held = getattr(scope.find_var(name), "_value", None)
    return held._array if isinstance(held, LoDTensor) else None
