"""Quantised weights stay as the file has them: int8 levels, with their steps as the product's WeightScale."""

from typing import NamedTuple

import numpy as np

from ..framework import OpDesc
from ..framework.limits import top_level
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import CONVS, MATMULS, matmul_transposes
from .quantized import drop_observer, top_level_of
from .rules import Rule, rule
from .simplify import drop_copy, fold_constants

RULES: list[Rule] = []

_BY_OWN_RANGE = ("fake_quantize_abs_max", "fake_channel_wise_quantize_abs_max")
_BY_RANGE = ("fake_dequantize_max_abs", "dequantize_abs_max")
_BY_CHANNEL = "fake_channel_wise_dequantize_max_abs"

rule(RULES, "quantize_linear", "dequantize_linear", "moving_average_abs_max_scale")(drop_observer)
rule(RULES, "assign")(drop_copy)
# A weight that is still a float in the file is rounded now.
rule(RULES, "quantize_linear", *_BY_OWN_RANGE)(fold_constants)


@rule(RULES, "fake_quantize_dequantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max")
def split_round_trip(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    source = op.input("X")[0]
    if graph.constant(source) is None or any(map(graph.is_needed, op.output("OutScale"))) or not top_level_of(op):
        return None
    levels, peaks = graph.new_variable(source), graph.new_variable(source)
    rounding = OpDesc(
        op.type.replace("_dequantize", ""), {"X": [source]}, {"Out": [levels], "OutScale": [peaks]}, op.attrs
    )
    attrs = {
        "bit_length": op.attrs.get("bit_length", 8),
        "quant_axis": op.attrs.get("quant_axis", 0) if "channel_wise" in op.type else -1,
    }
    return [rounding, OpDesc("dequantize_linear", {"X": [levels], "Scale": [peaks]}, {"Y": op.output("Out")}, attrs)]


class _Quantized(NamedTuple):
    """The constant named `levels`, times `steps`: one value, or one for each index of `axis`."""

    levels: str
    steps: np.ndarray
    axis: int | None = None


def _dequantized(graph: Graph, name: str) -> _Quantized | None:
    # A loop's weights may be scaled outside it.
    op = graph.definer(name)
    if op is None or op.type not in ("dequantize_linear", _BY_CHANNEL, *_BY_RANGE) or not graph.is_free(op):
        return None
    scales = op.input("Scales" if op.type == _BY_CHANNEL else "Scale")
    peaks = graph.constant(scales[0]) if len(scales) == 1 else None
    if peaks is None or peaks.dtype != np.float32 or not peaks.size or not op.input("X"):
        return None
    axis = op.attrs.get("quant_axis", 0)
    if op.type in _BY_RANGE:
        top, axis = op.attrs.get("max_range"), -1
    elif op.type == _BY_CHANNEL:
        bits = (op.attrs.get("quant_bits") or [8])[0]
        top = top_level(bits) if 1 < bits <= 16 and axis >= 0 else 0
    else:
        top = top_level_of(op)
    if not top:
        return None
    steps = peaks.ravel() / np.float32(top)
    return _Quantized(op.input("X")[0], steps[:1]) if axis < 0 else _Quantized(op.input("X")[0], steps, axis)


def _frozen(graph: Graph, op: OpDesc, name: str) -> _Quantized | None:
    """In the older form a product runs on the levels themselves, and what reads its result scales it."""
    readers = graph.readers(result_of(op))
    is_scaled_later = any(reader.type in (_BY_CHANNEL, *_BY_RANGE) for reader in readers)
    weights = graph.constant(name)
    if not is_scaled_later or weights is None or weights.dtype != np.float32:
        return None
    return _Quantized(name, np.ones(1, np.float32))


def _as_int8(graph: Graph, name: str) -> str | None:
    """The constant as bytes, which PaddleSlim often saves as floats. None if they would not hold it."""
    values = graph.constant(name)
    if values is None or not values.size:
        return None
    if values.dtype == np.int8:
        return name
    if ("int8", name) not in graph.cache:
        levels = values.astype(np.int8)
        if not np.array_equal(levels, values):
            return None
        graph.cache["int8", name] = graph.new_constant(name, levels)
    return graph.cache["int8", name]


def _levels_and_steps(graph: Graph, op: OpDesc, slot: str, rank: int, axis: int) -> tuple[str, np.ndarray] | None:
    """For weights of this rank, whose output channels run along `axis`."""
    name = op.input(slot)[0]
    found = _dequantized(graph, name) or _frozen(graph, op, name)
    if found is None or found.axis not in (None, axis) or op.input("WeightScale"):
        return None
    levels, shape = _as_int8(graph, found.levels), graph.shape(found.levels) or ()
    if levels is None or len(shape) != rank or found.steps.size != (1 if found.axis is None else shape[axis]):
        return None
    return levels, np.broadcast_to(found.steps, shape[axis])


def _with_weights(graph: Graph, op: OpDesc, slot: str, levels: str, steps: np.ndarray) -> list[OpDesc]:
    product = op.copy()
    product.inputs[slot] = [levels]
    product.inputs["WeightScale"] = [graph.new_constant("scale", np.array(steps, np.float32))]
    return [product]


@rule(RULES, *CONVS)
def keep_filter(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    found = _levels_and_steps(graph, op, "Filter", 4, 0) if graph.is_float32(op.input("Input")[0]) else None
    return None if found is None else _with_weights(graph, op, "Filter", *found)


@rule(RULES, "fc")
def keep_fc_matrix(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if op.attrs.get("padding_weights") or op.attrs.get("transpose_W") or not graph.is_float32(op.input("Input")[0]):
        return None
    found = _levels_and_steps(graph, op, "W", 2, 1)
    return None if found is None else _with_weights(graph, op, "W", *found)


@rule(RULES, *MATMULS, "mul")
def keep_matrix(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    source = op.input("X")[0]
    transpose_x, transpose_y = matmul_transposes(op)
    if transpose_x or graph.rank(source) in (0, 1) or not graph.is_float32(source):
        return None
    found = _levels_and_steps(graph, op, "Y", 2, int(not transpose_y))
    if found is None or op.attrs.get("y_num_col_dims", 1) != 1:
        return None
    levels, steps = found
    rows = op.attrs.get("x_num_col_dims", 1) if op.type == "mul" else -1
    attrs = {"in_num_col_dims": rows, "transpose_W": transpose_y}
    product = OpDesc("fc", {"Input": [source]}, {"Out": op.output("Out")}, attrs)
    return _with_weights(graph, product, "W", levels, steps * op.attrs.get("alpha", 1.0))
