"""Constant folding, and rules that leave fewer or plainer operators."""

import numpy as np

from .. import ops
from .._native.operator import has_own_compute
from .._native.reshape import dropout_factor
from ..framework import Error, OpDesc, Scope
from ..framework.access import array_in, array_of, held_by, hold, lod_of, tensor_of
from ..framework.dtypes import code_of
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import MATMULS, TRANSPOSES, as_scaled, matmul_transposes, only_input, operand_orders, permutation, unary
from .rules import Rule, rule

RULES: list[Rule] = []
MOVEMENT: list[Rule] = []
SHARING: list[Rule] = []

# A constant may grow to this many values; a larger one is cheaper to make when the model runs than to keep.
_MAX_GROWN_CONSTANT = 1 << 22
_PLAIN = (bool, int, float, str, list, dict)


@rule(RULES)
def fold_constants(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not graph.reads_only_constants(op):
        return None
    tensors = {name: graph.values.constants[name] for name in op.input_names}
    wanted = [name for name in op.output_names if name not in tensors and graph.is_needed(name)]
    limit = max(_MAX_GROWN_CONSTANT, sum(np.size(tensor) for tensor in tensors.values()))
    if any(isinstance(size := graph.type(name).size, int) and size > limit for name in wanted):
        return None
    scope = Scope()
    for name, tensor in tensors.items():
        hold(scope.var(name), tensor_of(array_of(tensor), lod_of(tensor)))
    try:
        ops.create(op, scope).run()
    except Error:
        # It may be in a branch that is never taken. If not, the run reports this.
        return None
    arrays = {name: array_in(scope.var(name)) for name in wanted}
    if any(array is None or array.size > limit for array in arrays.values()):
        return None
    for name, array in arrays.items():
        graph.forward(name, graph.new_constant(name, np.asarray(array), lod_of(held_by(scope.var(name)))))
    return []


@rule(SHARING)
def share_result(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """An operator that repeats an earlier one. Exporters compute a value again for each of its readers."""
    key = (op.type, *op.input_names, *op.attrs.get("levels", ()))
    earlier = graph.producer(graph.cache.get(key, ""))
    if earlier is None or earlier is op or not _does_the_same(earlier, op):
        graph.cache[key] = result_of(op)
        return None
    for name, twin in zip(op.output_names, earlier.output_names, strict=True):
        graph.forward(name, twin)
    return []


def _does_the_same(a: OpDesc, b: OpDesc) -> bool:
    known = ops._find(a.type)
    if known is None or has_own_compute(known) or (a.type, a.inputs) != (b.type, b.inputs):
        return False
    # Attributes may be arrays, and 0.0 equals -0.0.
    same_attrs = all(isinstance(value, _PLAIN) for value in a.attrs.values()) and repr(a.attrs) == repr(b.attrs)
    return same_attrs and [(s, len(n)) for s, n in a.outputs.items()] == [(s, len(n)) for s, n in b.outputs.items()]


@rule(RULES, "assign", "share_data")
def drop_copy(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    return graph.forward(result_of(op), op.input("X")[0]) if op.input("X") else None


@rule(RULES, "cast")
def drop_idle_cast(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    dtype = graph.type(op.input("X")[0]).dtype
    same = dtype is not None and op.attrs.get("in_dtype") == op.attrs.get("out_dtype") == code_of(dtype)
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
        if op.type == "elementwise_div" and not value:
            continue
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
    axes, source = permutation(op), op.input("X")[0]
    if axes is None or any(map(graph.is_needed, op.output("XShape"))):
        return None
    if axes == sorted(axes) and graph.rank(source) == len(axes):
        return graph.forward(result_of(op), source)
    inner = graph.producer(source, *TRANSPOSES)
    inner_axes = permutation(inner)
    if inner is None or inner_axes is None or len(inner_axes) != len(axes):
        return None
    merged = [inner_axes[axis] for axis in axes]
    if merged == sorted(merged):
        return graph.forward(result_of(op), inner.input("X")[0])
    return [unary("transpose2", inner.input("X")[0], result_of(op), axis=merged)]


@rule(MOVEMENT, *TRANSPOSES)
def pixels_to_tokens(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """[N, H, W, C] -> [N, C, H, W] -> [N, C, H * W] -> [N, H * W, C] moves nothing."""
    flatten = graph.producer(op.input("X")[0], "flatten_contiguous_range")
    if permutation(op) != [0, 2, 1] or flatten is None or only_input(flatten) is None:
        return None
    inner = graph.producer(flatten.input("X")[0], "transpose2")
    if (
        inner is None
        or permutation(inner) != [0, 3, 1, 2]
        or (flatten.attrs.get("start_axis", 1) % 4, flatten.attrs.get("stop_axis", 1) % 4) != (2, 3)
    ):
        return None
    return [unary("flatten_contiguous_range", inner.input("X")[0], result_of(op), start_axis=1, stop_axis=2)]
