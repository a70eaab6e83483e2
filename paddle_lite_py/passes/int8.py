"""Rules that let rounded values stay a byte each, and that mark the products which can run on int8."""

import numpy as np

from ..framework import OpDesc
from ..framework.broadcast import aligned_shapes
from ..graph.graph import Graph
from ..graph.regions import result_of
from .epilogue import has_epilogue
from .patterns import CONVS, NEAREST, TRANSPOSES, is_nchw, only_input, operand_orders, redirected, unary
from .rules import Rule, rule

EARLIER: list[Rule] = []
MARKING: list[Rule] = []

_LOWEST, _HIGHEST = -128, 127
_RESHAPES = ("reshape2", "flatten_contiguous_range", "squeeze2", "unsqueeze2", "shuffle_pixels", *TRANSPOSES)
_IMAGE_STAGES = (*CONVS, "pool2d", "blend", "join_enlarged")


def _picks_values(op: OpDesc) -> bool:
    """Whether each value of its result is one of those in X, so that rounding may as well come before it."""
    if op.type in ("concat", *NEAREST):
        return True
    if op.type != "pool2d" or op.attrs.get("pooling_type", "max") != "max" or only_input(op) is None:
        return False
    if op.attrs.get("adaptive") or op.attrs.get("global_pooling"):
        return True
    # A window that lies wholly in the padding gives the least float.
    overhang = max(op.attrs.get("strides") or [1]) if op.attrs.get("ceil_mode") else 1
    return max(op.attrs.get("paddings") or [0]) + overhang <= min(op.attrs.get("ksize") or [0])


def _step_of(graph: Graph, name: str) -> float | None:
    """The step of which every value is a multiple that fits int8, if there is one."""
    pending, seen, steps = [name], {name}, set()
    while pending:
        op = graph.producer(pending.pop())
        if op is None:
            return None
        if levels := op.attrs.get("levels"):
            _, low, high, step = levels
            if not (_LOWEST <= low <= high <= _HIGHEST and step > 0) or op.attrs.get("residual_last"):
                return None
            steps.add(step)
        elif op.type in (*_RESHAPES, "join_enlarged") or _picks_values(op):
            sources = set(op.input("X") + op.input("Others")) - seen
            pending += sources
            seen |= sources
        else:
            return None
    return steps.pop() if len(steps) == 1 else None


