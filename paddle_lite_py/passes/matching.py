"""Patterns: small expression trees, matched against the operators that produce a value."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from ..framework import OpDesc
from ..graph.graph import Graph
from .patterns import Scaled, as_scaled

# By label: the name that a Value matched, the OpDesc of an Op, or the Scaled of a Scale.
Found = dict[str, Any]

_COMMUTATIVE = ("elementwise_add", "elementwise_mul")
_OPERAND_SLOTS = ("X", "Y")


class Pattern(Protocol):
    def matches(self, graph: Graph, name: str, found: Found) -> Iterator[Found]:
        """`found`, extended in each way in which the value `name` fits."""


class Value:
    """Any value, but the same one wherever the label occurs."""

    def __init__(self, label: str) -> None:
        self._label = label

    def matches(self, graph: Graph, name: str, found: Found) -> Iterator[Found]:
        if self._label not in found:
            yield {**found, self._label: name}
        elif found[self._label] == name:
            yield found


class Op:
    """The result of an operator that reads one or two operands and nothing else, so that its settings are attributes.

    The operands of a sum or a product may be in either order.
    """

    def __init__(
        self, op_type: str, *operands: Pattern, label: str = "", when: Callable[[Graph, OpDesc], bool] | None = None
    ) -> None:
        self.type, self._operands, self._label, self._when = op_type, operands, label, when
        self._slots = _OPERAND_SLOTS[: len(operands)]

    def matches(self, graph: Graph, name: str, found: Found) -> Iterator[Found]:
        op = graph.producer(name, self.type)
        return iter(()) if op is None else self.matches_operator(graph, op, found)

    def matches_operator(self, graph: Graph, op: OpDesc, found: Found) -> Iterator[Found]:
        names = [name for slot in self._slots for name in op.input(slot)[:1]]
        if not len(names) == len(self._slots) == sum(map(len, op.inputs.values())):
            return
        if self._when is not None and not self._when(graph, op):
            return
        if self._label:
            found = {**found, self._label: op}
        if len(names) == 1:
            yield from self._operands[0].matches(graph, names[0], found)
            return
        left, right = self._operands
        for first, second in (names, names[::-1]) if self.type in _COMMUTATIVE else (names,):
            for so_far in left.matches(graph, first, found):
                yield from right.matches(graph, second, so_far)


class Scale:
    """factor * operand + shift: the operand itself, or the result of a scale operator."""

    def __init__(self, operand: Pattern, label: str = "", when: Callable[[Scaled], bool] | None = None) -> None:
        self._operand, self._label, self._when = operand, label, when

    def matches(self, graph: Graph, name: str, found: Found) -> Iterator[Found]:
        for scaled in (Scaled(name), as_scaled(graph.producer(name, "scale"))):
            if scaled is not None and (self._when is None or self._when(scaled)):
                labelled = {**found, self._label: scaled} if self._label else found
                yield from self._operand.matches(graph, scaled.source, labelled)


class Either:
    def __init__(self, *alternatives: Pattern) -> None:
        self._alternatives = alternatives

    def matches(self, graph: Graph, name: str, found: Found) -> Iterator[Found]:
        for alternative in self._alternatives:
            yield from alternative.matches(graph, name, found)
