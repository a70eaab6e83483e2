"""A sum of linear branches of one image is one convolution. RepVGG and LCNetV3 are often exported with the branches."""

from typing import NamedTuple

import numpy as np

from .._native.elementwise import batch_norm_coefficients, uses_batch_statistics
from ..framework import OpDesc
from ..graph.graph import Graph
from .epilogue import has_epilogue
from .patterns import CONVS, is_nchw
from .rules import Rule, rule

RULES: list[Rule] = []


class _Branch(NamedTuple):
    """A convolution without an activation. `paddings` has a (before, after) for each axis."""

    filter: np.ndarray
    bias: np.ndarray
    groups: int
    strides: list[int]
    dilations: list[int]
    paddings: list[tuple[int, int]]


def _as_branch(graph: Graph, op: OpDesc) -> _Branch | None:
    weights, scale, bias = (graph.constant_input(op, slot) for slot in ("Filter", "WeightScale", "Bias"))
    if weights is None or weights.dtype != np.float32 or has_epilogue(op) or op.input("InputGate"):
        return None
    if (scale is None and op.input("WeightScale")) or (bias is None and op.input("Bias")):
        return None
    paddings = list(op.attrs.get("paddings", [0, 0]))
    if op.attrs.get("padding_algorithm", "EXPLICIT") != "EXPLICIT" or len(paddings) not in (2, 4):
        return None
    top, bottom, left, right = paddings if len(paddings) == 4 else np.repeat(paddings, 2).tolist()
    return _Branch(
        weights if scale is None else weights * scale.reshape(-1, 1, 1, 1),
        np.zeros(len(weights), np.float32) if bias is None else bias.ravel(),
        op.attrs.get("groups", 1),
        list(op.attrs.get("strides") or [1, 1]),
        list(op.attrs.get("dilations") or [1, 1]),
        [(top, bottom), (left, right)],
    )


def _batch_norm_as_branch(graph: Graph, op: OpDesc, like: _Branch) -> _Branch | None:
    """A 1x1 convolution in the groups of `like`, in which each channel reads only itself."""
    scale, bias, mean, variance = (graph.constant_input(op, slot) for slot in ("Scale", "Bias", "Mean", "Variance"))
    if scale is None or bias is None or mean is None or variance is None or uses_batch_statistics(op.attrs):
        return None
    channels, depth = like.filter.shape[:2]
    if not mean.size == channels == depth * like.groups:
        return None
    factors, shifts = batch_norm_coefficients(scale, bias, mean, variance, op.attrs.get("epsilon", 1e-5))
    weights = np.zeros((channels, depth, 1, 1), np.float32)
    weights[np.arange(channels), np.arange(channels) % depth, 0, 0] = factors
    return _Branch(weights, shifts, like.groups, [1, 1], [1, 1], [(0, 0), (0, 0)])


def _taps_within(small: _Branch, large: _Branch, axis: int) -> slice | None:
    """The taps of `large` that read the same pixels as those of `small`, if both give as many outputs."""
    taps, all_taps, dilation = small.filter.shape[2 + axis], large.filter.shape[2 + axis], large.dilations[axis]
    before, after = np.subtract(large.paddings[axis], small.paddings[axis]).tolist()
    if (taps > 1 and small.dilations[axis] != dilation) or before + after != (all_taps - taps) * dilation:
        return None
    if before < 0 or after < 0 or before % dilation:
        return None
    return slice(before // dilation, before // dilation + taps)


def _sum(small: _Branch, large: _Branch) -> _Branch | None:
    """Both as one, if the window of `large` holds that of `small`."""
    if (small.filter.shape[:2], small.groups, small.strides) != (large.filter.shape[:2], large.groups, large.strides):
        return None
    rows, columns = _taps_within(small, large, 0), _taps_within(small, large, 1)
    if rows is None or columns is None:
        return None
    weights = large.filter.copy()
    weights[:, :, rows, columns] += small.filter
    return large._replace(filter=weights, bias=large.bias + small.bias)


@rule(RULES, *CONVS)
def merge_branches(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    """The sum is by now the residual of a convolution. If that has a residual of its own, it is tried next."""
    residual = op.input("ResidualData")
    other = graph.sole_producer(residual[0], *CONVS, "batch_norm") if residual else None
    if other is None or (other.input("Input") or other.input("X")) != op.input("Input"):
        return None
    first = _as_branch(graph, op)
    if first is None or is_nchw(other) != is_nchw(op):
        return None
    second = _as_branch(graph, other) if other.type in CONVS else _batch_norm_as_branch(graph, other, first)
    both = second and (_sum(first, second) or _sum(second, first))
    if both is None:
        return None
    merged = op.copy()
    merged.inputs.update(
        Filter=[graph.new_constant(op.input("Filter")[0], both.filter.astype(np.float32, copy=False))],
        Bias=[graph.new_constant("bias", both.bias.astype(np.float32, copy=False))],
        WeightScale=[],
        ResidualData=other.input("ResidualData"),
    )
    merged.attrs.update(dilations=both.dilations, paddings=[*both.paddings[0], *both.paddings[1]])
    return [merged]
