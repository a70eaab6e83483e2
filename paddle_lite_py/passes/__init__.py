"""origin_program -> optimize_program. Private."""

import importlib
from typing import Any

import numpy as np

from ..framework import ProgramDesc, Scope
from ..framework.locking import importing
from ..graph.lifting import lift
from ..graph.lowering import lower
from . import blend, decomposed, epilogue, layout, merging, simplify
from .dead_code import drop_dead_code
from .order import bring_readers_close
from .rules import Rule, apply_rules


def optimize(origin: ProgramDesc, scope: Scope) -> ProgramDesc:
    """A faster program with the same answers. The constants that it adds go into `scope`."""
    graph = lift(origin, scope)
    types = " ".join({op.type for block in origin.blocks for op in block.ops})
    # Importing rules takes longer than applying them, so those that most models cannot use wait for one that can.
    loops = _module("loops") if len(origin.blocks) > 1 else None
    is_quantized = any(word in types for word in ("quantize", "abs_max", "levels"))
    einsum: list[Rule] = _module("einsum").RULES if "einsum" in types else []
    padding: list[Rule] = _module("padding").RULES if "pad3d" in types else []
    attention: list[Rule] = _module("attention").RULES if "softmax" in types else []
    lowering: list[Rule] = _module("quantized").LOWERING if is_quantized else []
    rounding: list[Rule] = _module("int8").EARLIER if is_quantized else []
    marking: list[Rule] = _module("int8").MARKING if is_quantized else []
    with np.errstate(all="ignore"):
        if loops:
            apply_rules(graph, _module("branches").RULES)
        drop_dead_code(graph)
        if is_quantized:
            # Before constants are folded, which would leave floats in place of the levels.
            apply_rules(graph, _module("int8_weights").RULES)
        apply_rules(graph, simplify.RULES + lowering + decomposed.RULES + einsum + padding)
        if loops:
            # Before fusion, which would otherwise merge what does not change into what does.
            apply_rules(graph, loops.RULES)
            drop_dead_code(graph)
            loops.hoist_invariants(graph)
        apply_rules(graph, simplify.RULES + attention + rounding + epilogue.INTO_WEIGHTED + merging.RULES)
        apply_rules(graph, layout.RULES + simplify.MOVEMENT)
        apply_rules(graph, blend.RULES)
        apply_rules(graph, epilogue.INTO_ELEMENTWISE + marking + simplify.SHARING)
        if loops:
            loops.hoist_invariants(graph)
            apply_rules(graph, loops.GROWTH)
    bring_readers_close(graph)
    return lower(graph)


def _module(name: str) -> Any:
    with importing:
        return importlib.import_module(f"{__name__}.{name}")
