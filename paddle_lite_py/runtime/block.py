"""Bind a program's blocks to a scope, as steps that the engine can run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set

from .. import ops
from .._native.block import Block
from .._native.cell import Cells
from .._native.compiled import ControlOperator
from .._native.context import Context
from .._native.operator import has_own_compute
from .._native.steps import Step
from ..framework import OpDesc, ProgramDesc, Scope, dataflow
from ..framework.descs import LOOP_INVARIANT
from .schedule import Scheduler


def bind_blocks(program: ProgramDesc, scope: Scope, context: Context, kept: Set[str] | None) -> dict[int, Block]:
    """The blocks that can run, by index. `scope` holds block 0's variables, of which those in `kept` outlast a run.

    With None, operators run one at a time, and every variable keeps its value.
    """
    binder = _Binder(program, context, singly=kept is None)
    binder.bind(0, scope, kept or frozenset()).finish()
    context.finish_binding(program)
    return binder.blocks


def _with_fewer_ends(descs: list[OpDesc]) -> list[OpDesc]:
    """A fetch does nothing, and one feed can check the inputs of all those in a row."""
    if ops._is_users("feed") or ops._is_users("fetch"):
        return descs
    running: list[OpDesc] = []
    feed = None
    for op in descs:
        if op.type not in ("feed", "fetch") or dataflow.sub_blocks(op):
            running.append(op)
        elif op.type == "feed":
            if not running or running[-1] is not feed:
                running.append(feed := OpDesc("feed", op.inputs, {"Out": []}))
            running[-1].outputs["Out"] += op.output("Out")
    return running


class _Binder:
    def __init__(self, program: ProgramDesc, context: Context, singly: bool) -> None:
        self._program, self._context, self._singly = program, context, singly
        self._cells, self._not_tensors = Cells(context.constants), dataflow.non_tensor_names(program)
        self.blocks: dict[int, Block] = {}
        # By the index of a loop's body, the steps that need run only once for all its turns.
        self._invariant: dict[int, list[tuple[Block, Step]]] = defaultdict(list)

    def bind(self, index: int, scope: Scope, kept: Set[str]) -> Block:
        desc = self._program.blocks[index]
        own = [var for var in desc.vars if not var.persistable]
        variables = [scope.var(var.name) for var in own]
        running = desc.ops if self._singly else _with_fewer_ends(desc.ops)
        # The program as saved is the caller's, who may go on editing it.
        create = ops.create if self._singly else ops._create_sharing
        operators = [create(op, scope) for op in running]
        for op, operator in zip(running, operators, strict=True):
            operator._context = self._context
            is_compiled = isinstance(operator, ControlOperator) and not has_own_compute(type(operator))
            for child in dataflow.sub_blocks(op):
                shared = frozenset() if is_compiled else dataflow.shared_with_owner(op)
                operator._blocks[child] = self.bind(child, scope.new_scope(), shared)
        scheduler = Scheduler(operators, self._cells, self._context, self._not_tensors, self._singly)
        temporary = None if self._singly else {variable for variable in variables if variable.name not in kept}
        scheduled = list(scheduler.steps())
        arrays = [scope.var(var.name) for var in own if var.kind == "lod_tensor_array"]
        block = Block([step for step, _ in scheduled], scope, self._cells, self._context, temporary, arrays)
        for step, (first, *_) in scheduled:
            if type(loop := first.attrs.get(LOOP_INVARIANT)) is int:
                self._invariant[loop].append((block, step))
        for inner, step in self._invariant.pop(index, ()):
            inner.run_once_per_loop(step, block)
        self.blocks[index] = block
        return block
