"""Fully connected layers, products of two tensors, attention, rotary positions and gates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._native.activation import Gate
from ..._native.attention import Attention, Rotary
from ..._native.matmul import Fc
from ..._native.products import Matmul
from ..context import DeviceContext
from ..plan import Plan, Tensor
from .arithmetic import Strided, strided_map
from .gemm import Filter, channels_last, conv_arguments, multiply, once_if_constant, scaled, send_filter
from .reductions import softmax
from .registry import Operands, Struct, Unsupported, ceil_div, extents, lowers, packed_activation, packed_finish

_TILE, _THREADS, _BATCH_AXES = 32, 64, 4
# As in matmul.cl, and in movement.cl.
_ADD_VALUE = 0
_ADD, _SUBTRACT, _MULTIPLY = range(3)


@once_if_constant
def _send_matrix(context: DeviceContext, operator: Any) -> Filter:
    matrix = operator.matrix()[None, None]
    tag = ("matrix", matrix.strides)
    return send_filter(context, operator, operator.weight_slots[0], tag, matrix.shape, lambda: scaled(operator, matrix))


@lowers(Fc, programs=("conv",), heavy=True, send_weights=_send_matrix)
def _fc(plan: Plan, operator: Any, inputs: Operands, outputs: Operands, **finish: Any) -> None:
    function, residual_last = packed_finish(**finish)
    filter = _send_matrix(plan.context, operator)
    rows = outputs["Out"].size // filter.n
    x = inputs.dense(operator.data_slots[0]).reshaped(1, 1, rows, filter.depth)
    y = outputs.dense("Out").reshaped(1, 1, rows, filter.n)
    residual = inputs.get("ResidualData") and inputs.dense("ResidualData").reshaped(*y.shape)
    x = channels_last(plan, x, True, 1, filter.padded_depth)
    multiply(
        plan,
        conv_arguments(x, filter, y, residual=residual, function=function, residual_last=residual_last),
    )


def _long_axes(batch: Sequence[int]) -> tuple[list[int], list[int]]:
    """The axes of more than one position, fastest first, and their sizes as the kernels take them."""
    axes = [axis for axis in reversed(range(len(batch))) if batch[axis] > 1]
    if len(axes) > _BATCH_AXES:
        raise Unsupported
    return axes, [batch[axis] for axis in axes] + [1] * (_BATCH_AXES - len(axes))


def _batched(
    plan: Plan,
    batch: Sequence[int],
    sizes: Sequence[int],
    alpha: float,
    out: Strided,
    x: Strided,
    y: Strided,
    mask: Strided | None = None,
) -> None:
    """Each operand comes with its strides along the batch's axes, its rows and its columns."""
    m, n, k = sizes
    axes, dims = _long_axes(batch)
    operands = {"x": x, "y": y, "mask": mask, "out": out}
    strides = {
        f"{name}_strides": [each[1][axis] for axis in (-1, -2, *axes)] if each else []
        for name, each in operands.items()
    }
    target = Tensor(out[0].storage, (n,), out[0].at, math.gcd(*strides["out_strides"][1:]), out[0].item_size)
    groups = math.prod(batch) * ceil_div(m, _TILE) * ceil_div(n, _TILE)
    tensors = {"x": x[0], "y": y[0], "mask": mask and mask[0], "out": target}
    plan.add(
        plan.call(
            "matmul", (groups * _THREADS,), (_THREADS,), m=m, n=n, k=k, batch=dims, alpha=alpha, **tensors, **strides
        )
    )


def _stack(tensor: Tensor, *, batch: list[int], row: int, column: int) -> Strided:
    return tensor, [*batch, row, column]


@lowers(Matmul, programs=("matmul",), heavy=True)
def _matmul(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    batch: Struct,
    m: int,
    n: int,
    k: int,
    a: Struct,
    b: Struct,
    c: Struct,
    alpha: float,
) -> None:
    x, y = _stack(inputs.dense("X"), **a), _stack(inputs.dense("Y"), **b)
    _batched(plan, extents(**batch), (m, n, k), alpha, _stack(outputs.dense("Out"), **c), x, y)


