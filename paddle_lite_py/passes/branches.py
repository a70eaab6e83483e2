"""Paddle writes `if` as two blocks and a selection. As one branch, a value that one side reads is free on the other."""

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import Outcome, result_of
from .rules import Rule, rule

RULES: list[Rule] = []


def _is_one_sided(graph: Graph, op: OpDesc) -> bool:
    return op.type == "branch" and op.attrs["is_scalar_condition"] and graph.regions(op)[1].block is None


@rule(RULES, "branch")
def merge_opposites(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    between = []
    for first in graph.preceding():
        if not graph.is_free(first):
            break
        between.append(first)
    else:
        return None
    negation = graph.producer(op.input("Cond")[0], "logical_not")
    if not (_is_one_sided(graph, first) and _is_one_sided(graph, op) and negation):
        return None
    # `first` moves down to here, so its results must not be read before.
    otherwise = graph.regions(op)[1].end
    too_early = {id(each) for each in (*between, *graph.walk(graph.regions(op)[0]))}
    readers = [reader for name in first.output("Out") for reader in graph.readers(name) if reader is not otherwise]
    if negation.input("X") != first.input("Cond") or any(id(reader) in too_early for reader in readers):
        return None
    when_true = {each.result: each.when_true for each in graph.outcomes(first)}
    swapped = [
        Outcome(when_true.get(each.when_false, each.when_false), each.when_true, each.result)
        for each in graph.outcomes(op)
    ]
    graph.merge_branches(first, op, graph.outcomes(first) + swapped)
    return [op]


@rule(RULES, "select_input")
def select_in_branch(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    choices, mask = op.input("X"), graph.producer(op.input("Mask")[0], "cast")
    definers = [each for each in map(graph.definer, choices) if each and graph.home(each) is graph.home(op)]
    if len(choices) != 2 or mask is None or not definers or graph.type(mask.input("X")[0]).dtype != bool:
        return None
    branch = max(definers, key=graph.serial)
    if branch.type != "branch" or not branch.attrs["is_scalar_condition"] or branch.input("Cond") != mask.input("X"):
        return None
    outcomes = graph.outcomes(branch)
    when_false = next((each.when_false for each in outcomes if each.result == choices[0]), choices[0])
    when_true = next((each.when_true for each in outcomes if each.result == choices[1]), choices[1])
    graph.set_outcomes(branch, [*outcomes, Outcome(when_true, when_false, result_of(op))])
    return []
