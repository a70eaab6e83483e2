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
from .patterns import MATMULS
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
    plain_forms, attention, tokens = _transformer_rules(origin, types)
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
        apply_rules(graph, simplify.RULES + lowering + decomposed.RULES + einsum + padding + plain_forms)
        if loops:
            # Before fusion, which would otherwise merge what does not change into what does.
            apply_rules(graph, loops.RULES)
            drop_dead_code(graph)
            loops.hoist_invariants(graph)
        apply_rules(graph, simplify.RULES + attention + rounding + epilogue.INTO_WEIGHTED + merging.RULES)
        apply_rules(graph, layout.RULES + simplify.MOVEMENT + tokens)
        apply_rules(graph, blend.RULES)
        apply_rules(graph, epilogue.INTO_ELEMENTWISE + marking + simplify.SHARING)
        if loops:
            loops.hoist_invariants(graph)
            apply_rules(graph, loops.GROWTH)
    bring_readers_close(graph)
    return lower(graph)


def _transformer_rules(origin: ProgramDesc, types: str) -> tuple[list[Rule], list[Rule], list[Rule]]:
    """Those that put spelled-out functions back together, those that fuse, and those that then leave work out."""
    ops = [op for block in origin.blocks for op in block.ops] if "softmax" in types else []
    # A classifier has one product, before its softmax.
    if sum(op.type in (*MATMULS, "einsum") for op in ops) < 2:
        return [], [], []
    has_halves = "split" in types or any(op.type == "scale" and op.attrs.get("scale") == -1 for op in ops)
    plain_forms = _module("selection").RULES if "where" in types else []
    find_band = _module("bands").find_band if "tril_triu" in types or "range" in types.split() else None
    fusion = _module("attention").rules(find_band) + (_module("halves").RULES if has_halves else [])
    savings = _module("tokens").RULES + (_module("windows").RULES if "pad" in types.split() else [])
    return plain_forms, fusion, savings


def _module(name: str) -> Any:
    with importing:
        return importlib.import_module(f"{__name__}.{name}")
