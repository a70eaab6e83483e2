"""The shapes and the arithmetic of a program, as its operators' rules give them."""

from dataclasses import dataclass, field

from .._native.typed import TensorType
from ..framework import OpDesc, Program, ProgramDesc, Scope, VarDesc, dataflow
from ..framework.access import array_in
from ..graph.inference import ProgramTypes, declared_type
from ..runtime.executor import check_operators
from ..runtime.feeds import check_shape, declared_inputs
from .samples import sample_shapes


@dataclass
class Measures:
    inputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # By position in block 0. An operator whose sizes depend on the values of the data has no entry.
    flops: dict[int, int] = field(default_factory=dict)
    # By block and position, what an operator writes, where its rule gives at least a rank.
    results: dict[tuple[int, int], dict[str, VarDesc]] = field(default_factory=dict)
    # Why the FLOPs are unknown.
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
    arrays = {name: array_in(scope.find_var(name)) for name, var in declarations(program).items() if var.persistable}
    return {name: (array.size, array.nbytes) for name, array in arrays.items() if name in read and array is not None}


def measure(program: ProgramDesc, weights: Scope, shapes: tuple[str, ...]) -> Measures:
    """`shapes` is the --shape option. Without it, a model that leaves more than its batch size open has no FLOPs."""
    measures = Measures()
    types = ProgramTypes(program, weights, _input_types(program, shapes, measures))
    for index in dataflow.reachable_blocks(program):
        for position, op in enumerate(program.blocks[index].ops):
            typed = types.of(op)
            shaped = {name: found for name, found in typed.results.items() if found.shape is not None}
            measures.results[index, position] = {name: _described(name, found) for name, found in shaped.items()}
            if index == 0 and not measures.obstacle and _is_measured(op, shaped):
                measures.flops[position] = int(getattr(typed.operator, "flops", 0))
    return measures


def _input_types(program: ProgramDesc, shapes: tuple[str, ...], measures: Measures) -> dict[str, TensorType]:
    inputs = declared_inputs(program)
    for var in () if shapes else inputs:
        if var.shape is None or -1 in var.shape[1:]:
            measures.obstacle = f"input {var.name!r} has no fixed shape; give --shape"
            return {each.name: declared_type(each, trusts_sizes=True) for each in inputs}
    measures.inputs = sample_shapes(program, shapes)
    for var in inputs:
        # Sizes may differ from the declared ones, but not the rank.
        if len(measures.inputs[var.name]) != len(var.shape or ()):
            check_shape(var, measures.inputs[var.name])
    return {
        var.name: TensorType.of_one_sequence(measures.inputs[var.name], var.dtype or "float32", var.lod_level)
        for var in inputs
    }


def _described(name: str, found: TensorType) -> VarDesc:
    return VarDesc(name, found.dims, found.dtype, lod_level=found.lod_level)


def _is_measured(op: OpDesc, shaped: dict[str, TensorType]) -> bool:
    if op.type == "fetch":
        return True
    return bool(shaped) and not dataflow.sub_blocks(op) and all(-1 not in (each.dims or ()) for each in shaped.values())
