"""Paddle broadcasts the operands of a `where` by adding zeros of all their shapes to each. Ours needs no such help."""

import numpy as np

from ..framework import OpDesc
from ..graph.graph import Graph
from .patterns import as_scaled, operand_orders, uniform_value
from .rules import Rule, rule

RULES: list[Rule] = []

# Three operands' zeros take two sums, and the condition's a cast.
_DEEPEST = 4


@rule(RULES, "where")
def drop_broadcasting_zeros(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    cast = graph.producer(op.input("Condition")[0], "cast")
    add = None if cast is None else graph.producer(cast.input("X")[0], "elementwise_add")
    if add is None or add.attrs.get("axis", -1) != -1 or not graph.is_float32(op.input("X")[0]):
        return None
    for as_float, zeros in operand_orders(add):
        models = _models_of_zeros(graph, zeros, _DEEPEST)
        if models is None or not graph.is_float32(zeros):
            continue
        condition, x, y = _as_bool(graph, as_float), *(_less(graph, op.input(slot)[0], zeros) for slot in "XY")
        if condition is None or x is None or y is None:
            continue
        operands = (condition, x, y)
        shapes = [graph.type(name).shape for name in operands]
        if all(model in operands or _is_among(graph.type(model).shape, shapes) for model in models):
            return [OpDesc("where", {"Condition": [condition], "X": [x], "Y": [y]}, op.outputs, {})]
    return None


def _is_among(shape: tuple[object, ...] | None, shapes: list[tuple[object, ...] | None]) -> bool:
    return shape is not None and shape in shapes


def _models_of_zeros(graph: Graph, name: str, depth: int) -> list[str] | None:
    """If the value is all zeros, the values whose shapes broadcast to its own."""
    constant, op = graph.constant(name), graph.producer(name, "fill_any_like", "cast", "elementwise_add")
    if constant is not None:
        return None if constant.any() else [name]
    if op is None or not depth or op.attrs.get("axis", -1) != -1:
        return None
    if op.type == "fill_any_like":
        return op.input("X") if uniform_value(graph, name) == 0 else None
    models = []
    for source in op.input_names:
        found = _models_of_zeros(graph, source, depth - 1)
        if found is None:
            return None
        models += found
    return models


def _as_bool(graph: Graph, name: str) -> str | None:
    constant, cast = graph.constant(name), graph.producer(name, "cast")
    if constant is not None:
        return graph.new_constant(name, constant != 0)
    return cast.input("X")[0] if cast is not None and graph.type(cast.input("X")[0]).dtype == np.bool_ else None


def _less(graph: Graph, name: str, zeros: str) -> str | None:
    """What the zeros were added to. Earlier rules have made the sum with a number a scale, or dropped it."""
    op = graph.producer(name, "elementwise_add", "scale")
    scaled = as_scaled(op)
    if name == zeros or (scaled is not None and scaled.source == zeros and np.isfinite(scaled.factor)):
        return graph.new_constant(name, np.array(scaled.shift if scaled else 0, np.float32))
    if op is None or op.type == "scale" or op.attrs.get("axis", -1) != -1:
        return None
    return next((source for source, other in operand_orders(op) if other == zeros), None)
