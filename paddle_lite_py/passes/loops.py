"""Loops whose turns neither repeat work nor copy what earlier turns made."""

from __future__ import annotations

import numpy as np

from .._native.typed import TensorType
from ..framework import OpDesc, dataflow
from ..graph.graph import Graph
from ..graph.regions import UNSET, Carried, Region, result_of
from .patterns import only_input
from .rules import Rule, rule

RULES: list[Rule] = []
GROWTH: list[Rule] = []

_UNSTACKS = {"unbind": "Out", "unstack": "Y"}


@rule(RULES, "loop")
def drop_unchanged(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    unchanged = [each for each in graph.carried(op) if each.following == each.argument and each.initial != UNSET]
    for each in unchanged:
        graph.forward(each.argument, each.initial)
        graph.forward(each.result, each.initial)
    if not unchanged:
        return None
    dropped = {each.argument for each in unchanged}
    graph.set_carried(op, [each for each in graph.carried(op) if each.argument not in dropped])
    return [op]


def _first_axis_index(op: OpDesc, count: int) -> int | None:
    """The constant index, if `op` is `x[index]` on an axis of `count`."""
    starts, ends = op.attrs.get("starts"), op.attrs.get("ends")
    if op.type != "slice" or only_input(op, "Input") is None or op.attrs.get("axes") != [0]:
        return None
    if op.attrs.get("decrease_axis") != [0] or not isinstance(starts, list) or ends != [starts[0] + 1]:
        return None
    return starts[0] % count if -count <= starts[0] < count else None


def _is_taken_apart(op: OpDesc, count: int) -> bool:
    if op.type in _UNSTACKS:
        return op.attrs.get("axis", 0) == 0 and len(op.output(_UNSTACKS[op.type])) == count
    return (op.type == "shape" and "axes" not in op.attrs) or _first_axis_index(op, count) is not None


def _stacked_parts(graph: Graph, name: str) -> list[str]:
    """The inputs of the `stack` on axis 0 that gives this value, wherever that is."""
    stack = graph.definer(name)
    if stack is None or stack.type != "stack" or not graph.is_free(stack) or stack.attrs.get("axis", 0) != 0:
        return []
    kinds = {(graph.rank(part), graph.type(part).dtype) for part in stack.input_names}
    return stack.input("X") if len(kinds) == 1 and graph.rank(name) is not None else []


@rule(RULES, "slice", "shape", *_UNSTACKS)
def read_through_stack(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    parts = _stacked_parts(graph, (op.input("Input") or op.input("X"))[0])
    if not parts or not _is_taken_apart(op, len(parts)) or op.attrs.get("scalar_as_vector"):
        return None
    if op.type in _UNSTACKS:
        for name, part in zip(op.output(_UNSTACKS[op.type]), parts, strict=True):
            graph.forward(name, part)
        return []
    if op.type == "slice":
        return graph.forward(result_of(op), parts[_first_axis_index(op, len(parts)) or 0])
    count = graph.new_constant("count", np.array([len(parts)], graph.type(result_of(op)).dtype))
    rest = graph.new_variable(result_of(op))
    return [
        OpDesc("shape", {"Input": parts[:1]}, {"Out": [rest]}, op.attrs),
        OpDesc("concat", {"X": [count, rest]}, op.outputs, {"axis": 0}),
    ]


@rule(RULES, "loop")
def carry_parts_of_stack(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """Exporters carry the caches of all layers as one tensor, which each turn takes apart and stacks again."""
    (body,) = graph.regions(op)
    for whole in graph.carried(op):
        parts, shape = _stacked_parts(graph, whole.following), graph.type(whole.argument).shape
        if not parts or not shape or shape[0] != len(parts) or whole.initial == UNSET:
            continue
        if not all(_is_taken_apart(reader, len(parts)) for reader in graph.readers(whole.argument)):
            continue
        pieces = [_piece(graph, whole, part) for part in parts]
        taking = [
            OpDesc("slice", {"Input": [whole.initial]}, {"Out": [piece.initial]}, _index_attrs(index))
            for index, piece in enumerate(pieces)
        ]
        graph.insert(body, 0, [OpDesc("stack", {"X": [piece.argument for piece in pieces]}, {"Y": [whole.argument]})])
        stacking = OpDesc("stack", {"X": [piece.result for piece in pieces]}, {"Y": [whole.result]})
        graph.adopt([*taking, stacking], graph.home(op))
        graph.set_carried(op, [each for each in graph.carried(op) if each != whole] + pieces)
        return [*taking, op, stacking]
    return None


def _index_attrs(index: int) -> dict[str, list[int]]:
    return {"axes": [0], "starts": [index], "ends": [index + 1], "decrease_axis": [0]}


def _piece(graph: Graph, whole: Carried, following: str) -> Carried:
    initial, argument, result = (graph.new_variable(whole.argument) for _ in range(3))
    stacked = graph.type(whole.argument)
    graph.values.types[argument] = graph.values.types[result] = TensorType((stacked.shape or ())[1:], stacked.dtype)
    return Carried(initial, argument, following, result)


@rule(GROWTH, "concat")
def append_in_place(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """A concatenation whose first input comes from the turn before, and whose result goes on to the next."""
    first = op.input("X")[0]
    source = graph.definer(first)
    comes_round = graph.is_argument(first) or (source is not None and source.type in ("read_from_array", "branch"))
    goes_on = any(reader.type in ("yield", "write_to_array") for reader in graph.readers(result_of(op)))
    if not (comes_round and goes_on) or graph.home(op) is graph.main or op.input_names != op.input("X"):
        return None
    return [OpDesc("append", {"X": op.input("X")}, op.outputs, {"axis": op.attrs.get("axis", 0)})]


def hoist_invariants(graph: Graph) -> None:
    """Move what is the same in every turn to a prologue, which runs when it is first needed."""
    _hoist(graph, graph.main, [], {})


def _hoist(graph: Graph, region: Region, loops: list[Region], depths: dict[str, int]) -> None:
    """`loops` has the bodies around `region`, outermost first. A value of depth d changes only with the first d."""
    depths.update(dict.fromkeys(region.arguments, len(loops)))
    prologues = {body: region.prologues.get(body) or Region(None) for body in loops}
    for depth, prologue in enumerate(prologues.values()):
        depths.update({name: depth for op in prologue.ops for name in op.output_names})
    staying = []
    for op in graph.operators(region):
        depth = max((depths.get(name, 0) for name in op.input_names), default=0) if graph.is_free(op) else len(loops)
        depths.update(dict.fromkeys(dataflow.own_writes(op), depth))
        if depth < len(loops):
            graph.move(op, prologues[loops[depth]])
        else:
            staying.append(op)
        for inner in graph.regions(op):
            if op.type in ("loop", "branch"):
                _hoist(graph, inner, [*loops, inner] if op.type == "loop" else loops, depths)
            else:
                # Nothing says how often such an operator runs its block, or what it changes in between.
                _hoist(graph, inner, [], {})
    region.ops = staying
    region.prologues = {body: prologue for body, prologue in prologues.items() if prologue.ops}
