"""An image that is padded to whole windows has rows that no fc need multiply: the zeros, and those cropped after."""

import math

import numpy as np

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .epilogue import is_linear
from .patterns import TRANSPOSES, append_operator, only_input, permutation, redirected
from .rules import Rule, rule

RULES: list[Rule] = []

# Moving a value about costs as much as this many multiply-adds.
_COST_OF_A_MOVE = 64


def _row_moves(graph: Graph, name: str) -> tuple[str, list[OpDesc]]:
    """The reshapes and transposes that end in `name` and leave the last axis alone, in order, and their source."""
    moves: list[OpDesc] = []
    while (op := graph.sole_producer(name, "reshape2", *TRANSPOSES)) and (source := only_input(op)):
        before, after, axes = graph.shape(source), graph.shape(name), permutation(op)
        if not before or not after or min(after) < 1 or before[-1] != after[-1] or (axes and axes[-1] != len(axes) - 1):
            break
        moves.insert(0, op)
        name = source
    return name, moves


def _moved(graph: Graph, added: list[OpDesc], name: str, moves: list[OpDesc], columns: int) -> str:
    """The same moves, for rows of another length."""
    for op in moves:
        attrs = {"shape": [*graph.type(result_of(op)).shape[:-1], columns]} if op.type == "reshape2" else op.attrs
        name = append_operator(graph, added, op.type, {"X": [name]}, **attrs)
    return name


def _is_over_rows(graph: Graph, fc: OpDesc) -> bool:
    return is_linear(fc) and fc.attrs.get("in_num_col_dims") == -1 and graph.constant_input(fc, "W") is not None


def _pays(graph: Graph, few: str, many: str, depth: int, columns: int, moved: int) -> bool:
    """`moved` is how many more values are moved for each of the many rows. The batch does not count."""
    shapes = graph.shape(few) or (), graph.shape(many) or ()
    if len(shapes[0]) != len(shapes[1]) or any(min(shape[1:], default=0) < 1 for shape in shapes):
        return False
    few_rows, many_rows = (math.prod(shape[1:-1]) for shape in shapes)
    return (many_rows - few_rows) * depth * columns > many_rows * moved * _COST_OF_A_MOVE


@rule(RULES, "fc")
def multiply_before_padding(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    padded, moves = _row_moves(graph, op.input("Input")[0])
    pad = graph.sole_producer(padded, "pad")
    source = None if pad is None else only_input(pad)
    if pad is None or source is None or pad.attrs.get("pad_value", 0) or not _is_over_rows(graph, op):
        return None
    depth, columns = graph.type(padded).shape[-1], graph.type(result_of(op)).shape[-1]
    if any(pad.attrs["paddings"][-2:]) or not _pays(graph, source, padded, depth, columns, 3 * columns - 2 * depth):
        return None
    product = redirected(op, graph.new_variable(source))
    product.inputs.update(Input=[source], Bias=[])
    added = [product]
    name = append_operator(graph, added, "pad", {"X": [result_of(product)]}, **pad.attrs)
    name = _moved(graph, added, name, moves, columns)
    if (bias := graph.constant_input(op, "Bias")) is not None:
        # The padded rows have it too.
        row = graph.new_constant("bias", np.ravel(bias))
        append_operator(graph, added, "elementwise_add", {"X": [name], "Y": [row]})
    elif op.input("Bias"):
        return None
    added[-1].outputs = op.outputs
    return added


@rule(RULES, "slice")
def multiply_after_cropping(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    whole = only_input(op, "Input")
    name, moves = _row_moves(graph, whole) if whole else ("", [])
    fc = graph.sole_producer(name, "fc") if moves else None
    if whole is None or fc is None or not _is_over_rows(graph, fc):
        return None
    depth, columns = graph.type(fc.input("Input")[0]).shape[-1], graph.type(name).shape[-1]
    if not isinstance(depth, int) or not {-1, graph.type(whole).rank - 1}.isdisjoint(op.attrs["axes"]):
        return None
    if not _pays(graph, result_of(op), whole, depth, columns, max(2 * (depth - columns), 0)):
        return None
    added: list[OpDesc] = []
    moved = _moved(graph, added, fc.input("Input")[0], moves, depth)
    product = redirected(fc, result_of(op))
    product.inputs["Input"] = [append_operator(graph, added, "slice", {"Input": [moved]}, **op.attrs)]
    return [*added, product]
