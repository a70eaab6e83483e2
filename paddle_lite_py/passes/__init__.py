"""origin_program -> optimize_program. Private."""

import numpy as np

from ..framework import ProgramDesc, Scope, dataflow
from ..framework.descs import BOOKKEEPING_ATTRS
from . import attention, blend, decomposed, epilogue, layout, quantized, simplify
from .graph import Graph, Workspace
from .order import bring_readers_close
from .renaming import name_carried_values, rename_rewritten
from .shape_hints import fill_unknown_shapes

_PHASES = (
    (simplify.RULES, quantized.LOWERING, decomposed.RULES),
    (simplify.RULES, attention.RULES, epilogue.INTO_WEIGHTED),
    (layout.RULES, simplify.MOVEMENT),
    (blend.RULES,),
    (epilogue.INTO_ELEMENTWISE, quantized.MARKING),
)


def optimize(origin: ProgramDesc, scope: Scope) -> ProgramDesc:
    """A faster program with the same answers. The constants that it adds go into `scope`."""
    program = origin.copy()
    for op in (op for block in program.blocks for op in block.ops):
        op.attrs = {name: value for name, value in op.attrs.items() if name not in BOOKKEEPING_ATTRS}
    workspace = Workspace(program, scope)
    reachable = dataflow.reachable_blocks(program)
    owners = {child: op for index in reachable for op in program.blocks[index].ops for child in dataflow.sub_blocks(op)}
    for index in reachable:
        shared = dataflow.shared_with_owner(owners[index]) if index in owners else set()
        rename_rewritten(workspace, program.blocks[index], shared)
        if index in owners:
            name_carried_values(workspace, program.blocks[index])
        fill_unknown_shapes(workspace, program.blocks[index])
        graph = Graph(workspace, program.blocks[index], shared)
        with np.errstate(all="ignore"):
            for phase in _PHASES:
                graph.rewrite([rule for rules in phase for rule in rules])
        program.blocks[index].ops = bring_readers_close(graph)
    workspace.finish()
    return program
