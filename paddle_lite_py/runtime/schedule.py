"""Divide a block's operators into steps."""

from __future__ import annotations

from collections.abc import Iterator, Set

from .._native.block import OperatorStep, is_plannable, step_for
from .._native.cell import Cells
from .._native.compiled import CompiledOperator
from .._native.context import Context
from .._native.operator import Operator, has_own_compute
from .._native.segment import Segment
from .._native.steps import Step
from ..framework.descs import LOOP_INVARIANT


class Span:
    """The operators of one step. Those of a segment are planned together."""

    def __init__(self, operators: list[Operator], is_segment: bool) -> None:
        self.operators, self.is_segment = operators, is_segment


class Scheduler:
    """With `singly`, each operator is a step of its own, so that every value reaches its variable."""

    def __init__(
        self, operators: list[Operator], cells: Cells, context: Context, not_tensors: Set[str], singly: bool
    ) -> None:
        self._operators, self._cells, self._context = operators, cells, context
        self._not_tensors, self._singly = not_tensors, singly
        self._from_shapes = set() if singly else self._find_shape_arithmetic()

    def steps(self) -> Iterator[tuple[Step, list[Operator]]]:
        for span in self._spans():
            yield self._step(span), span.operators

    def _step(self, span: Span) -> Step:
        if span.is_segment:
            segment = Segment(span.operators, self._from_shapes, self._cells, self._context)
            segment.offer_to_device()
            return segment
        (operator,) = span.operators
        return (OperatorStep if is_plannable(operator) else step_for)(operator, self._cells, self._context)

    def _touches_only_tensors(self, operator: Operator) -> bool:
        slots = (*operator.inputs.values(), *operator.outputs.values())
        return all(map(self._not_tensors.isdisjoint, slots))

    def _find_shape_arithmetic(self) -> set[Operator]:
        """Operators whose results follow from shapes and constants alone, so that a plan can hold them."""
        constants = self._context.constants
        known: set[str] = set()
        found = set()
        for operator in self._operators:
            values = _names_outside(operator, operator.shape_only)
            runs_alone = isinstance(operator, CompiledOperator) and not has_own_compute(type(operator))
            can_join = is_plannable(operator) or not (runs_alone or operator._blocks)
            is_known = all(name in known or name in constants for name in values)
            if is_known and can_join and operator.pure and self._touches_only_tensors(operator):
                found.add(operator)
                known.update(_written(operator))
            else:
                known.difference_update(_written(operator))
        return found

    def _spans(self) -> Iterator[Span]:
        segment: list[Operator] = []
        # What the segment computes only when it runs.
        computed: set[str] = set()
        for operator in self._operators:
            joins = operator in self._from_shapes or (is_plannable(operator) and self._touches_only_tensors(operator))
            if segment and not (joins and self._can_follow(segment[-1], operator, computed)):
                yield Span(segment, True)
                segment, computed = [], set()
            if not joins:
                yield Span([operator], False)
                continue
            segment.append(operator)
            if operator in self._from_shapes:
                computed.difference_update(_written(operator))
            else:
                computed.update(_written(operator))
        if segment:
            yield Span(segment, True)

    def _can_follow(self, last: Operator, operator: Operator, computed: Set[str]) -> bool:
        if self._singly or last.attrs.get(LOOP_INVARIANT) != operator.attrs.get(LOOP_INVARIANT):
            return False
        data_slots = () if operator in self._from_shapes else getattr(operator, "data_slots", ())
        # A plan cannot read what its own segment has yet to compute.
        return computed.isdisjoint(_names_outside(operator, (*data_slots, *operator.shape_only)))


def _names_outside(operator: Operator, slots: tuple[str, ...]) -> list[str]:
    return [name for slot, names in operator.inputs.items() if slot not in slots for name in names]


def _written(operator: Operator) -> list[str]:
    return [name for names in operator.outputs.values() for name in names]
