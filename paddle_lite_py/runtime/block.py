"""One block, ready to run."""

from __future__ import annotations

import time
from collections.abc import Set
from dataclasses import dataclass

from .. import ops
from .._native.context import Context
from .._native.operator import Operator
from .._native.planned import Declined, PlannedOperator
from ..framework import LoDTensor, ProgramDesc, Scope, dataflow
from .schedule import Scheduler, Step

# How many times over a block's operators may be put into new segments because one of them declined.
_MOST_CUTS = 8


@dataclass(slots=True)
class _Declining:
    """Stands in for a segment while its operators move to new ones, so that after Ctrl-C the move starts again."""

    operator: Operator

    def run(self) -> None:
        raise Declined(self.operator)


class BlockRunner:
    """The operators of a block, bound to a scope that holds the block's own variables.

    With `planned`, they run in segments, and of those variables only the ones in `kept` remain afterwards.
    """

    def __init__(
        self,
        program: ProgramDesc,
        index: int,
        scope: Scope,
        context: Context,
        planned: bool,
        kept: Set[str],
        not_tensors: Set[str] | None = None,
    ) -> None:
        block = program.blocks[index]
        not_tensors = dataflow.non_tensor_names(program) if not_tensors is None else not_tensors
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
                    program, child, scope.new_scope(), context, planned, dataflow.shared_with_owner(desc), not_tensors
                )
                operator._blocks[child] = runner
                self.children.update({child: runner, **runner.children})
        if planned:
            # The context of another device brings its own.
            scheduler = getattr(context, "scheduler", Scheduler)
            self._scheduler = scheduler(program, index, self.operators, scope, context, kept, not_tensors)
            self._steps = self._scheduler.steps(0, len(self.operators))
            self._cutting_budget = _MOST_CUTS * len(self.operators)
        else:
            self._steps = [Step(operator, at, at + 1, []) for at, operator in enumerate(self.operators)]

    def __del__(self) -> None:
        for operator in getattr(self, "operators", ()):
            if isinstance(operator, PlannedOperator):
                operator.release()

    def run(self) -> None:
        for variable in self._arrays:
            variable._value = []
        self._run_steps(self._steps)

    def _run_steps(self, steps: list[Step]) -> None:
        position, profile = 0, self._context.profile
        while position < len(steps):
            step = steps[position]
            try:
                if profile is not None and isinstance(step.runner, Operator):
                    _run_timed(step.runner, profile)
                else:
                    step.runner.run()
            except Declined as declined:
                position = self._cut(steps, position, declined.args[0])
                continue
            for variable in step.finished:
                if type(variable._value) is LoDTensor:
                    variable._value._array = None
            position += 1

    def _cut(self, steps: list[Step], position: int, declining: Operator) -> int:
        """Replace the step in which an operator declined, and return the position to go on from."""
        step = steps[position]
        step.runner = _Declining(declining)
        self._scheduler.exclude(declining)
        self._cutting_budget -= step.end - step.begin
        # Cutting a long segment anew for each of many declines takes quadratic time. One pass finds them all.
        singly = self._cutting_budget < 0 and step.end - step.begin > 1
        for at in range(step.begin, step.end) if singly else ():
            self._run_steps(self._scheduler.steps(at, at + 1))
        pieces = self._scheduler.steps(step.begin, step.end)
        steps[position : position + 1] = pieces
        return position + len(pieces) if singly else position


def _run_timed(operator: Operator, profile: list[tuple[list[Operator], float, float]]) -> None:
    recorded, started = len(profile), time.monotonic()
    operator.run()
    # A compiled operator records itself, as do those of a sub-block.
    if len(profile) == recorded:
        profile.append(([operator], started, time.monotonic()))
