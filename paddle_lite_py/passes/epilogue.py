"""Fold what follows an operator into it: channel scales and shifts, an activation, a residual.

Weights are never rewritten for a scale. It is kept as WeightScale and applied while they are packed, so that a model
is not held in memory a third time.
"""

import numpy as np

from .._native.activation import ACTIVATION_TYPES, EPILOGUE_ATTRS
from .._native.elementwise import batch_norm_coefficients, uses_batch_statistics
from ..framework import OpDesc
from ..framework.broadcast import aligned_shapes
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import (
    ARITHMETIC,
    CONVS,
    TRANSPOSED_CONVS,
    as_scaled,
    is_nchw,
    is_pointwise,
    only_input,
    operand_orders,
    redirected,
)
from .rules import Rule, rule

INTO_WEIGHTED: list[Rule] = []
INTO_ELEMENTWISE: list[Rule] = []

_WEIGHTED = (*CONVS, *TRANSPOSED_CONVS, "fc")
_ELEMENTWISE = (*ARITHMETIC, "batch_norm", "affine_channel", "blend")
_WEIGHT_DTYPES = (np.dtype(np.float32), np.dtype(np.int8))

Affine = tuple[np.ndarray | float, np.ndarray | float]


def has_epilogue(op: OpDesc) -> bool:
    return bool(op.attrs.get("activation_type")) or not op.attrs.keys().isdisjoint(EPILOGUE_ATTRS)


def is_linear(op: OpDesc) -> bool:
    return not has_epilogue(op) and not op.input("ResidualData") and not op.input("InputGate")


def _weighted_producer(graph: Graph, name: str) -> OpDesc | None:
    """A convolution or fc with constant float32 or int8 weights, whose result has one reader."""
    op = graph.sole_producer(name, *_WEIGHTED)
    if op is None or (op.input("Bias") and graph.constant_input(op, "Bias") is None):
        return None
    weights = graph.constant_input(op, "W" if op.type == "fc" else "Filter")
    return op if weights is not None and weights.dtype in _WEIGHT_DTYPES else None


def _channels(graph: Graph, op: OpDesc) -> int:
    shape = graph.shape(op.input("W" if op.type == "fc" else "Filter")[0]) or ()
    if op.type == "fc":
        return shape[not op.attrs.get("transpose_W")] - 4 * op.attrs.get("padding_weights", False)
    return shape[0] if op.type in CONVS else shape[1] * op.attrs.get("groups", 1)


def _per_channel(graph: Graph, op: OpDesc, producer: OpDesc, values: np.ndarray) -> np.ndarray | None:
    """The constant operand of elementwise `op` as a vector, if it varies only along the producer's channels."""
    rank, axis = 4 if producer.type != "fc" else graph.rank(result_of(producer)), op.attrs.get("axis", -1)
    if rank is None and producer.attrs.get("in_num_col_dims", 1) > 0:
        rank = producer.attrs.get("in_num_col_dims", 1) + 1
    if rank is None and values.ndim == 1 and axis == -1:
        rank = 1
    if (
        rank is None
        or values.ndim > rank
        or values.dtype != np.float32
        or values.size not in (1, _channels(graph, producer))
    ):
        return None
    aligned = aligned_shapes((2,) * rank, values.shape, axis)[1]
    return values.ravel() if aligned[1 if producer.type != "fc" and is_nchw(producer) else -1] == values.size else None


