"""Run a program while looking at some of its values, even inside loops."""

from collections.abc import Callable, Mapping

import numpy as np

from ..framework import OpDesc, Program, dataflow
from ..runtime import Predictor

Watcher = Callable[[np.ndarray], None]


def observed(program: Program, watchers: Mapping[str, Watcher]) -> Predictor:
    """A predictor that calls a value's watcher each time that the value is written."""
    desc = program.origin_program.copy()
    for block in desc.blocks:
        originals, block.ops = block.ops, []
        for op in originals:
            block.ops.append(op)
            for name in () if dataflow.sub_blocks(op) else dataflow.own_writes(op):
                if name in watchers:
                    block.ops.append(OpDesc("quantizer_observe", {"X": [name]}, {}, {"watcher": watchers[name]}))
    return float_predictor(Program(desc, program.scope.new_scope()))


def float_predictor(program: Program) -> Predictor:
    """Whatever the current Runtime says, since bfloat16 or a GPU's halves would add errors of their own."""
    return Predictor(program, device="cpu", precision="normal")