def _from(tensor: Tensor, offset: int) -> Tensor:
    return tensor._replace(at=tensor.at + offset)


def _mask_scores(
    plan: Plan,
    scores: Tensor,
    tensors: list[Tensor],
    *,
    effect: int,
    fill: float,
    is_band: bool,
    low: int,
    high: int,
    values: Struct,
) -> None:
    """Unless the mask is a band, it takes the first of `tensors`."""
    *batch, m, n = scores.shape
    axes, dims = _long_axes(batch)
    mask, strides = (None, [0] * len(scores.shape)) if is_band else _stack(tensors.pop(0), **values)
    settings = {"effect": effect, "fill": fill, "low": low, "high": high, "count": scores.size, "m": m, "n": n}
    mask_strides = [strides[axis] for axis in (-1, -2, *axes)]
    plan.launch("mask_scores", scores.size, mask=mask, scores=scores, batch=dims, mask_strides=mask_strides, **settings)


@lowers(Attention, programs=("matmul", "reduce"), heavy=True)
def _attention(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    batch: Struct,
    queries: int,
    length: int,
    depth: int,
    value_depth: int,
    q: Struct,
    keys: Struct,
    values: Struct,
    out: Struct,
    offsets: list[int],
    alpha: float,
    mask_count: int,
    masks: list[Struct],
) -> None:
    dims = extents(**batch)
    scores, weights = plan.temporary(*dims, queries, length), plan.temporary(*dims, queries, length)
    square = scores.strides()
    tensors, masks = list(inputs.all("Mask")), masks[:mask_count]
    if not all(tensor.is_dense for tensor in tensors):
        raise Unsupported
    # The product adds one mask for free.
    added = _stack(tensors.pop(0), **masks.pop(0)["values"]) if masks and masks[0]["effect"] == _ADD_VALUE else None
    x, y, z = (_from(inputs.dense(slot), offset) for slot, offset in zip("QKV", offsets, strict=True))
    _batched(plan, dims, (queries, length, depth), alpha, (scores, square), _stack(x, **q), _stack(y, **keys), added)
    for mask in masks:
        _mask_scores(plan, scores, tensors, **mask)
    softmax(plan, scores.reshaped(scores.size // length, length, 1), weights)
    result = _stack(outputs.dense("Out"), **out)
    _batched(plan, dims, (queries, value_depth, length), 1.0, result, (weights, square), _stack(z, **values))


@lowers(Rotary)
def _rotary(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    batch: Struct,
    rows: int,
    half: int,
    x: Struct,
    cos: Struct,
    sin: Struct,
    out: Struct,
) -> None:
    dims = (*extents(**batch), rows, half)

    def side(tensor: Tensor, layout: Struct, which: int) -> Strided:
        return _from(tensor, which * half), [*layout["batch"][: len(dims) - 2], layout["row"], layout["column"]]

    source, crossed = inputs.dense("X"), plan.temporary(*dims)
    for which, kind in enumerate((_SUBTRACT, _ADD)):
        target, spare = side(outputs.dense("Out"), out, which), (crossed, crossed.strides())
        strided_map(plan, dims, target, side(source, x, which), side(inputs.dense("Cos"), cos, which), kind=_MULTIPLY)
        strided_map(
            plan, dims, spare, side(source, x, 1 - which), side(inputs.dense("Sin"), sin, which), kind=_MULTIPLY
        )
        strided_map(plan, dims, target, target, spare, kind=kind)


@lowers(Gate)
def _gate(
    plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, activation: Struct, gates_first: bool
) -> None:
    x, y = inputs["X"], outputs["Out"]
    first, second, target = (x, x.strides()), (_from(x, y.columns), x.strides()), (y, y.strides())
    gates, values = (first, second) if gates_first else (second, first)
    strided_map(plan, y.shape, target, gates, function=packed_activation(**activation))
    strided_map(plan, y.shape, target, target, values, kind=_MULTIPLY)
