"""Divide a block's operators into segments, and work out when each variable can be dropped."""

from __future__ import annotations

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Protocol

from .._native.context import Context
from .._native.operator import Operator
from .._native.planned import PlannedOperator
from .._native.segment import Segment
from ..framework import ProgramDesc, Scope, Variable, dataflow

_FOREVER = math.inf


class Runner(Protocol):
    def run(self) -> None: ...


@dataclass(slots=True)
class Step:
    """Operators [begin, end) of the block, and the variables that nothing needs after them."""

    runner: Runner
    begin: int
    end: int
    finished: list[Variable]


class Scheduler:
    """`kept` names the block's own variables that must outlast its run."""

    def __init__(
        self,
        program: ProgramDesc,
        index: int,
        operators: list[Operator],
        scope: Scope,
        context: Context,
        kept: Set[str],
        not_tensors: Set[str],
    ) -> None:
        self._operators, self._scope, self._context = operators, scope, context
        block = program.blocks[index]
        self._reads = [dataflow.reads(program, op) for op in block.ops]
        self._writes = [dataflow.writes(program, op) for op in block.ops]
        self._not_tensors = not_tensors
        self._temporary = {v.name for v in block.vars if not v.persistable and v.kind == "lod_tensor"}
        self._temporary -= {*kept, *self._read_before_written()}
        self._last_reads = self._find_last_reads()
        self._from_shapes = self._find_shape_arithmetic()

    def steps(self, begin: int, end: int) -> list[Step]:
        return [self._step(*span) for span in self._spans(begin, end)]

    def _read_before_written(self) -> set[str]:
        """A loop body reads these from its previous turn."""
        early: set[str] = set()
        written: set[str] = set()
        for reads, writes in zip(self._reads, self._writes, strict=True):
            early.update(name for name in reads if name not in written)
            written.update(writes)
        return early

    def _find_last_reads(self) -> list[dict[str, float]]:
        """For each operator and each name that it touches, the last operator to read the value that it leaves there."""
        last_read: dict[str, float] = {}
        result = []
        for position in reversed(range(len(self._operators))):
            reads, writes = self._reads[position], self._writes[position]
            for name in reads + writes:
                last_read.setdefault(name, -1 if name in self._temporary else _FOREVER)
            result.append({name: last_read[name] for name in reads + writes})
            last_read.update(dict.fromkeys(writes, -1))
            last_read.update({name: max(last_read[name], position) for name in reads})
        return result[::-1]

    def _touches_only_tensors(self, position: int) -> bool:
        return self._not_tensors.isdisjoint(self._reads[position] + self._writes[position])

    def _find_shape_arithmetic(self) -> set[Operator]:
        """Operators whose results follow from shapes and constants alone."""
        constants = self._context.constants
        known = {name for reads in self._reads for name in reads if name in constants}
        found = set()
        for position, operator in enumerate(self._operators):
            values = [
                name for slot, names in operator.inputs.items() if slot not in operator.shape_only for name in names
            ]
            if (
                operator.pure
                and not operator._blocks
                and known.issuperset(values)
                and self._touches_only_tensors(position)
            ):
                found.add(operator)
                known.update(self._writes[position])
            else:
                known.difference_update(self._writes[position])
        return found

    def exclude(self, operator: Operator) -> None:
        """Have an operator run by itself from now on."""
        self._from_shapes.discard(operator)
        if isinstance(operator, PlannedOperator):
            operator.plannable = False

    def _spans(self, begin: int, end: int) -> Iterator[tuple[int, int, bool]]:
        """(begin, end, whether it is a segment)"""
        computed: set[str] = set()
        for position in range(begin, end):
            operator = self._operators[position]
            if operator in self._from_shapes:
                run_time_slots = operator.shape_only
            elif isinstance(operator, PlannedOperator) and operator.plannable and self._touches_only_tensors(position):
                run_time_slots = operator.data_slots
            else:
                if begin < position:
                    yield begin, position, True
                yield position, position + 1, False
                begin, computed = position + 1, set()
                continue
            # A plan cannot read what its own segment has yet to compute.
            if any(
                name in computed
                for slot, names in operator.inputs.items()
                if slot not in run_time_slots
                for name in names
            ):
                yield begin, position, True
                begin, computed = position, set()
            if operator in self._from_shapes:
                computed.difference_update(self._writes[position])
            else:
                computed.update(self._writes[position])
        if begin < end:
            yield begin, end, True

    def _lifetimes(self, begin: int, end: int, is_segment: bool) -> tuple[set[str], list[Variable]]:
        """The names that these operators write for later ones, and the variables that nothing needs after them."""
        last_reads = {name: last for position in range(begin, end) for name, last in self._last_reads[position].items()}
        needed = {name for name, last in last_reads.items() if last >= end}
        written = {name for position in range(begin, end) for name in self._writes[position]}
        # What a segment writes and does not hand on never reaches the scope.
        finished = last_reads.keys() - needed - (written if is_segment else set())
        # `&` could walk all of the set's table, which keeps its size when names leave it.
        return needed & written, [self._scope.var(name) for name in finished if name in self._temporary]

    def _step(self, begin: int, end: int, is_segment: bool) -> Step:
        handed_on, finished = self._lifetimes(begin, end, is_segment)
        operators = self._operators[begin:end]
        runner: Runner = operators[0]
        if is_segment:
            escaping = {self._scope.find_var(name) or self._scope.var(name) for name in handed_on}
            runner = Segment(operators, self._from_shapes.intersection(operators), escaping, self._context)
        return Step(runner, begin, end, finished)
