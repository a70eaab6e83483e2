"""Functions that exporters spell out in arithmetic, put back together."""

import math

import numpy as np

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import Scaled, only_input, operand_orders, redirected, through_scale, unary
from .rules import Rule, rule

RULES: list[Rule] = []


def _close(value: float, expected: float) -> bool:
    return math.isclose(value, expected, rel_tol=2e-5)


@rule(RULES, "elementwise_mul")
def self_gated_activation(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """x * f(x), with scales anywhere: hard-swish, swish, GELU and mish."""
    for value_name, gate_name in operand_orders(op):
        gate = through_scale(graph, gate_name)
        function = graph.producer(gate.source)
        if function is None or (argument := only_input(function)) is None:
            continue
        for value in (Scaled(value_name), through_scale(graph, value_name)):
            if value.shift or not graph.is_float32(value.source):
                continue
            found = _gated_form(graph, value.source, function, argument, gate)
            if found is not None:
                op_type, attrs, factor = found
                plain = graph.new_variable(result_of(op))
                scale = unary("scale", plain, result_of(op), scale=factor * value.factor * gate.factor)
                return [unary(op_type, value.source, plain, **attrs), scale]
    return None


def _gated_form(graph: Graph, x: str, function: OpDesc, argument: str, gate: Scaled) -> tuple[str, dict, float] | None:
    """(type, attrs, k) such that x * (function + gate.shift / gate.factor) is k times that activation of x."""
    inner = Scaled(x) if argument == x else through_scale(graph, argument)
    attrs = function.attrs
    if gate.shift == gate.factor and not inner.shift:
        if function.type == "erf" and inner.source == x and _close(inner.factor, math.sqrt(0.5)):
            return "gelu", {}, 2.0
        if (
            function.type == "tanh"
            and _close(inner.factor, math.sqrt(2 / math.pi))
            and _is_gelu_cubic(graph, inner.source, x)
        ):
            return "gelu", {"approximate": True}, 2.0
    if gate.shift:
        return None
    if function.type == "tanh":
        softplus = graph.producer(argument, "softplus")
        usual = (
            softplus is not None and softplus.attrs.get("beta", 1) == 1 and softplus.attrs.get("threshold", 20) >= 10
        )
        return ("mish", {}, 1.0) if softplus is not None and usual and only_input(softplus) == x else None
    if inner.source != x:
        return None
    if function.type == "sigmoid" and not inner.shift:
        return "swish", {"beta": inner.factor}, 1.0
    slope, offset = inner.factor, inner.shift
    if function.type == "hard_sigmoid":
        slope, offset, top = (
            slope * attrs.get("slope", 0.2),
            offset * attrs.get("slope", 0.2) + attrs.get("offset", 0.5),
            1.0,
        )
    elif function.type == "relu6":
        top = attrs.get("threshold", 6.0)
    elif function.type == "clip" and attrs.get("min") == 0 and "max" in attrs:
        top = attrs["max"]
    else:
        return None
    return (
        ("hard_swish", {"scale": 1 / slope, "offset": offset / slope, "threshold": top / slope}, 1.0)
        if slope > 0
        else None
    )


def _power_of(graph: Graph, name: str, exponent: int) -> str | None:
    """The variable of which `name` is this power."""
    op = graph.producer(name)
    if op is None:
        return None
    if (op.type == "pow" and op.attrs.get("factor") == exponent) or (op.type == "square" and exponent == 2):
        return only_input(op)
    if op.type == "elementwise_pow":
        constant = graph.constant_input(op, "Y")
        return op.input("X")[0] if constant is not None and constant.size == 1 and constant.item() == exponent else None
    for a, b in operand_orders(op) if op.type == "elementwise_mul" else ():
        if (a if exponent == 2 else _power_of(graph, a, exponent - 1)) == b:
            return b
    return None


def _is_gelu_cubic(graph: Graph, name: str, x: str) -> bool:
    add = graph.producer(name, "elementwise_add")
    for linear, cubic in operand_orders(add) if add else ():
        term = through_scale(graph, cubic)
        if linear == x and not term.shift and _close(term.factor, 0.044715) and _power_of(graph, term.source, 3) == x:
            return True
    return False


def _last_axis_mean_of(graph: Graph, name: str, rank: int) -> str | None:
    op = graph.producer(name, "reduce_mean")
    if (
        op is None
        or not op.attrs.get("keep_dim")
        or op.attrs.get("reduce_all")
        or op.attrs.get("dim") not in ([-1], [rank - 1])
    ):
        return None
    return only_input(op)


def _centred(graph: Graph, name: str | None, rank: int) -> str | None:
    """x, if `name` is x less its mean."""
    op = graph.producer(name or "", "elementwise_sub")
    return op.input("X")[0] if op and _last_axis_mean_of(graph, op.input("Y")[0], rank) == op.input("X")[0] else None


@rule(RULES, "elementwise_div", "elementwise_mul")
def layer_norm(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    divides = op.type == "elementwise_div"
    for deviation, spread in operand_orders(op)[: 1 if divides else 2]:
        root, rank = graph.producer(spread, "sqrt" if divides else "rsqrt"), graph.rank(deviation)
        if root is None or not rank or (x := _centred(graph, deviation, rank)) is None or not graph.is_float32(x):
            continue
        variance = through_scale(graph, root.input("X")[0])
        squares = _last_axis_mean_of(graph, variance.source, rank)
        if variance.factor == 1 and squares and _centred(graph, _power_of(graph, squares, 2), rank) == x:
            attrs = {"begin_norm_axis": rank - 1, "epsilon": variance.shift}
            return [OpDesc("layer_norm", {"X": [x]}, {"Y": op.output("Out")}, attrs)]
    return None


@rule(RULES, "elementwise_mul", "elementwise_add")
def layer_norm_weights(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    slot = "Scale" if op.type == "elementwise_mul" else "Bias"
    for source, other in operand_orders(op):
        norm, weights, shape = graph.sole_producer(source, "layer_norm"), graph.constant(other), graph.shape(source)
        if norm is None or weights is None or not shape or norm.input(slot) or norm.input("Bias"):
            continue
        on_last_axis = norm.attrs.get("begin_norm_axis") == len(shape) - 1 and op.attrs.get("axis", -1) in (
            -1,
            len(shape) - 1,
        )
        if on_last_axis and weights.shape == shape[-1:] and weights.dtype == np.float32:
            fused = redirected(norm, result_of(op))
            fused.inputs[slot] = [other]
            return [fused]
    return None
