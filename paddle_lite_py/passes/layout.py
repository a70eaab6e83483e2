"""Channels last. Each image operator is wrapped in transposes, and those between two such operators cancel."""

from collections.abc import Sequence

import numpy as np

from .._native.activation import ACTIVATION_TYPES
from ..framework import OpDesc
from ..framework.broadcast import aligned_shapes
from .graph import Graph, Rule, result_of, rule
from .patterns import ARITHMETIC, CONVS, INTERPOLATIONS, TRANSPOSED_CONVS, TRANSPOSES, is_nchw, only_input, unary

RULES: list[Rule] = []

_TO_LAST = [0, 2, 3, 1]
_TO_FIRST = [0, 3, 1, 2]
# Up to this many channels, a convolution reads NCHW planes directly.
_MAX_PLANAR_CHANNELS = 4


def _existing_twin(graph: Graph, name: str) -> str | None:
    """The channels-last variable that `name` is a transpose of."""
    transpose = graph.producer(name, *TRANSPOSES)
    return transpose.input("X")[0] if transpose and transpose.attrs.get("axis") == _TO_FIRST else None


def _new_twin(graph: Graph, name: str) -> str:
    shape = graph.shape(name)
    return graph.new_variable(name, tuple(shape[axis] for axis in _TO_LAST) if shape and len(shape) == 4 else (-1,) * 4)


def _wrapped(graph: Graph, op: OpDesc, slots: Sequence[str], **attrs: object) -> list[OpDesc] | None:
    """`op` with these input slots and its main output slot channels last."""
    result_slot = next(slot for slot, names in op.outputs.items() if result_of(op) in names)
    results = op.output(result_slot)
    if any(graph.is_needed(name) for name in op.output_names if name not in results and name not in op.input_names):
        return None
    before: list[OpDesc] = []
    inner = op.copy()
    inner.attrs.update(attrs)
    made: dict[str, str] = {}
    for slot in slots:
        for position, name in enumerate(op.input(slot)):
            earlier = graph.cache.get(("twin", name))
            twin = (
                _existing_twin(graph, name)
                or made.get(name)
                or (earlier if earlier and graph.producer(earlier) else None)
            )
            if twin is None and (constant := graph.constant(name)) is not None:
                twin = graph.new_constant(name, np.ascontiguousarray(constant.transpose(_TO_LAST)))
            if twin is None:
                twin = made[name] = graph.cache["twin", name] = _new_twin(graph, name)
                before.append(unary("transpose2", name, twin, axis=_TO_LAST))
            inner.inputs[slot][position] = twin
    inner.outputs = {result_slot: [_new_twin(graph, name) for name in results]}
    after = [
        unary("transpose2", twin, name, axis=_TO_FIRST) for twin, name in zip(inner.output_names, results, strict=True)
    ]
    return [*before, inner, *after]


def _follows_twin(graph: Graph, op: OpDesc, slot: str = "X") -> bool:
    return any(_existing_twin(graph, name) for name in op.input(slot))


def _moved(axis: int) -> int:
    if not -4 <= axis < 4:
        raise IndexError(axis)
    return _TO_FIRST[axis]


