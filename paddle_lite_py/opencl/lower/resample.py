"""Pooling, interpolation, and the blends and joins of feature pyramids."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..plan import Plan, Tensor
from .arithmetic import strided_map, transpose
from .gemm import channels_last
from .reductions import MAX, MEAN, reduce_lines
from .registry import Operands, activation, ceil_div, lowers, window


@contextlib.contextmanager
def nhwc_result(plan: Plan, operator: Any, result: Tensor) -> Iterator[Tensor]:
    """Where a channels-last kernel should write, so that `result` ends up in the operator's format."""
    images, channels, height, width = result.shape
    if operator.formats()[1]:
        yield result
    elif (channels == 1 or height * width == 1) and result.is_dense:
        yield result.reshaped(images, height, width, channels)
    else:
        staged = plan.temporary(images, height, width, channels)
        yield staged
        transpose(plan, staged, (0, 3, 1, 2), result)


def _nhwc_input(plan: Plan, operator: Any, x: Tensor) -> Tensor:
    return x if operator.formats()[0] else channels_last(plan, x, False).narrowed(x.shape[1])


def _each_pixel(plan: Plan, name: str, y: Tensor, **arguments: Any) -> None:
    plan.launch(name, y.size // y.columns * ceil_div(y.columns, 4), y=y, out=y.shape, **arguments)


@lowers("pool.Pool2d", programs=("resample", "reduce"))
def _pool(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    rows, columns, is_global, average, exclusive, adaptive = operator.geometry()
    if is_global:
        x, kind = inputs["X"], MEAN if average else MAX
        images, *others = x.shape
        if operator.formats()[0]:
            lines = x.reshaped(images, others[0] * others[1], others[2])
        else:
            lines = inputs.dense("X").reshaped(images * others[0], others[1] * others[2], 1)
        reduce_lines(plan, kind, lines, outputs.dense("Out"))
        return
    x = _nhwc_input(plan, operator, inputs["X"])
    with nhwc_result(plan, operator, outputs["Out"]) as y:
        modes = {"average": average, "exclusive": exclusive, "adaptive": adaptive}
        _each_pixel(
            plan,
            "pool",
            y,
            x=x,
            height=x.shape[1],
            width=x.shape[2],
            rows=window(rows),
            columns=window(columns),
            **modes,
        )


@lowers("interpolation.Interpolation", programs=("resample",))
def _resize(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    taps, (rows, columns) = operator.geometry()
    positions = plan.table(np.array(rows[0] + columns[0], np.int32))
    weights = plan.table(np.array(rows[1] + columns[1], np.float32))
    x = _nhwc_input(plan, operator, inputs["X"])
    with nhwc_result(plan, operator, outputs["Out"]) as y:
        _each_pixel(
            plan, "resize", y, x=x, positions=positions, weights=weights, height=x.shape[1], width=x.shape[2], taps=taps
        )


@lowers("blend.Blend", programs=("resample",))
def _blend(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    gate_offset, repeat_y, repeat_x, function = operator.geometry()
    _each_pixel(
        plan,
        "blend",
        outputs["Out"],
        x=inputs["X"],
        gate=inputs.get("Gate"),
        addend=inputs.get("Addend"),
        repeat_y=repeat_y,
        repeat_x=repeat_x,
        gate_offset=gate_offset,
        activation=activation(function),
    )


@lowers("blend.JoinEnlarged")
def _join_enlarged(plan: Plan, operator: Any, inputs: Operands, outputs: Operands) -> None:
    parts, out, start = list(inputs.all("Others")), outputs["Out"], 0
    parts.insert(operator.attr("position"), inputs["X"])
    for part in (part for part in parts if part.size):
        images, height, width, channels = part.shape
        dims = (images, height, out.shape[1] // height, width, out.shape[2] // width, channels)
        image, row, pixel, _ = part.strides()
        target = out.narrowed(channels, start).reshaped(*dims)
        strided_map(plan, dims, (target, target.strides()), (part, (image, row, 0, pixel, 0, 1)))
        start += channels
