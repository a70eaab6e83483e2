"""Channels last. Each image operator is wrapped in transposes, and those between two such operators cancel."""

from collections.abc import Sequence

import numpy as np

from .._native.activation import ACTIVATION_TYPES
from .._native.operator import normalize_axis
from .._native.wiring import edited
from ..framework import OpDesc
from ..framework.broadcast import aligned_shapes
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import (
    ARITHMETIC,
    CONVS,
    INTERPOLATIONS,
    TRANSPOSED_CONVS,
    TRANSPOSES,
    is_nchw,
    only_input,
    permutation,
    unary,
)
from .rules import Rule, rule

RULES: list[Rule] = []

_TO_LAST = [0, 2, 3, 1]
_TO_FIRST = [0, 3, 1, 2]
# Up to this many channels, a convolution reads NCHW planes directly.
_MAX_PLANAR_CHANNELS = 4
# Others call the attribute data_layout.
_WITH_DATA_FORMAT = ("pool2d", "prelu", "pad2d")


def _existing_twin(graph: Graph, name: str) -> str | None:
    """The channels-last variable that `name` is a transpose of."""
    transpose = graph.producer(name, *TRANSPOSES)
    if transpose is None or (transpose.attrs.get("axis") is not _TO_FIRST and permutation(transpose) != _TO_FIRST):
        return None
    return transpose.inputs["X"][0]


def _new_twin(graph: Graph, name: str) -> str:
    """A variable for `name` with its channels last. Its type follows at once, which spares asking a rule again."""
    twin, image = graph.new_variable(name), graph.values.types.get(name)
    if image is not None and image.rank == 4 and image.dtype is not None and not image.lod_level:
        graph.values.types[twin] = image.transposed(_TO_LAST)
    return twin


def _input_twin(graph: Graph, name: str, added: dict[str, OpDesc]) -> str:
    """`name` with its channels last. A transpose that this takes goes into `added`."""
    if twin := _existing_twin(graph, name):
        return twin
    earlier = graph.cache.get(("twin", name))
    if earlier and (name in added or graph.producer(earlier)):
        return earlier
    if (constant := graph.constant(name)) is not None:
        return graph.new_constant(name, np.ascontiguousarray(constant.transpose(_TO_LAST)))
    twin = graph.cache["twin", name] = _new_twin(graph, name)
    added[name] = unary("transpose2", name, twin, axis=_TO_LAST)
    return twin


def _wrapped(graph: Graph, op: OpDesc, slots: Sequence[str], **attrs: object) -> list[OpDesc] | None:
    """`op` with these input slots and its main output slot channels last."""
    main_output = result_of(op)
    result_slot = next(slot for slot, names in op.outputs.items() if main_output in names)
    results = op.outputs[result_slot]
    for name in op.output_names:
        if name not in results and graph.is_needed(name) and name not in op.input_names:
            return None
    inner = edited(op, {result_slot: []})
    inner.attrs.update(attrs)
    before: dict[str, OpDesc] = {}
    for slot in slots:
        for position, name in enumerate(op.input(slot)):
            inner.inputs[slot][position] = _input_twin(graph, name, before)
    wrapped = [*before.values(), inner]
    for name in results:
        inner.outputs[result_slot].append(twin := _new_twin(graph, name))
        wrapped.append(unary("transpose2", twin, name, axis=_TO_FIRST))
    return wrapped


def _follows_twin(graph: Graph, op: OpDesc, slot: str = "X") -> bool:
    return any(_existing_twin(graph, name) for name in op.input(slot))


def _moved(axis: int) -> int:
    return _TO_FIRST[normalize_axis(axis, 4)]


@rule(RULES, *CONVS, *TRANSPOSED_CONVS)
def convolution(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not is_nchw(op) or "output_format" in op.attrs or graph.rank(op.input("Input")[0]) not in (4, None):
        return None
    shape = graph.shape(op.input("Filter")[0]) or (0, 0)
    few_channels = op.type in CONVS and op.attrs.get("groups", 1) == 1 and 0 < shape[1] <= _MAX_PLANAR_CHANNELS
    if few_channels and not _follows_twin(graph, op, "Input"):
        return _wrapped(graph, op, ["ResidualData"], output_format="NHWC")
    return _wrapped(graph, op, ["Input", "ResidualData"], data_format="NHWC")


@rule(RULES, *_WITH_DATA_FORMAT, "batch_norm", "affine_channel", "group_norm", "instance_norm", *INTERPOLATIONS)
def with_format_attr(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not is_nchw(op) or not _follows_twin(graph, op) or op.attrs.get("mode") == "element":
        return None
    return _wrapped(graph, op, ["X"], **{"data_format" if op.type in _WITH_DATA_FORMAT else "data_layout": "NHWC"})


@rule(RULES, *ACTIVATION_TYPES, "scale", "round_to_levels", "pow", "cast", "elu", "selu", "softplus", "softsign", "sum")
def layout_blind(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    all_images = all(_existing_twin(graph, name) or graph.rank(name) == 4 for name in op.input("X"))
    return _wrapped(graph, op, ["X"]) if _follows_twin(graph, op) and all_images else None


@rule(RULES, *ARITHMETIC)
def arithmetic(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    if not _follows_twin(graph, op) and not _follows_twin(graph, op, "Y"):
        return None
    op, before = edited(op), []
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
            op.inputs[slot] = [graph.new_variable(name)]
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
    if not _follows_twin(graph, op, "Input") or op.attrs.get("decrease_axis") or "axes" not in op.attrs:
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


@rule(RULES, "shuffle_channel", "channel_shuffle")
def channel_shuffle(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    groups = op.attrs.get("group") or op.attrs.get("groups")
    if not groups or not is_nchw(op) or not _follows_twin(graph, op):
        return None
    return _shuffled(graph, op.input("X")[0], result_of(op), {}, {"groups": groups})


@rule(RULES, "reshape2")
def spelled_out_shuffle(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    transpose = graph.sole_producer(op.input("X")[0], *TRANSPOSES)
    split = graph.sole_producer(transpose.input("X")[0], "reshape2") if transpose else None
    if split is None or permutation(transpose) != [0, 2, 1, 3, 4] or not _follows_twin(graph, split):
        return None
    before, grouped, after = (
        graph.shape(name) or () for name in (split.input("X")[0], result_of(split), result_of(op))
    )
    if len(before) != 4 or len(after) != 4 or len(grouped) != 5 or any(map(graph.is_needed, op.output("XShape"))):
        return None
    if not 0 < grouped[1] * grouped[2] == before[1] == after[1] or any(
        "@" in slot for slot in (*split.inputs, *op.inputs)
    ):
        return None
    inputs = {"Grouped": _shape_tensors(split), "Shape": _shape_tensors(op)}
    attrs = {"grouped": split.attrs.get("shape", []), "shape": op.attrs.get("shape", [])}
    return _shuffled(graph, split.input("X")[0], result_of(op), inputs, attrs)


def _shape_tensors(reshape: OpDesc) -> list[str]:
    return reshape.input("ShapeTensor") or reshape.input("Shape")


def _shuffled(
    graph: Graph, source: str, result: str, inputs: dict[str, list[str]], attrs: dict[str, object]
) -> list[OpDesc] | None:
    return _wrapped(graph, OpDesc("shuffle_pixels", {"X": [source], **inputs}, {"Out": [result]}, attrs), ["X"])
