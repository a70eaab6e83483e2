"""PaddleSlim's operators on activations, as one operator that rounds: `round_to_levels`."""

import math

import numpy as np

from ..framework import OpDesc
from ..framework.limits import top_level
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import as_scaled, redirected, unary
from .rules import Rule, rule
from .simplify import share_result

LOWERING: list[Rule] = []

# The kernels round ties to even. A factor this much larger moves a tie just past the middle, away from zero.
_TIES_AWAY = 1 + 2**-22


def top_level_of(op: OpDesc) -> int:
    """0 if there is no level but zero."""
    bits = op.attrs.get("bit_length", 8)
    return (op.attrs.get("qmax") or top_level(bits)) if 1 < bits <= 16 else 0


def _stored_range(graph: Graph, op: OpDesc, slot: str) -> float | None:
    """The one positive scale of an operator on a float32 activation, whose other outputs go unread."""
    scale = graph.constant_input(op, slot)
    others = set(op.output_names) - set(op.input_names) - {result_of(op)}
    if scale is None or scale.size != 1 or any(graph.readers(name) for name in others):
        return None
    return scale.item() if scale.item() > 1e-20 and graph.is_float32(op.input("X")[0]) else None


@rule(LOWERING, "quantize_linear", "dequantize_linear", "moving_average_abs_max_scale")
def drop_observer(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    observes = op.type == "moving_average_abs_max_scale" or op.attrs.get("only_observer")
    if not observes or not (op.output("Out") or op.output("Y")):
        return None
    unread = not any(graph.readers(name) for name in set(op.output_names) - set(op.input_names) - {result_of(op)})
    return graph.forward(result_of(op), op.input("X")[0]) if unread else None


@rule(
    LOWERING,
    "quantize_linear",
    "fake_quantize_range_abs_max",
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_dequantize_moving_average_abs_max",
)
def quantize(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    linear, top = op.type == "quantize_linear", top_level_of(op)
    scale, round_type = (
        _stored_range(graph, op, "Scale" if linear else "InScale"),
        op.attrs.get("round_type", int(not linear)),
    )
    if scale is None or round_type not in (0, 1) or not top or top & (top + 1):
        return None
    factor, low = (top / scale * _TIES_AWAY, -top) if round_type else (top / scale, -top - 1)
    step = scale / top if "dequantize" in op.type else 1.0
    return [unary("round_to_levels", op.input("X")[0], result_of(op), levels=[factor, low, top, step])]


@rule(LOWERING, "dequantize_linear", "fake_dequantize_max_abs")
def dequantize(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if (scale := _stored_range(graph, op, "Scale")) is None:
        return None
    top = top_level_of(op) if op.type == "dequantize_linear" else op.attrs.get("max_range")
    return [unary("scale", op.input("X")[0], result_of(op), scale=scale / top)] if top else None


@rule(LOWERING, "fake_channel_wise_dequantize_max_abs")
def dequantize_product(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    bits = op.attrs.get("quant_bits", [])[:2]
    if len(op.input("Scales")) != 2 or len(bits) != 2 or not all(1 < each <= 16 for each in bits):
        return None
    channel_scales, input_scale = (graph.constant(name) for name in op.input("Scales"))
    if channel_scales is None or input_scale is None or input_scale.size != 1:
        return None
    tops = math.prod(map(top_level, bits))
    factors = graph.new_constant("scale", (channel_scales.ravel() * (input_scale.item() / tops)).astype(np.float32))
    inputs = {"X": op.input("X"), "Y": [factors]}
    return [
        OpDesc(
            "elementwise_mul", inputs, {"Out": op.output("Out")}, {"axis": max(op.attrs.get("x_num_col_dims", 1), 1)}
        )
    ]


@rule(LOWERING, "scale")
def scale_the_step(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    scaled = as_scaled(op)
    rounding = graph.producer(op.input("X")[0], "round_to_levels")
    if scaled is None or scaled.shift or rounding is None:
        return None
    fused = redirected(rounding, result_of(op))
    fused.attrs["levels"] = [*rounding.attrs["levels"][:3], rounding.attrs["levels"][3] * scaled.factor]
    return [fused]


# Exporters quantise a value again for each of its readers, and only one rounding can join its producer.
rule(LOWERING, "round_to_levels")(share_result)
