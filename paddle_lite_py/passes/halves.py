"""Arithmetic between the two halves of each row: rotary positions, and the gates of SwiGLU and GeGLU."""

from .._native.activation import ACTIVATION_TYPES
from ..framework import OpDesc
from ..graph.graph import Graph
from .parts import halves_of
from .patterns import TRANSPOSES, as_scaled, only_input, operand_orders, permutation
from .rules import Rule, rule

RULES: list[Rule] = []


def _turned_from(graph: Graph, name: str, beside: OpDesc) -> str | None:
    """The value of which this is concat(-second half, first half)."""
    concat = graph.sole_producer(name, "concat")
    if concat is None or len(concat.input_names) != 2 or len(concat.input("X")) != 2:
        return None
    negated, first = concat.input("X")
    second = as_scaled(graph.producer(negated, "scale"))
    source = halves_of(graph, first, second.source, beside) if second and second[1:] == (-1, 0) else None
    return source if source and concat.attrs.get("axis", 0) in (-1, graph.type(source).rank - 1) else None


def _factors(graph: Graph, name: str) -> tuple[tuple[str, str], ...]:
    product = graph.sole_producer(name, "elementwise_mul")
    return () if product is None or product.attrs.get("axis", -1) != -1 else operand_orders(product)


@rule(RULES, "elementwise_add")
def rotary(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """x * cos + turned(x) * sin"""
    for straight, crossed in operand_orders(op) if op.attrs.get("axis", -1) == -1 else ():
        for turned, sin in _factors(graph, crossed):
            x = _turned_from(graph, turned, op)
            cos = next((other for source, other in _factors(graph, straight) if source == x), None)
            if x is None or cos is None or not all(map(graph.is_float32, (x, cos, sin))):
                continue
            shape = graph.type(x).shape
            if len(shape) < 2 or any((graph.shape(name) or (1,))[-1] == 1 for name in (cos, sin)):
                continue
            transpose, attrs = graph.producer(x, *TRANSPOSES), {}
            axes = permutation(transpose)
            if transpose is not None and axes and axes[-1] == len(axes) - 1:
                x, attrs = transpose.input("X")[0], {"axes": axes}
            return [OpDesc("rotary", {"X": [x], "Cos": [cos], "Sin": [sin]}, op.outputs, attrs)]
    return None


@rule(RULES, "elementwise_mul")
def gate(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """activation(one half) * the other"""
    for activated, values in operand_orders(op):
        activation = graph.sole_producer(activated, *ACTIVATION_TYPES)
        gates = None if activation is None else only_input(activation)
        if activation is None or gates is None or not graph.is_float32(gates):
            continue
        for gates_first, halves in ((True, (gates, values)), (False, (values, gates))):
            if whole := halves_of(graph, *halves, op):
                attrs = {"activation": activation.type, "activation_attrs": activation.attrs}
                return [OpDesc("gate", {"X": [whole]}, op.outputs, {**attrs, "gates_first": gates_first})]
    return None
