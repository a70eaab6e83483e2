"""Constant folding, and rules that leave fewer or plainer operators."""

import numpy as np

from .. import ops
from .._native.reshape import dropout_factor
from ..framework import LoDTensor, OpDesc, Scope
from .graph import Graph, Rule, result_of, rule
from .patterns import MATMULS, TRANSPOSES, as_scaled, matmul_transposes, only_input, operand_orders, unary

RULES: list[Rule] = []
MOVEMENT: list[Rule] = []

# A constant may grow to this many values; a larger one is cheaper to make when the model runs than to keep.
_MAX_GROWN_CONSTANT = 1 << 22


@rule(RULES)
def fold_constants(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    tensors = {}
    for name in op.input_names:
        if (tensor := graph.constant_tensor(name)) is None:
            return None
        tensors[name] = tensor
    if op.type == "assign" and graph.is_pinned(result_of(op)):
        return None
    scope = Scope()
    for name, tensor in tensors.items():
        scope.var(name)._value = LoDTensor(tensor._array, tensor._lod)
    ops.create(op, scope).run()
    results = {
        name: scope.var(name).get_tensor() for name in op.output_names if name not in tensors and graph.is_needed(name)
    }
    limit = max(_MAX_GROWN_CONSTANT, sum(np.size(tensor) for tensor in tensors.values()))
    if any(tensor._array is None or tensor._array.size > limit for tensor in results.values()):
        return None
    for tensor in results.values():
        tensor._array = np.require(tensor._array, requirements="C")
    return [new for name, tensor in results.items() for new in graph.forward(name, graph.new_constant(name, tensor))]


@rule(RULES, "assign", "share_data")
def drop_copy(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    return None if graph.is_pinned(result_of(op)) else graph.forward(result_of(op), op.input("X")[0])


@rule(RULES, "cast")
def drop_float_cast(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    same = op.attrs.get("in_dtype") == op.attrs["out_dtype"] == 5 and graph.is_float32(op.input("X")[0])
    return graph.forward(result_of(op), op.input("X")[0]) if same else None


@rule(RULES, "dropout")
def dropout_to_scale(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if op.input("@dropout_prob") or any(map(graph.is_needed, op.output("Mask"))):
        return None
    return [unary("scale", op.input("X")[0], result_of(op), scale=dropout_factor(op.attrs))]


@rule(RULES, "layer_norm")
def drop_unused_statistics(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    outputs = {slot: names for slot, names in op.outputs.items() if any(map(graph.is_needed, names))}
    return [OpDesc(op.type, op.inputs, outputs, op.attrs)] if "Y" in outputs and outputs != op.outputs else None


@rule(RULES, "elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div")
def scalar_arithmetic_to_scale(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    for swapped, (source, other) in enumerate(operand_orders(op)):
        constant = graph.constant(other)
        if constant is None or constant.size != 1 or constant.dtype != np.float32 or not graph.is_float32(source):
            continue
        if constant.ndim > (graph.rank(source) or 0) or (swapped and op.type == "elementwise_div"):
            continue
        value = constant.item()
        if op.type == "elementwise_div":
            factor, shift = 1 / value, 0.0
        elif op.type == "elementwise_sub":
            factor, shift = (-1.0, value) if swapped else (1.0, -value)
        else:
            factor, shift = (value, 0.0) if op.type == "elementwise_mul" else (1.0, value)
        return [unary("scale", source, result_of(op), scale=factor, bias=shift)]
    return None


@rule(RULES, "scale")
def merge_scales(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    outer = as_scaled(op)
    if outer is None:
        return None
    if (outer.factor, outer.shift) == (1, 0):
        return graph.forward(result_of(op), outer.source)
    inner = as_scaled(graph.producer(outer.source, "scale"))
    if inner is None or not graph.is_float32(inner.source):
        return None
    factor, shift = outer.factor * inner.factor, outer.factor * inner.shift + outer.shift
    # Merged, (x - 1) * 1e9 would lose what little the subtraction leaves.
    if not abs(outer.factor * inner.shift) < 1e3 or not 1e-20 < abs(factor) < 1e20:
        return None
    return [unary("scale", inner.source, result_of(op), scale=factor, bias=shift)]


@rule(RULES, *MATMULS, "mul")
def constant_product_to_fc(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    weights, source = graph.constant_input(op, "Y"), op.input("X")[0]
    transpose_x, transpose_y = matmul_transposes(op)
    if (
        weights is None
        or weights.ndim != 2
        or weights.dtype != np.float32
        or transpose_x
        or graph.rank(source) in (0, 1)
    ):
        return None
    if op.attrs.get("y_num_col_dims", 1) != 1:
        return None
    inputs = {"Input": [source], "W": op.input("Y")}
    if (alpha := op.attrs.get("alpha", 1.0)) != 1:
        inputs["WeightScale"] = [
            graph.new_constant("alpha", np.full(weights.shape[not transpose_y], alpha, np.float32))
        ]
    rows = op.attrs.get("x_num_col_dims", 1) if op.type == "mul" else -1
    return [OpDesc("fc", inputs, {"Out": op.output("Out")}, {"in_num_col_dims": rows, "transpose_W": transpose_y})]


@rule(RULES, *TRANSPOSES)
@rule(MOVEMENT, *TRANSPOSES)
def merge_transposes(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    axes, source = op.attrs["axis"], op.input("X")[0]
    if any(map(graph.is_needed, op.output("XShape"))) or sorted(axes) != list(range(len(axes))):
        return None
    if axes == sorted(axes) and graph.rank(source) == len(axes):
        return graph.forward(result_of(op), source)
    inner = graph.producer(source, *TRANSPOSES)
    if inner is None or sorted(inner.attrs["axis"]) != sorted(axes):
        return None
    merged = [inner.attrs["axis"][axis] for axis in axes]
    if merged == sorted(merged):
        return graph.forward(result_of(op), inner.input("X")[0])
    return [unary("transpose2", inner.input("X")[0], result_of(op), axis=merged)]


@rule(MOVEMENT, *TRANSPOSES)
def pixels_to_tokens(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """[N, H, W, C] -> [N, C, H, W] -> [N, C, H * W] -> [N, H * W, C] moves nothing."""
    flatten = graph.producer(op.input("X")[0], "flatten_contiguous_range")
    if op.attrs["axis"] != [0, 2, 1] or flatten is None or only_input(flatten) is None:
        return None
    inner = graph.producer(flatten.input("X")[0], "transpose2")
    if (
        inner is None
        or inner.attrs["axis"] != [0, 3, 1, 2]
        or (flatten.attrs["start_axis"] % 4, flatten.attrs["stop_axis"] % 4) != (2, 3)
    ):
        return None
    return [unary("flatten_contiguous_range", inner.input("X")[0], result_of(op), start_axis=1, stop_axis=2)]
