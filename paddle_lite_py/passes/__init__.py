"""origin_program -> optimize_program. Private."""

import numpy as np

from ..framework import ProgramDesc, Scope
from ..graph.graph import Graph
from ..graph.lifting import lift
from ..graph.lowering import lower
from . import attention, blend, branches, decomposed, einsum, epilogue, layout, loops, padding, quantized, simplify
from .dead_code import drop_dead_code
from .order import bring_readers_close
from .rules import apply_rules


def optimize(origin: ProgramDesc, scope: Scope) -> ProgramDesc:
    """A faster program with the same answers. The constants that it adds go into `scope`."""
    graph = lift(origin, scope)
    has_blocks = len(origin.blocks) > 1
    with np.errstate(all="ignore"):
        if has_blocks:
            apply_rules(graph, branches.RULES)
        drop_dead_code(graph)
        apply_rules(graph, simplify.RULES + quantized.LOWERING + decomposed.RULES + einsum.RULES + padding.RULES)
        if has_blocks:
            _tidy_loops(graph)
        apply_rules(graph, simplify.RULES + attention.RULES + epilogue.INTO_WEIGHTED)
        apply_rules(graph, layout.RULES + simplify.MOVEMENT)
        apply_rules(graph, blend.RULES)
        apply_rules(graph, epilogue.INTO_ELEMENTWISE + quantized.MARKING + simplify.SHARING)
        if has_blocks:
            loops.hoist_invariants(graph)
            apply_rules(graph, loops.GROWTH)
    bring_readers_close(graph)
    return lower(graph)


def _tidy_loops(graph: Graph) -> None:
    """Before fusion, which would otherwise merge what does not change into what does."""
    apply_rules(graph, loops.RULES)
    drop_dead_code(graph)
    loops.hoist_invariants(graph)