def _channel_affine(graph: Graph, op: OpDesc, source: str, producer: OpDesc) -> Affine | None:
    """(a, b) if `op` is a * source + b for each channel of the producer."""
    if op.type == "scale":
        scaled = as_scaled(op)
        return None if scaled is None else (scaled.factor, scaled.shift)
    if op.type in ARITHMETIC:
        swapped = op.input("X")[0] != source
        constant = graph.constant_input(op, "X" if swapped else "Y")
        values = None if constant is None else _per_channel(graph, op, producer, constant)
        if values is None or (swapped and op.type == "elementwise_div"):
            return None
        if op.type == "elementwise_sub":
            return (-1.0, values) if swapped else (1.0, -values)
        return (
            (1.0, values)
            if op.type == "elementwise_add"
            else (values if op.type == "elementwise_mul" else 1 / values, 0.0)
        )
    same_axis = graph.rank(source) == 2 if producer.type == "fc" else is_nchw(op) == is_nchw(producer)
    if not same_axis or any(graph.constant(name) is None for name in op.input_names if name != source):
        return None
    scale, bias, mean, variance = (graph.constant_input(op, slot) for slot in ("Scale", "Bias", "Mean", "Variance"))
    if op.type == "affine_channel":
        return None if scale is None or bias is None else (scale.ravel(), bias.ravel())
    if mean is None or variance is None or uses_batch_statistics(op.attrs) or mean.size != _channels(graph, producer):
        return None
    return batch_norm_coefficients(scale, bias, mean, variance, op.attrs.get("epsilon", 1e-5))


def _scale_and_bias(graph: Graph, op: OpDesc) -> tuple[np.ndarray, np.ndarray]:
    scale, bias = graph.constant_input(op, "WeightScale"), graph.constant_input(op, "Bias")
    channels = _channels(graph, op)
    return (
        np.ones(channels) if scale is None else scale.reshape(channels).astype(np.float64),
        np.zeros(channels) if bias is None else bias.reshape(channels).astype(np.float64),
    )


def _times_plus(
    graph: Graph, op: OpDesc, slot: str, factor: np.ndarray | float, shift: np.ndarray | float
) -> np.ndarray:
    """The WeightScale or the Bias of `op`, times `factor`, plus `shift`. It is rounded to float32 only once."""
    old, new = graph.constant_input(op, slot), np.empty(_channels(graph, op), np.float32)
    if old is None:
        new[:] = shift if slot == "Bias" else factor
    else:
        new[:] = old.reshape(new.shape).astype(np.float64) * factor + shift
    return new


