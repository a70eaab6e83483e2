"""Fully connected layers, products of two tensors, and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._native.matmul import Fc
from ..._native.products import Attention, Matmul
from ..context import DeviceContext
from ..plan import Plan, Tensor
from .arithmetic import Strided
from .gemm import Filter, channels_last, conv_arguments, multiply, once_if_constant, scaled, send_filter
from .reductions import softmax
from .registry import Operands, Struct, Unsupported, ceil_div, extents, lowers, packed_finish

_TILE, _THREADS, _BATCH_AXES = 32, 64, 4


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
    axes = [axis for axis in reversed(range(len(batch))) if batch[axis] > 1]
    if len(axes) > _BATCH_AXES:
        raise Unsupported
    operands = {"x": x, "y": y, "mask": mask, "out": out}
    strides = {
        f"{name}_strides": [each[1][axis] for axis in (-1, -2, *axes)] if each else []
        for name, each in operands.items()
    }
    target = Tensor(out[0].storage, (n,), out[0].at, math.gcd(*strides["out_strides"][1:]), out[0].item_size)
    groups = math.prod(batch) * ceil_div(m, _TILE) * ceil_div(n, _TILE)
    dims = [batch[axis] for axis in axes] + [1] * (_BATCH_AXES - len(axes))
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
    mask: Struct,
    out: Struct,
    alpha: float,
) -> None:
    dims = extents(**batch)
    scores, weights = plan.temporary(*dims, queries, length), plan.temporary(*dims, queries, length)
    square = scores.strides()
    added = _stack(inputs.dense("Mask"), **mask) if inputs.get("Mask") else None
    x, y = _stack(inputs.dense("Q"), **q), _stack(inputs.dense("K"), **keys)
    _batched(plan, dims, (queries, length, depth), alpha, (scores, square), x, y, added)
    softmax(plan, scores.reshaped(scores.size // length, length, 1), weights)
    result, y = _stack(outputs.dense("Out"), **out), _stack(inputs.dense("V"), **values)
    _batched(plan, dims, (queries, value_depth, length), 1.0, result, (weights, square), y)
