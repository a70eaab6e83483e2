"""Give each value of a variable that is written several times a name of its own, so that rules can move its readers."""

from collections import Counter
from collections.abc import Set

from .. import ops
from ..framework import BlockDesc, OpDesc, dataflow
from .graph import Workspace
from .patterns import unary


def rename_rewritten(workspace: Workspace, block: BlockDesc, shared: Set[str]) -> None:
    """The last value keeps the name, since that is the one that anything outside sees."""
    program = workspace.program
    writes_left = Counter(name for op in block.ops for name in dataflow.writes(program, op))
    renamable = {v.name for v in block.vars if writes_left[v.name] > 1 and not v.persistable and v.kind == "lod_tensor"}
    renamable -= shared
    if not renamable:
        return
    for op in block.ops:
        if dataflow.sub_blocks(op) or op.type in ("feed", "select_output"):
            renamable.difference_update(dataflow.reads(program, op), op.output_names)
    current: dict[str, str] = {}
    for op in block.ops:
        if op.type != "fetch":
            op.inputs = {slot: [current.get(name, name) for name in names] for slot, names in op.inputs.items()}
        for names in op.outputs.values():
            for position, name in enumerate(names):
                if name in renamable:
                    writes_left[name] -= 1
                    # The declaration describes only one of the values.
                    workspace.vars[name].shape = workspace.vars[name].dtype = None
                    names[position] = current[name] = (
                        workspace.declare(block, name, None, None) if writes_left[name] else name
                    )


def name_carried_values(workspace: Workspace, block: BlockDesc) -> None:
    """A loop body reads its variables and later sets them. What it reads first gets a name that does not change."""
    program = workspace.program
    unwritten = {name for op in block.ops for name in dataflow.writes(program, op)}
    aliases: dict[str, str] = {}
    result: list[OpDesc] = []
    for op in block.ops:
        known = ops._find(op.type)
        # Copies and branches may name a variable that has no value.
        computes = known is not None and known.pure and op.type != "assign" and not dataflow.sub_blocks(op)
        for names in op.inputs.values() if computes else ():
            for position, name in enumerate(names):
                var = workspace.vars.get(name)
                if name in unwritten and var is not None and var.kind == "lod_tensor" and var.dtype == "float32":
                    if name not in aliases:
                        aliases[name] = workspace.declare(block, name, var.shape, var.dtype)
                        result.append(unary("assign", name, aliases[name]))
                    names[position] = aliases[name]
        unwritten.difference_update(dataflow.writes(program, op))
        result.append(op)
    block.ops = result
