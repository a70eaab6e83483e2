"""Reductions, softmax and layer normalisation."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl

from ..._native.reduce import LayerNorm, Reduction, Softmax
from ..plan import Plan, Tensor
from .registry import Operands, Struct, Unsupported, ceil_div, lowers

SUM, MEAN, MAX, MIN = range(4)
# A work-item that has more than this to add up by itself holds back a device that is not full.
_LONGEST_SHARE = 16


def _team(plan: Plan, length: int, neighbours: int = 1) -> int:
    """How many work-items share a line, leaving room for `neighbours` lines whose reads are adjacent."""
    limit = plan.context.device.group_size // min(1 << neighbours.bit_length() - 1, 8)
    return min(1 << ceil_div(length, 4).bit_length() - 1, limit) if length else 1


def reduce_lines(plan: Plan, kind: int, x: Tensor, y: Tensor) -> None:
    """Reduce the middle axis of `x`. A few long lines take two passes, so that the whole device works on them."""
    outer, length, inner = x.shape
    count, team = outer * ceil_div(inner, 4), _team(plan, length, ceil_div(inner, 4))
    parts = min(length // (team * _LONGEST_SHARE), plan.context.device.cores * 1024 // (count * team), 256)
    parts = parts if parts >= 4 else 1
    out = plan.temporary(outer, parts, inner) if parts > 1 else y.reshaped(outer, inner)
    lines, factor = (outer, length, inner, team), parts / length if kind == MEAN else 1.0
    plan.launch("reduce", count * parts * team, x=x, y=out, lines=lines, kind=kind, parts=parts, factor=factor)
    if parts > 1:
        reduce_lines(plan, kind, out, y)


def _lines(x: Tensor, *, outer: int, length: int, inner: int, pitch: int) -> Tensor:
    """`x`, which is dense, with the axis in the middle."""
    if pitch != inner:
        raise Unsupported
    return x.reshaped(outer, length, inner)


@lowers(Reduction, programs=("reduce",))
def _reduce(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, kind: int, axis: Struct) -> None:
    if kind not in (SUM, MEAN, MAX, MIN):
        raise Unsupported
    reduce_lines(plan, kind, _lines(inputs.dense("X"), **axis), outputs.dense("Out"))


@lowers(Softmax, programs=("reduce",))
def _softmax(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, **axis: int) -> None:
    softmax(plan, _lines(inputs.dense("X"), **axis), outputs.dense("Out"))


def softmax(plan: Plan, x: Tensor, y: Tensor) -> None:
    """Along the middle axis of `x`."""
    outer, length, inner = x.shape
    team = _team(plan, length, inner)
    plan.launch("softmax", outer * inner * team, x=x, y=y, lines=(outer, length, inner, team))


@lowers(LayerNorm, programs=("reduce",))
def _layer_norm(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    rows: int,
    length: int,
    epsilon: float,
    centered: bool,
) -> None:
    team = _team(plan, length)

    def vector(slot: str) -> cl.Buffer | None:
        if not operator.has_input(slot):
            return None
        return plan.context.weights(operator, "vector", [slot], lambda: operator.input(slot).astype(np.float32))

    plan.launch(
        "layer_norm",
        rows * team,
        x=inputs.dense("X"),
        scale=vector("Scale"),
        bias=vector("Bias"),
        y=outputs.dense("Y"),
        means=outputs.get("Mean"),
        variances=outputs.get("Variance"),
        lines=(rows, length, 1, team),
        epsilon=epsilon,
        centered=int(centered),
    )
