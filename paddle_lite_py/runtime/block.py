"""One block, ready to run."""

from __future__ import annotations

from .. import ops
from ..framework import ProgramDesc, Scope, dataflow


class BlockRunner:
    """The operators of a block, bound to a scope that holds the block's own variables."""

    def __init__(self, program: ProgramDesc, index: int, scope: Scope) -> None:
        block = program.blocks[index]
        self.scope = scope
        local = [var for var in block.vars if not var.persistable]
        for var in local:
            scope.var(var.name)
        self._arrays = [scope.var(var.name) for var in local if var.kind == "lod_tensor_array"]
        self.operators = [ops.create(desc, scope) for desc in block.ops]
        for desc, operator in zip(block.ops, self.operators, strict=True):
            for child in dataflow.sub_blocks(desc):
                operator._blocks[child] = BlockRunner(program, child, scope.new_scope())

    def run(self) -> None:
        for variable in self._arrays:
            variable._value = []
        for operator in self.operators:
            operator.run()
