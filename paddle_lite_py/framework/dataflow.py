"""Which variables an operator touches, counting what its sub-blocks do."""

from .descs import BlockIndex, OpDesc, ProgramDesc
from .errors import Error

MAX_BLOCK_DEPTH = 64
LOOPS_AND_BRANCHES = ("while", "conditional_block", "conditional_block_infer")
# These list their running statistics as outputs under the input names, but inference leaves them alone.
KEEP_STATISTICS = frozenset(
    {
        *("batch_norm", "sync_batch_norm", "quantize_linear", "dequantize_linear", "moving_average_abs_max_scale"),
        *("fake_quantize_range_abs_max", "fake_quantize_moving_average_abs_max"),
        "fake_quantize_dequantize_moving_average_abs_max",
    }
)


def sub_blocks(op: OpDesc) -> list[int]:
    values = op.attrs.values()
    return [value for value in values if type(value) is BlockIndex] if BlockIndex in map(type, values) else []


def check_blocks(program: ProgramDesc) -> None:
    """Require that block references form a tree, so that walking them ends."""
    if not program.blocks:
        raise Error("the program has no blocks")
    seen = {0}
    pending = [(0, 0)]
    while pending:
        index, depth = pending.pop()
        if depth > MAX_BLOCK_DEPTH:
            raise Error(f"blocks nest more than {MAX_BLOCK_DEPTH} deep")
        for op in program.blocks[index].ops:
            for child in sub_blocks(op):
                if not 0 <= child < len(program.blocks):
                    raise Error(f"operator {op.type} refers to block {child}, but there are {len(program.blocks)}")
                if child in seen:
                    raise Error(f"operator {op.type} refers to block {child}, which is already in use")
                seen.add(child)
                pending.append((child, depth + 1))


def reachable_blocks(program: ProgramDesc, root: int = 0) -> list[int]:
    """`root` and the blocks below it, parents first. Pruned exports often keep blocks that nothing runs."""
    found = [root]
    for index in found if len(program.blocks) > 1 else ():
        found.extend(child for op in program.blocks[index].ops for child in sub_blocks(op))
    return found


def _inner_ops(program: ProgramDesc, op: OpDesc) -> list[OpDesc]:
    blocks = [index for child in sub_blocks(op) for index in reachable_blocks(program, child)]
    return [inner for index in blocks for inner in program.blocks[index].ops]


def reads(program: ProgramDesc, op: OpDesc) -> list[str]:
    """Names whose values `op` may need. A block may not run, so what it writes also counts: the old value survives."""
    if len(program.blocks) == 1 or not sub_blocks(op):
        return op.input_names
    names = [name for each in (op, *_inner_ops(program, op)) for name in each.input_names + each.output_names]
    return list(dict.fromkeys(names))


def own_writes(op: OpDesc) -> list[str]:
    """Not counting its blocks."""
    if op.type in KEEP_STATISTICS:
        results, inputs = op.output("Y") + op.output("Out"), op.input_names
        return [name for name in op.output_names if name in results or name not in inputs]
    return op.output_names


def inner_reads(program: ProgramDesc, op: OpDesc) -> set[str]:
    return {name for inner in _inner_ops(program, op) for name in inner.input_names}


def outer_writes(program: ProgramDesc, op: OpDesc) -> list[str]:
    """The variables of enclosing blocks that the blocks of `op` write."""
    written: dict[str, None] = {}
    for block in (program.blocks[index] for index in sub_blocks(op)):
        own = {var.name for var in block.vars if not var.persistable}
        for inner in block.ops:
            names = outer_writes(program, inner) if sub_blocks(inner) else []
            # Paddle's lists for a loop or a branch only repeat what its block writes, and add the block's scope.
            names += [] if sub_blocks(inner) and inner.type in LOOPS_AND_BRANCHES else own_writes(inner)
            written.update(dict.fromkeys(name for name in names if name not in own))
    return list(written)


def writes(program: ProgramDesc, op: OpDesc) -> list[str]:
    if len(program.blocks) == 1 or not sub_blocks(op):
        return own_writes(op)
    # Inner operators of every depth are listed already, so descending again would double the work at each level.
    inner = [own_writes(each) for each in _inner_ops(program, op)]
    return list(dict.fromkeys(op.output_names + [name for names in inner for name in names]))


def shared_with_owner(owner: OpDesc) -> set[str]:
    """Names in a sub-block that the operator running it may read or set, such as a recurrent net's states."""
    listed = [value for key, value in owner.attrs.items() if isinstance(value, list) and not key.startswith("op_")]
    return {*owner.input_names, *owner.output_names, *(v for values in listed for v in values if isinstance(v, str))}


def non_tensor_names(program: ProgramDesc) -> set[str]:
    return {var.name for block in program.blocks for var in block.vars if var.kind != "lod_tensor"}


def constant_names(program: ProgramDesc) -> set[str]:
    """Persistable tensors that no operator writes."""
    blocks = [program.blocks[index] for index in reachable_blocks(program)]
    stored = {
        var.name for block in program.blocks for var in block.vars if var.persistable and var.kind == "lod_tensor"
    }
    suspects = [op for block in blocks for op in block.ops if not stored.isdisjoint(op.output_names)]
    return stored - {name for op in suspects if not sub_blocks(op) for name in writes(program, op)}
