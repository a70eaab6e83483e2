"""Run a program block by block."""

from __future__ import annotations

from .. import ops
from .._native.context import Context
from ..framework import Error, LoDTensor, Program, ProgramDesc, Scope, dataflow
from .block import BlockRunner
from .threads import thread_count


def check_operators(program: ProgramDesc) -> None:
    used = {op.type for index in dataflow.reachable_blocks(program) for op in program.blocks[index].ops}
    if unknown := sorted(used.difference(ops.types())):
        raise Error(f"unknown operators: {', '.join(unknown)}. Add your own with paddle_lite_py.ops.register")


class Executor:
    """Runs a program over its scope: set the input variables, call `run_block`, read the output variables.

    With `optimize=False` it runs the program as saved, an operator at a time. Every variable then stays in the scope,
    and weights are read afresh on each run.
    """

    def __init__(self, program: Program, optimize: bool = True, *, threads: int | None = None) -> None:
        self._start(program, optimize, thread_count(threads), program.scope, None)

    @classmethod
    def _private(cls, program: Program, optimize: bool, threads: int, twin: Executor | None = None) -> Executor:
        """One that leaves the program's scope alone, and shares prepared weights with `twin`."""
        executor = cls.__new__(cls)
        executor._start(program, optimize, threads, program.scope.new_scope(), twin)
        return executor

    def _start(self, program: Program, optimize: bool, threads: int, scope: Scope, twin: Executor | None) -> None:
        check_operators(program.origin_program)
        desc = program.optimize_program if optimize else program.origin_program
        constants = dataflow.constant_names(desc)
        if scope is not program.scope:
            for name in {var.name for block in desc.blocks for var in block.vars if var.persistable} - constants:
                state = getattr(program.scope.find_var(name), "_value", None)
                scope.var(name)._value = LoDTensor(state._array, state._lod) if isinstance(state, LoDTensor) else None
        fixed = frozenset(constants if optimize or scope is not program.scope else ())
        self.scope = scope
        self._context: Context = Context(threads, fixed, twin._context if twin else None)
        main = BlockRunner(desc, 0, scope, self._context, optimize, {*desc.input_names, *desc.output_names})
        self._blocks = {0: main, **main.children}

    def run_block(self, index: int = 0) -> None:
        """Run one block once. Control-flow operators run their own sub-blocks."""
        if index not in self._blocks:
            raise Error(f"the program runs no block {index}; it has {sorted(self._blocks)}")
        self._blocks[index].run()
