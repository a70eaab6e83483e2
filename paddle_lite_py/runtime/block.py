"""One block, ready to run."""

from __future__ import annotations

import time
from collections.abc import Set

from .. import ops
from .._native.context import Context
from .._native.operator import Operator
from .._native.planned import Declined
from ..framework import LoDTensor, ProgramDesc, Scope, dataflow
from .schedule import Scheduler, Step


class BlockRunner:
    """The operators of a block, bound to a scope that holds the block's own variables.

    With `planned`, they run in segments, and of those variables only the ones in `kept` remain afterwards.
    """

    def __init__(
        self, program: ProgramDesc, index: int, scope: Scope, context: Context, planned: bool, kept: Set[str]
    ) -> None:
        block = program.blocks[index]
        self.scope = scope
        self._context = context
        for var in block.vars:
            if not var.persistable:
                scope.var(var.name)
        self._arrays = [scope.var(v.name) for v in block.vars if v.kind == "lod_tensor_array" and not v.persistable]
        self.operators = [ops.create(desc, scope) for desc in block.ops]
        self.children: dict[int, BlockRunner] = {}
        for desc, operator in zip(block.ops, self.operators, strict=True):
            operator._context = context
            for child in dataflow.sub_blocks(desc):
                runner = BlockRunner(
                    program, child, scope.new_scope(), context, planned, dataflow.shared_with_owner(desc)
                )
                operator._blocks[child] = runner
                self.children.update({child: runner, **runner.children})
        if planned:
            # The context of another device brings its own.
            scheduler = getattr(context, "scheduler", Scheduler)
            self._scheduler = scheduler(program, index, self.operators, scope, context, kept)
            self._steps = self._scheduler.steps(0, len(self.operators))
        else:
            self._steps = [Step(operator, at, at + 1, []) for at, operator in enumerate(self.operators)]

    def run(self) -> None:
        for variable in self._arrays:
            variable._value = []
        steps, position, profile = self._steps, 0, self._context.profile
        while position < len(steps):
            step = steps[position]
            try:
                if profile is not None and isinstance(step.runner, Operator):
                    _run_timed(step.runner, profile)
                else:
                    step.runner.run()
            except Declined as declined:
                self._scheduler.exclude(declined.args[0])
                steps[position : position + 1] = self._scheduler.steps(step.begin, step.end)
                continue
            for variable in step.finished:
                if type(variable._value) is LoDTensor:
                    variable._value._array = None
            position += 1


def _run_timed(operator: Operator, profile: list[tuple[list[Operator], float, float]]) -> None:
    recorded, started = len(profile), time.monotonic()
    operator.run()
    # A compiled operator records itself, as do those of a sub-block.
    if len(profile) == recorded:
        profile.append(([operator], started, time.monotonic()))