@rule(EARLIER, "round_to_levels")
def round_once(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    earlier = graph.producer(op.input("X")[0], "round_to_levels")
    factor, _, _, step = op.attrs["levels"]
    # Only a rounding that scales back leaves its own result as it is.
    repeats = earlier is not None and earlier.attrs["levels"] == op.attrs["levels"] and abs(factor * step - 1) < 1e-6
    return graph.forward(result_of(op), op.input("X")[0]) if repeats else None


@rule(EARLIER, "round_to_levels")
def round_before_picking(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """The rounding can then join the operators that make the values."""
    picker = graph.sole_producer(op.input("X")[0], "concat", "pool2d", *NEAREST)
    factor, _, _, step = op.attrs["levels"]
    if picker is None or not _picks_values(picker) or min(factor, step) <= 0:
        return None
    if not all(map(graph.is_float32, picker.input("X"))):
        return None
    rounded = {source: graph.new_variable(source) for source in picker.input("X")}
    moved = redirected(picker, result_of(op))
    moved.inputs["X"] = [rounded[source] for source in picker.input("X")]
    return [*(unary(op.type, source, name, **op.attrs) for source, name in rounded.items()), moved]


def _has_int8_weights(graph: Graph, op: OpDesc) -> bool:
    weights = graph.constant_input(op, "W" if op.type == "fc" else "Filter")
    return weights is not None and weights.dtype == np.int8


def _has_int8_kernel(graph: Graph, op: OpDesc) -> bool:
    if op.type == "fc" or op.attrs.get("groups", 1) == 1:
        return not op.input("InputGate")
    outputs, depth = graph.type(op.input("Filter")[0]).shape[:2]
    return depth == 1 and outputs == op.attrs["groups"]


@rule(MARKING, *CONVS, "fc")
def mark_int8_product(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if "input_step" in op.attrs or not _has_int8_weights(graph, op) or not _has_int8_kernel(graph, op):
        return None
    step = _step_of(graph, op.input("Input")[0])
    if step is None:
        return None
    marked = op.copy()
    marked.attrs["input_step"] = step
    return [marked]


@rule(MARKING, "fc")
def measure_input_in_product(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    by_channel = "fake_channel_wise_quantize_dequantize_abs_max"
    rounding = graph.producer(op.input("Input")[0], "fake_quantize_dequantize_abs_max", by_channel)
    if rounding is None or "input_range" in op.attrs or not _has_int8_weights(graph, op):
        return None
    rank = graph.rank(op.input("Input")[0]) or 0
    has_plain_rows = rank > 1 and op.attrs.get("in_num_col_dims", 1) % rank == rank - 1
    if rounding.type == by_channel and not (has_plain_rows and rounding.attrs.get("quant_axis", 0) == rank - 2):
        return None
    round_type = rounding.attrs.get("round_type", 1)
    if rounding.attrs.get("bit_length", 8) != 8 or round_type not in (0, 1):
        return None
    fused = op.copy()
    fused.inputs["Input"] = rounding.input("X")
    fused.attrs.update(input_range="rows" if rounding.type == by_channel else "tensor", ties_away=bool(round_type))
    return [fused]


def _with_channel_constant(graph: Graph, op: OpDesc) -> tuple[str, np.ndarray] | None:
    """(the other operand, the constant), if that has a value for each index of the other's last axis."""
    for source, other in operand_orders(op):
        values, shape = graph.constant(other), graph.shape(source)
        if values is None or not shape or values.ndim > len(shape) or not graph.is_float32(source):
            continue
        aligned = aligned_shapes((2,) * len(shape), values.shape, op.attrs.get("axis", -1))[1]
        if values.dtype == np.float32 and aligned[-1] == values.size == shape[-1]:
            return source, values.ravel()
    return None


def _takes_post_affine(op: OpDesc) -> bool:
    if "levels" in op.attrs or op.attrs.get("residual_last"):
        return False
    is_int8 = "input_step" in op.attrs or "input_range" in op.attrs
    ends_in_channels = op.type == "fc" or op.attrs.get("output_format") == "NHWC" or not is_nchw(op)
    return op.type == "blend" or (is_int8 and ends_in_channels)


@rule(MARKING, "elementwise_mul", "elementwise_add")
def fold_channel_ranges(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """A factor and a shift for each channel, just before rounding, give each channel a range of its own."""
    only_rounds = "levels" in op.attrs and op.attrs.keys().isdisjoint(("activation", "post_scale"))
    last = _with_channel_constant(graph, op) if only_rounds else None
    if last is None:
        return None
    source, vectors = last[0], {"PostScale" if op.type == "elementwise_mul" else "PostShift": last[1]}
    product = graph.sole_producer(source, "elementwise_mul") if op.type == "elementwise_add" else None
    if product is not None and not has_epilogue(product) and (first := _with_channel_constant(graph, product)):
        source, vectors["PostScale"] = first
    producer = graph.sole_producer(source, *CONVS, "fc", "blend")
    if producer is not None and _takes_post_affine(producer):
        fused = redirected(producer, result_of(op))
    elif graph.rank(source) == 4:
        fused = unary("blend", source, result_of(op))
    else:
        return None
    fused.inputs.update({slot: [graph.new_constant("range", values)] for slot, values in vectors.items()})
    fused.attrs["levels"] = op.attrs["levels"]
    return [fused]


@rule(MARKING, "round_to_levels")
def round_in_a_stage(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """Unlike the plain operator, a blend can run in a chain, and write into a concat."""
    producer = graph.producer(op.input("X")[0], *_IMAGE_STAGES)
    if producer is None or (producer.type in (*CONVS, "pool2d") and is_nchw(producer)):
        return None
    return [unary("blend", op.input("X")[0], result_of(op), **op.attrs)]
