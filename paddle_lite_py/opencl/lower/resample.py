"""Pooling, interpolation, and the blends and joins of feature pyramids."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._native.blend import Blend, JoinEnlarged
from ..._native.interpolation import Interpolation
from ..._native.pool import Pool2d
from ..plan import Plan, Tensor
from .arithmetic import strided_map, transpose
from .gemm import channels_last
from .reductions import MAX, MEAN, reduce_lines
from .registry import Formats, Operands, Struct, Unsupported, Window, ceil_div, lowers, packed_activation


@contextlib.contextmanager
def nhwc_result(plan: Plan, formats: Formats, result: Tensor) -> Iterator[Tensor]:
    """Where a channels-last kernel should write, so that `result` ends up in the operator's format."""
    images, channels, height, width = result.shape
    if formats.result_channels_last:
        yield result
    elif (channels == 1 or height * width == 1) and result.is_dense:
        yield result.reshaped(images, height, width, channels)
    else:
        staged = plan.temporary(images, height, width, channels)
        yield staged
        transpose(plan, staged, (0, 3, 1, 2), result)


def _nhwc_input(plan: Plan, formats: Formats, x: Tensor) -> Tensor:
    return x if formats.input_channels_last else channels_last(plan, x, False).narrowed(x.shape[1])


def _each_pixel(plan: Plan, name: str, y: Tensor, **arguments: Any) -> None:
    plan.launch(name, y.size // y.columns * ceil_div(y.columns, 4), y=y, out=y.shape, **arguments)


@lowers(Pool2d, programs=("resample", "reduce"))
def _pool(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    rows: Struct,
    columns: Struct,
    is_global: bool,
    average: bool,
    exclusive: bool,
    adaptive: bool,
    formats: Formats,
) -> None:
    if is_global:
        x, kind = inputs["X"], MEAN if average else MAX
        images, *others = x.shape
        if formats.input_channels_last:
            lines = x.reshaped(images, others[0] * others[1], others[2])
        else:
            lines = inputs.dense("X").reshaped(images * others[0], others[1] * others[2], 1)
        reduce_lines(plan, kind, lines, outputs.dense("Out"))
        return
    x = _nhwc_input(plan, formats, inputs["X"])
    with nhwc_result(plan, formats, outputs["Out"]) as y:
        modes = {"average": average, "exclusive": exclusive, "adaptive": adaptive}
        _each_pixel(
            plan,
            "pool",
            y,
            x=x,
            height=x.shape[1],
            width=x.shape[2],
            rows=Window(**rows),
            columns=Window(**columns),
            **modes,
        )


class _Taps(NamedTuple):
    positions: list[int]
    weights: list[float]


@lowers(Interpolation, programs=("resample",))
def _resize(
    plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, taps: int, axes: list[Struct], formats: Formats
) -> None:
    if len(inputs["X"].shape) != 4:
        raise Unsupported
    rows, columns = _Taps(**axes[0]), _Taps(**axes[1])
    positions = plan.table(np.array(rows.positions + columns.positions, np.int32))
    weights = plan.table(np.array(rows.weights + columns.weights, np.float32))
    x = _nhwc_input(plan, formats, inputs["X"])
    with nhwc_result(plan, formats, outputs["Out"]) as y:
        _each_pixel(
            plan, "resize", y, x=x, positions=positions, weights=weights, height=x.shape[1], width=x.shape[2], taps=taps
        )


@lowers(Blend, programs=("resample",))
def _blend(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    gate_offset: float,
    repeat_y: int,
    repeat_x: int,
    activation: Struct,
    formats: Formats,
) -> None:
    assert all(formats)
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
        activation=packed_activation(**activation),
    )


@lowers(JoinEnlarged)
def _join_enlarged(
    plan: Plan, operator: Any, inputs: Operands, outputs: Operands, *, formats: Formats, position: int
) -> None:
    """How often each pixel is repeated follows from the shapes."""
    assert all(formats)
    parts, out, start = list(inputs.all("Others")), outputs["Out"], 0
    parts.insert(position, inputs["X"])
    for part in (part for part in parts if part.size):
        images, height, width, channels = part.shape
        dims = (images, height, out.shape[1] // height, width, out.shape[2] // width, channels)
        image, row, pixel, _ = part.strides()
        target = out.narrowed(channels, start).reshaped(*dims)
        strided_map(plan, dims, (target, target.strides()), (part, (image, row, 0, pixel, 0, 1)))
        start += channels
