"""Fold batch norm, scales and biases into the layers before them, so that it is the folded weights that are rounded.

The result has the optimizer's private `fc`, `Bias` and `WeightScale`, which `writing` spells out again. Of the
optimizer's rules it uses only those whose other results Paddle has too.
"""

import numpy as np

from ..framework import OpDesc, Program, ProgramDesc, VarDesc, dataflow
from ..framework.descs import RUN_ONCE
from ..graph.graph import Graph
from ..graph.lifting import lift
from ..graph.lowering import lower
from ..graph.regions import result_of
from ..passes import epilogue, simplify
from ..passes.patterns import CONVS, MATMULS, redirected, unary
from ..passes.rules import Rule, apply_rules, rule
from .names import Names

_RULES: list[Rule] = []
_WEIGHTED = (*CONVS, *MATMULS, "mul", "fc")
_FOR_NOW = object()


def folded(program: Program) -> Program:
    """A program in which a variable is written once, unless it is state or crosses the edge of a block."""
    desc, scope = program.origin_program.copy(), program.scope.new_scope()
    if len(desc.blocks) > 1:
        _isolate_layers(desc)
    # Lifting leaves a run_once operator as it is. Opened up, a loop or a branch would come back in a private form.
    marked = [op for op in _operators(desc) if dataflow.sub_blocks(op) and not op.attrs.get(RUN_ONCE)]
    for op in marked:
        op.attrs[RUN_ONCE] = _FOR_NOW
        list_outer_reads(desc, op)
    graph = lift(desc, scope)
    with np.errstate(all="ignore"):
        apply_rules(graph, _RULES)
        apply_rules(graph, _INTO_WEIGHTS)
    result = lower(graph)
    for op in _operators(result):
        if op.attrs.get(RUN_ONCE) is _FOR_NOW:
            del op.attrs[RUN_ONCE]
    _restore_declarations(result, program.origin_program)
    return Program(result, scope)


def list_outer_reads(desc: ProgramDesc, op: OpDesc) -> None:
    """Make a loop or a branch list the variables that its block reads from outside, and no weights but those."""
    # Without a scalar condition, what a branch lists decides whether it runs.
    if op.type != "while" and not op.attrs.get("is_scalar_condition"):
        return
    slot, read = "X" if op.type == "while" else "Input", dataflow.inner_reads(desc, op)
    inner = [desc.blocks[at] for index in dataflow.sub_blocks(op) for at in dataflow.reachable_blocks(desc, index)]
    own = {var.name for block in inner for var in block.vars}
    unread_weights = dataflow.constant_names(desc) - read
    listed = [name for name in op.input(slot) if name not in unread_weights]
    op.inputs[slot] = listed + sorted(read - own - set(listed))


def _operators(desc: ProgramDesc) -> list[OpDesc]:
    return [op for block in desc.blocks for op in block.ops]


def _isolate_layers(desc: ProgramDesc) -> None:
    """No rule sees an operator that touches a variable which blocks share, so layers read and write copies."""
    names, constants = Names(desc), dataflow.constant_names(desc)
    declared = {var.name: var for block in desc.blocks for var in block.vars}
    for block in desc.blocks:
        originals, block.ops = block.ops, []
        for op in originals:
            sources = [name for name in op.input_names if name not in constants]
            if op.type not in _WEIGHTED or len(sources) != 1 or len(op.input_names) < 2 or op.attrs.get(RUN_ONCE):
                block.ops.append(op)
                continue
            source, result = sources[0], result_of(op)
            copies = {name: names.new(name, "copy") for name in (source, result)}
            for name, copy in copies.items():
                like = declared.get(name) or VarDesc(name)
                block.vars.append(VarDesc(copy, like.shape, like.dtype, lod_level=like.lod_level))
            layer = redirected(op, copies[result])
            layer.inputs = {slot: [copies.get(name, name) for name in given] for slot, given in op.inputs.items()}
            block.ops += [unary("assign", source, copies[source]), layer, unary("assign", copies[result], result)]


def _restore_declarations(desc: ProgramDesc, original: ProgramDesc) -> None:
    """Other readers of the format rely on the sizes that the file declared."""
    for block, before in zip(desc.blocks, original.blocks, strict=True):
        declared = {var.name: var for var in before.vars if var.shape is not None}
        block.vars = [declared.get(var.name, var).copy() for var in block.vars]


@rule(_RULES)
def fold_weights(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """Shapes, and constants that would grow, such as masks, stay as operators."""
    inputs = [graph.constant(name) for name in op.input_names]
    size = graph.type(result_of(op)).size
    if not graph.is_float32(result_of(op)) or not isinstance(size, int):
        return None
    if size > max(1, sum(array.size for array in inputs if array is not None)):
        return None
    return simplify.fold_constants(graph, op)


@rule(_RULES, "fc")
def split_activation(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if op.attrs.get("activation_type") != "relu":
        return None
    linear = redirected(op, graph.new_variable(result_of(op)))
    linear.attrs["activation_type"] = ""
    return [linear, unary("relu", result_of(linear), result_of(op))]


_RULES += [
    Rule(("assign", "share_data"), simplify.drop_copy),
    Rule(("dropout",), simplify.dropout_to_scale),
    Rule(
        ("elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div"),
        simplify.scalar_arithmetic_to_scale,
    ),
    Rule(("scale",), simplify.merge_scales),
    Rule((*MATMULS, "mul"), simplify.constant_product_to_fc),
]
_INTO_WEIGHTS = [
    each for each in epilogue.INTO_WEIGHTED if each.rewrite in (epilogue.fold_channel_affine, epilogue.merge_pointwise)
]
