"""Functions that exporters spell out in arithmetic, put back together."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import result_of
from .matching import Either, Found, Op, Pattern, Scale, Value
from .patterns import Scaled, operand_orders, redirected, through_scale, unary
from .rules import Rule, rule

RULES: list[Rule] = []

# Exporters round constants to about five digits.
_TOLERANCE = 2e-5
# From here on, softplus(x) is so near x that mish does not notice the change.
_LEAST_SOFTPLUS_THRESHOLD = 10

X = Value("x")


def _times(factor: float, operand: Pattern) -> Pattern:
    return Scale(operand, when=lambda by: not by.shift and math.isclose(by.factor, factor, rel_tol=_TOLERANCE))


def _power(base: Pattern, exponent: int) -> Pattern:
    def has_exponent(graph: Graph, op: OpDesc) -> bool:
        given = graph.constant_input(op, "Y")
        if given is None or given.size != 1 or given.item() != exponent:
            return False
        # One of higher rank would add axes.
        rank = graph.rank(op.input("X")[0])
        return given.ndim <= (1 if rank is None else rank)

    return Either(
        Op("pow", base, when=lambda _, op: op.attrs.get("factor") == exponent),
        Op("elementwise_pow", base, Value(f"exponent {exponent}"), when=has_exponent),
    )


def _square(base: Pattern) -> Pattern:
    return Either(Op("square", base), _power(base, 2), Op("elementwise_mul", base, base))


def _cube(base: Pattern) -> Pattern:
    return Either(_power(base, 3), Op("elementwise_mul", _square(base), base))


class _Activation(NamedTuple):
    """`factor` times an operator of this type."""

    type: str
    attrs: dict[str, Any]
    factor: float = 1.0


class _Gate(NamedTuple):
    """x * (function + offset) is what `build` says, unless that declines."""

    function: Op
    build: Callable[[Found], _Activation | None]
    offset: float = 0.0


def _swish(found: Found) -> _Activation | None:
    return None if found["inner"].shift else _Activation("swish", {"beta": found["inner"].factor})


def _hard_swish(slope: float, offset: float, top: float) -> _Activation | None:
    """x * clip(slope * x + offset, 0, top)"""
    if slope > 0:
        return _Activation("hard_swish", {"scale": 1 / slope, "offset": offset / slope, "threshold": top / slope})
    return None


def _from_hard_sigmoid(found: Found) -> _Activation | None:
    inner, attrs = found["inner"], found["function"].attrs
    slope = attrs.get("slope", 0.2)
    return _hard_swish(slope * inner.factor, slope * inner.shift + attrs.get("offset", 0.5), 1.0)


def _from_relu6(found: Found) -> _Activation | None:
    return _hard_swish(found["inner"].factor, found["inner"].shift, found["function"].attrs.get("threshold", 6.0))


def _from_clip(found: Found) -> _Activation | None:
    attrs = found["function"].attrs
    if attrs.get("min") != 0 or "max" not in attrs:
        return None
    return _hard_swish(found["inner"].factor, found["inner"].shift, attrs["max"])


def _is_usual_softplus(graph: Graph, op: OpDesc) -> bool:
    return op.attrs.get("beta", 1) == 1 and op.attrs.get("threshold", 20) >= _LEAST_SOFTPLUS_THRESHOLD


_INNER = Scale(X, "inner")
_GELU_CUBIC = _times(math.sqrt(2 / math.pi), Op("elementwise_add", X, _times(0.044715, _cube(X))))
_GATES = (
    _Gate(Op("erf", _times(math.sqrt(0.5), X)), lambda _: _Activation("gelu", {}, 2.0), offset=1),
    _Gate(Op("tanh", _GELU_CUBIC), lambda _: _Activation("gelu", {"approximate": True}, 2.0), offset=1),
    _Gate(Op("tanh", Op("softplus", X, when=_is_usual_softplus)), lambda _: _Activation("mish", {})),
    _Gate(Op("sigmoid", _INNER), _swish),
    _Gate(Op("hard_sigmoid", _INNER, label="function"), _from_hard_sigmoid),
    _Gate(Op("relu6", _INNER, label="function"), _from_relu6),
    _Gate(Op("clip", _INNER, label="function"), _from_clip),
)
_GATED_VALUE = Scale(X, "value", when=lambda by: not by.shift)


@rule(RULES, "elementwise_mul")
def self_gated_activation(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """x * f(x), with scales anywhere."""
    for value, other in operand_orders(op):
        outer = through_scale(graph, other)
        function = graph.producer(outer.source)
        if function is None:
            continue
        for gate in _GATES:
            fits = function.type == gate.function.type and outer.shift == gate.offset * outer.factor
            if fits and (fused := _fused(graph, gate, function, value, outer, result_of(op))):
                return fused
    return None


def _fused(graph: Graph, gate: _Gate, function: OpDesc, value: str, outer: Scaled, result: str) -> list[OpDesc] | None:
    for so_far in _GATED_VALUE.matches(graph, value, {}):
        for found in gate.function.matches_operator(graph, function, so_far):
            if graph.is_float32(found["x"]) and (activation := gate.build(found)):
                plain, factor = graph.new_variable(result), activation.factor * found["value"].factor * outer.factor
                return [
                    unary(activation.type, found["x"], plain, **activation.attrs),
                    unary("scale", plain, result, scale=factor),
                ]
    return None


def _is_over_last_axis(graph: Graph, op: OpDesc) -> bool:
    attrs, rank = op.attrs, graph.rank(op.input("X")[0])
    if not rank or not attrs.get("keep_dim") or attrs.get("reduce_all"):
        return False
    return attrs.get("dim") in ([-1], [rank - 1])


def _normalized(numerator: Pattern) -> dict[str, Op]:
    """Over the root of its mean square, by the type of the last operator."""
    mean_square = Op("reduce_mean", _square(numerator), when=_is_over_last_axis)
    spread = Scale(mean_square, "spread", when=lambda by: by.factor == 1)
    return {
        "elementwise_div": Op("elementwise_div", numerator, Op("sqrt", spread)),
        "elementwise_mul": Op("elementwise_mul", Op("rsqrt", spread), numerator),
    }


_LAYER_NORMS = _normalized(Op("elementwise_sub", X, Op("reduce_mean", X, when=_is_over_last_axis)))
_RMS_NORMS = _normalized(X)


@rule(RULES, *_LAYER_NORMS)
def layer_norm(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not any(graph.producer(name, "sqrt", "rsqrt") for name in op.input_names):
        return None
    for forms, settings in ((_LAYER_NORMS, {}), (_RMS_NORMS, {"centered": False})):
        for found in forms[op.type].matches_operator(graph, op, {}):
            x = found["x"]
            if graph.is_float32(x) and (rank := graph.rank(x)):
                attrs = {"begin_norm_axis": rank - 1, "epsilon": found["spread"].shift, **settings}
                return [OpDesc("layer_norm", {"X": [x]}, {"Y": op.output("Out")}, attrs)]
    return None


@rule(RULES, "elementwise_mul", "elementwise_add")
def layer_norm_weights(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    slot = "Scale" if op.type == "elementwise_mul" else "Bias"
    for source, other in operand_orders(op):
        norm, weights = graph.sole_producer(source, "layer_norm"), graph.constant(other)
        if norm is None or weights is None or norm.input(slot) or norm.input("Bias"):
            continue
        shape = graph.shape(source) or ()
        last = len(shape) - 1
        on_last_axis = norm.attrs.get("begin_norm_axis") == last and op.attrs.get("axis", -1) in (-1, last)
        if shape and on_last_axis and weights.shape == shape[-1:] and weights.dtype == np.float32:
            fused = redirected(norm, result_of(op))
            fused.inputs[slot] = [other]
            return [fused]
    return None
