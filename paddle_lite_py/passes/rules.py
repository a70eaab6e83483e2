"""A rule looks at an operator and at what produces its inputs, and returns operators to put in its place, or None."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ..framework import Error, OpDesc
from ..framework.errors import FAULTS, describe
from ..graph.graph import Graph

Rewrite = Callable[[Graph, OpDesc], "list[OpDesc] | None"]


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
    by_type: dict[str, list[Rewrite]] = {}

    def offer(op: OpDesc) -> list[OpDesc] | None:
        if op.type not in by_type:
            by_type[op.type] = [
                r.rewrite for r in rules if (op.type in r.op_types if r.op_types else graph.is_free(op))
            ]
        for rewrite in by_type[op.type]:
            try:
                replacement = rewrite(graph, op)
            except FAULTS as fault:
                # Either the operator is malformed or the rule is wrong. Neither may pass unseen.
                raise Error(f"cannot optimize operator {op.type} ({rewrite.__name__}): {describe(fault)}") from fault
            if replacement is not None:
                return replacement
        return None

    graph.sweep(offer)