@rule(INTO_WEIGHTED, "batch_norm", "affine_channel", "scale", *ARITHMETIC[:4])
def fold_channel_affine(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    for source in op.input("X") + op.input("Y"):
        producer = _weighted_producer(graph, source)
        affine = _channel_affine(graph, op, source, producer) if producer is not None and is_linear(producer) else None
        if producer is None or affine is None:
            continue
        factor, shift = affine
        fused = redirected(producer, result_of(op))
        # A sum, the usual way to give a bias, leaves the scale as it is.
        if op.type != "elementwise_add":
            scale = _times_plus(graph, producer, "WeightScale", factor, 0.0)
            # Counting is several times quicker than `all` and `any` on so few numbers.
            if np.count_nonzero(np.isfinite(scale)) < scale.size:
                return None
            fused.inputs["WeightScale"] = [graph.new_constant("scale", scale)] if np.count_nonzero(scale != 1) else []
        fused.inputs["Bias"] = [graph.new_constant("bias", _times_plus(graph, producer, "Bias", factor, shift))]
        return [fused]
    return None


def _with_activation(op: OpDesc, producer: OpDesc | None) -> list[OpDesc] | None:
    if producer is None or has_epilogue(producer) or only_input(op) is None:
        return None
    fused = redirected(producer, result_of(op))
    fused.attrs.update(activation=op.type, activation_attrs=op.attrs)
    return [fused]


def _with_post_scale(op: OpDesc, producer: OpDesc | None) -> list[OpDesc] | None:
    scaled = as_scaled(op)
    if (
        producer is None
        or scaled is None
        or not producer.attrs.keys().isdisjoint(("post_scale", "levels", "residual_last"))
    ):
        return None
    fused = redirected(producer, result_of(op))
    fused.attrs.update(post_scale=scaled.factor, post_shift=scaled.shift)
    return [fused]


@rule(INTO_WEIGHTED, *ACTIVATION_TYPES)
def fold_activation(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    return _with_activation(op, _weighted_producer(graph, op.input("X")[0]))


@rule(INTO_WEIGHTED, "scale")
def fold_post_scale(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    return _with_post_scale(op, _weighted_producer(graph, op.input("X")[0]))


def _may_broadcast(graph: Graph, a: str, b: str) -> bool:
    """A fused sum that broadcasts is right but slow, so even what the file declares is reason enough to leave it."""
    if graph.rank(a) is None or graph.rank(a) != graph.rank(b):
        return True
    declared = [getattr(graph.values.declared.get(name), "shape", None) for name in (a, b)]
    for first, second in ((graph.shape(a), graph.shape(b)), declared):
        if any((x == 1) != (y == 1) for x, y in zip(first or (), second or (), strict=False)):
            return True
    return False


@rule(INTO_WEIGHTED, "elementwise_add")
def fold_residual(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    candidates = []
    for source, other in operand_orders(op):
        producer = _weighted_producer(graph, source)
        if producer is None or producer.type in TRANSPOSED_CONVS or producer.input("ResidualData") or source == other:
            continue
        if "levels" in producer.attrs:
            continue
        if _may_broadcast(graph, source, other) or not graph.is_float32(other):
            continue
        # An enlarged image is better added by a blend, which never writes it out.
        enlarged = graph.sole_producer(other, "nearest_interp", "nearest_interp_v2") is not None
        if not enlarged:
            candidates.append((graph.serial(producer), producer, other))
    if not candidates:
        return None
    _, producer, other = max(candidates, key=lambda candidate: candidate[0])
    fused = redirected(producer, result_of(op))
    fused.inputs["ResidualData"] = [other]
    if has_epilogue(producer):
        fused.attrs["residual_last"] = True
    return [fused]


@rule(INTO_WEIGHTED, *CONVS)
def merge_pointwise(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """Two 1x1 convolutions with nothing between them are one, which is taken if it multiplies less."""
    first = _weighted_producer(graph, op.input("Input")[0])
    if first is None or first.type not in CONVS or not is_linear(first) or is_nchw(first) != is_nchw(op):
        return None
    if not (is_pointwise(graph, first) and is_pointwise(graph, op)) or op.input("Bias") or op.input("WeightScale"):
        return None
    inner, outer = (np.asarray(graph.constant_input(each, "Filter"))[:, :, 0, 0] for each in (first, op))
    if len(outer) * inner.shape[1] >= inner.size + outer.size or outer.dtype != np.float32:
        return None
    scale, bias = _scale_and_bias(graph, first)
    merged = op.copy()
    weights = ((outer * scale) @ inner).astype(np.float32)[:, :, None, None]
    merged.inputs.update(
        Input=first.input("Input"),
        Filter=[graph.new_constant(op.input("Filter")[0], weights)],
        Bias=[graph.new_constant("bias", (outer @ bias).astype(np.float32))],
    )
    return [merged]


def _elementwise_producer(graph: Graph, op: OpDesc, *op_types: str) -> OpDesc | None:
    source = op.input("X")[0]
    producer = graph.sole_producer(source, *op_types)
    return producer if producer and all(map(graph.is_float32, [source, *producer.input("X")])) else None


@rule(INTO_ELEMENTWISE, *ACTIVATION_TYPES)
def activate_elementwise(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    return _with_activation(op, _elementwise_producer(graph, op, *_ELEMENTWISE))


@rule(INTO_ELEMENTWISE, "scale")
def scale_elementwise(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    return _with_post_scale(op, _elementwise_producer(graph, op, *_ELEMENTWISE, *ACTIVATION_TYPES))


@rule(INTO_ELEMENTWISE, "round_to_levels")
def fold_levels(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    producer = _weighted_producer(graph, op.input("X")[0])
    producer = producer or _elementwise_producer(graph, op, *_ELEMENTWISE, *ACTIVATION_TYPES)
    if producer is None or "levels" in producer.attrs or producer.attrs.get("residual_last"):
        return None
    fused = redirected(producer, result_of(op))
    fused.attrs["levels"] = op.attrs["levels"]
    return [fused]
