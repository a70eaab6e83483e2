"""A rule looks at an operator and at what produces its inputs, and returns operators to put in its place, or None."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ..framework import OpDesc
from ..graph.graph import Graph

Rewrite = Callable[[Graph, OpDesc], list[OpDesc] | None]


class Rule(NamedTuple):
    op_types: Collection[str] | None  # None for every free operator
    rewrite: Rewrite


def rule(rules: list[Rule], *op_types: str) -> Callable[[Rewrite], Rewrite]:
    def add(rewrite: Rewrite) -> Rewrite:
        rules.append(Rule(op_types or None, rewrite))
        return rewrite

    return add


def apply_rules(graph: Graph, rules: Iterable[Rule]) -> None:
    """One sweep, in which each operator is replaced by the first rule that does not decline."""

    def rewrites_for(op: OpDesc) -> list[Rewrite]:
        is_free = graph.is_free(op)
        return [rewrite for op_types, rewrite in rules if (op.type in op_types if op_types else is_free)]

    graph.sweep(rewrites_for)
