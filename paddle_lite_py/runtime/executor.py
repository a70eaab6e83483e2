"""Run a program block by block."""

from __future__ import annotations

from .. import ops
from ..framework import Error, Program, ProgramDesc, Scope, dataflow
from .block import BlockRunner


def check_operators(program: ProgramDesc) -> None:
    used = {op.type for index in dataflow.reachable_blocks(program) for op in program.blocks[index].ops}
    if unknown := sorted(used.difference(ops.types())):
        raise Error(f"unknown operators: {', '.join(unknown)}. Add your own with paddle_lite_py.ops.register")


class Executor:
    def __init__(
        self, program: Program, optimize: bool = True, *, threads: int | None = None, scope: Scope | None = None
    ) -> None:
        check_operators(program.origin_program)
        self.scope = scope or program.scope
        self._main = BlockRunner(program.optimize_program if optimize else program.origin_program, 0, self.scope)

    def run_block(self, index: int = 0) -> None:
        self._main.run()
