"""PaddleSlim's operators as epilogues, and the marks that let a product of quantised values run on int8."""

import math

import numpy as np

from ..framework import OpDesc
from ..framework.limits import top_level
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import CONVS, TRANSPOSES, as_scaled, redirected, unary
from .rules import Rule, rule
from .simplify import share_result

LOWERING: list[Rule] = []
MARKING: list[Rule] = []

# The kernels round ties to even. A factor this much larger moves a tie just past the middle, away from zero.
_TIES_AWAY = 1 + 2**-22


def _top_level(op: OpDesc) -> int:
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
    linear, top = op.type == "quantize_linear", _top_level(op)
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
    top = _top_level(op) if op.type == "dequantize_linear" else op.attrs.get("max_range")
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


def _as_levels(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """(int8 levels, a step for each row), if these weights were quantised per row, as a whole, or are whole numbers."""
    peaks = np.abs(channels).max(1, keepdims=True)
    for steps in (np.ones_like(peaks), np.full_like(peaks, peaks.max() / 127), np.where(peaks > 0, peaks / 127, 1)):
        exact = channels / steps
        levels = np.rint(exact)
        if np.abs(exact - levels).max() < 1e-3 and -128 <= levels.min() <= levels.max() <= 127 and levels.any():
            return levels.astype(np.int8), steps.ravel()
    return None


@rule(MARKING, *CONVS, "fc")
def mark_int8_product(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    source, slot = graph.producer(op.input("Input")[0]), "W" if op.type == "fc" else "Filter"
    if source is not None and source.type in TRANSPOSES:
        source = graph.producer(source.input("X")[0])
    weights, levels = graph.constant_input(op, slot), source.attrs.get("levels") if source else None
    if weights is None or not levels or levels[1] < -128 or levels[2] > 127 or not levels[3] > 0:
        return None
    if "input_step" in op.attrs or op.attrs.get("groups", 1) != 1 or op.attrs.get("padding_weights"):
        return None
    by_column = op.type == "fc" and not op.attrs.get("transpose_W")
    found = _as_levels((weights.T if by_column else weights.reshape(len(weights), -1)).astype(np.float32, copy=False))
    if found is None:
        return None
    marked, scale = op.copy(), graph.constant_input(op, "WeightScale")
    marked.attrs["input_step"] = levels[3]
    marked.inputs[slot] = [
        graph.new_constant(op.input(slot)[0], found[0].T if by_column else found[0].reshape(weights.shape))
    ]
    marked.inputs["WeightScale"] = [graph.new_constant("scale", found[1] if scale is None else found[1] * scale)]
    return [marked]