@rule(RULES, *CONVS, *TRANSPOSED_CONVS)
def convolution(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not is_nchw(op) or "output_format" in op.attrs or graph.rank(op.input("Input")[0]) not in (4, None):
        return None
    shape = graph.shape(op.input("Filter")[0]) or (0, 0)
    few_channels = op.type in CONVS and op.attrs.get("groups", 1) == 1 and 0 < shape[1] <= _MAX_PLANAR_CHANNELS
    if few_channels and not _follows_twin(graph, op, "Input"):
        return _wrapped(graph, op, ["ResidualData"], output_format="NHWC")
    return _wrapped(graph, op, ["Input", "ResidualData"], data_format="NHWC")


@rule(RULES, "pool2d", "prelu", "batch_norm", "affine_channel", "group_norm", "instance_norm", *INTERPOLATIONS)
def with_format_attr(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not is_nchw(op) or not _follows_twin(graph, op) or op.attrs.get("mode") == "element":
        return None
    return _wrapped(graph, op, ["X"], **{"data_format" if op.type in ("pool2d", "prelu") else "data_layout": "NHWC"})


@rule(RULES, *ACTIVATION_TYPES, "scale", "round_to_levels", "pow", "cast", "elu", "selu", "softplus", "softsign", "sum")
def layout_blind(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    all_images = all(_existing_twin(graph, name) or graph.rank(name) == 4 for name in op.input("X"))
    return _wrapped(graph, op, ["X"]) if _follows_twin(graph, op) and all_images else None


@rule(RULES, *ARITHMETIC)
def arithmetic(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not _follows_twin(graph, op) and not _follows_twin(graph, op, "Y"):
        return None
    op, before = op.copy(), []
    for slot in ("X", "Y"):
        name = op.input(slot)[0]
        shape, constant = graph.shape(name), graph.constant(name)
        if _existing_twin(graph, name) or (shape is not None and len(shape) == 4):
            continue
        if shape is None or len(shape) > 4:
            return None
        aligned = aligned_shapes((2,) * 4, shape, op.attrs.get("axis", -1))[1]
        if constant is not None:
            op.inputs[slot] = [graph.new_constant(name, constant.reshape(aligned))]
        elif len(shape) == 2 and op.attrs.get("axis") == 0:
            op.inputs[slot] = [graph.new_variable(name, aligned)]
            before.append(unary("unsqueeze2", name, op.inputs[slot][0], axes=[2, 3]))
        else:
            return None
    wrapped = _wrapped(graph, op, ["X", "Y"], axis=-1)
    return wrapped and before + wrapped


@rule(RULES, "concat", "split", "softmax")
def along_axis(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not _follows_twin(graph, op) or op.input("AxisTensor") or op.input("@axis"):
        return None
    if not all(_existing_twin(graph, name) or graph.rank(name) == 4 for name in op.input("X")):
        return None
    return _wrapped(graph, op, ["X"], axis=_moved(op.attrs.get("axis", -1 if op.type == "softmax" else 0)))


@rule(RULES, "slice", "strided_slice")
def sliced(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not _follows_twin(graph, op, "Input") or op.attrs.get("decrease_axis"):
        return None
    return _wrapped(graph, op, ["Input"], axes=[_moved(axis) for axis in op.attrs["axes"]])


@rule(RULES, "reduce_mean", "reduce_sum", "reduce_max", "reduce_min")
def reduced(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    twin = _existing_twin(graph, only_input(op) or "")
    if twin is None or op.attrs.get("reduce_all") or not op.attrs.get("dim"):
        return None
    axes = sorted(_moved(axis) for axis in op.attrs["dim"])
    if op.attrs.get("keep_dim"):
        return _wrapped(graph, op, ["X"], dim=axes)
    # What remains is in the same order either way.
    return [OpDesc(op.type, {"X": [twin]}, op.outputs, {**op.attrs, "dim": axes})] if axes in ([1, 2], [3]) else None


@rule(RULES, "shape")
def shape_of_twin(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    twin = _existing_twin(graph, op.input("Input")[0])
    if twin is None or "axes" in op.attrs:
        return None
    return [OpDesc("shape", {"Input": [twin]}, op.outputs, {**op.attrs, "axes": _TO_FIRST})]


def _channel_shuffle_groups(graph: Graph, op: OpDesc) -> tuple[str, int] | None:
    """(input, groups), for the operator itself or for reshape, transpose, reshape."""
    if op.type != "reshape2":
        return (op.input("X")[0], op.attrs.get("group") or op.attrs["groups"]) if is_nchw(op) else None
    transpose = graph.sole_producer(op.input("X")[0], *TRANSPOSES)
    split = graph.sole_producer(transpose.input("X")[0], "reshape2") if transpose else None
    if transpose is None or split is None or transpose.attrs["axis"] != [0, 2, 1, 3, 4]:
        return None
    source = split.input("X")[0]
    before, grouped, after = (graph.shape(name) or () for name in (source, result_of(split), result_of(op)))
    # Only sizes that the program declares prove that the pixels stay where they are.
    if len(before) != 4 or min(before[1:] + grouped[1:]) < 1 or after[1:] != before[1:] or grouped[3:] != before[2:]:
        return None
    return (source, grouped[1]) if grouped[1] * grouped[2] == before[1] else None


@rule(RULES, "shuffle_channel", "channel_shuffle", "reshape2")
def channel_shuffle(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    found = _channel_shuffle_groups(graph, op)
    if found is None or (twin := _existing_twin(graph, found[0])) is None:
        return None
    grouped, swapped, merged = graph.new_variable(twin), graph.new_variable(twin), _new_twin(graph, result_of(op))
    return [
        unary("reshape2", twin, grouped, shape=[0, 0, 0, found[1], -1]),
        unary("transpose2", grouped, swapped, axis=[0, 1, 2, 4, 3]),
        unary("flatten_contiguous_range", swapped, merged, start_axis=3, stop_axis=4),
        unary("transpose2", merged, result_of(op), axis=_TO_FIRST),
    ]
