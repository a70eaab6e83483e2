"""Convolutions: dense and grouped, depthwise, and transposed."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._native.conv import Conv2d, Conv2dTranspose
from ..context import DeviceContext
from ..plan import Plan
from ..programs import DEPTHWISE_FORMS
from .gemm import Filter, channels_last, conv_arguments, multiply, once_if_constant, padded_bias, scaled, send_filter
from .registry import Formats, Operands, Struct, Window, ceil_div, lowers, packed_finish, round_up
from .resample import nhwc_result


def _is_depthwise(operator: Any, groups: int) -> bool:
    outputs, depth = operator.input("Filter").shape[:2]
    return depth == 1 and outputs == groups


@once_if_constant
def _send_filter(context: DeviceContext, operator: Any) -> Filter:
    oihw, groups = operator.input("Filter"), operator.parameters["groups"]
    outputs, depth, height, width = oihw.shape
    taps = height * width
    if not _is_depthwise(operator, groups):
        shape = (groups, taps, depth, outputs // groups)
        by_group = oihw.reshape(groups, -1, depth, taps).transpose(0, 3, 2, 1)
        return send_filter(context, operator, "Filter", "conv", shape, lambda: scaled(operator, by_group))
    padded = round_up(outputs, 4)

    def build() -> np.ndarray:
        by_tap = scaled(operator, oihw.reshape(outputs, taps).T[None])[0]
        return context.stored(np.pad(by_tap, [(0, 0), (0, padded - outputs)]))

    weights = context.weights(operator, "depthwise", ("Filter", "WeightScale"), build)
    return Filter(
        weights, padded_bias(context, operator, 1, outputs, padded), 1, outputs, padded, outputs, taps, padded
    )


@lowers(Conv2d, programs=("conv", "depthwise"), heavy=True, send_weights=_send_filter)
def _conv(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    rows: Struct,
    columns: Struct,
    groups: int,
    finish: Struct,
    formats: Formats,
) -> None:
    down, across, filter = Window(**rows), Window(**columns), _send_filter(plan.context, operator)
    x = channels_last(
        plan, inputs["Input"], formats.input_channels_last, filter.groups, filter.padded_depth, inputs.get("InputGate")
    )
    with nhwc_result(plan, formats, outputs["Output"]) as y:
        residual = inputs.get("ResidualData")
        arguments = conv_arguments(x, filter, y, (down, across), residual, *packed_finish(**finish))
        if not _is_depthwise(operator, groups):
            multiply(plan, arguments)
            return
        name = f"depthwise_{down.kernel}x{across.kernel}_{across.stride}"
        if name not in DEPTHWISE_FORMS or (down.dilation, across.dilation) != (1, 1):
            name = "depthwise"
        images, height, width, channels = y.shape
        items = images * height * ceil_div(width, DEPTHWISE_FORMS[name]["PIXELS"]) * ceil_div(channels, 4)
        plan.launch(name, items, **arguments)


@once_if_constant
def _send_transposed_filter(context: DeviceContext, operator: Any) -> Filter:
    """As a 1x1 convolution that gives each pixel's product with every tap. The bias is added later."""
    iohw, groups = operator.input("Filter"), operator.parameters["groups"]
    inputs, outputs, height, width = iohw.shape
    padded = round_up(outputs, 8)
    shape = (groups, 1, inputs // groups, height * width * padded)

    def weights() -> np.ndarray:
        by_tap = scaled(operator, iohw.reshape(groups, -1, outputs, height * width).swapaxes(2, 3))
        return np.pad(by_tap, [(0, 0), (0, 0), (0, 0), (0, padded - outputs)]).reshape(shape)

    return send_filter(context, operator, "Filter", "transposed", shape, weights, bias="")


@lowers(Conv2dTranspose, programs=("conv", "resample"), heavy=True, send_weights=_send_transposed_filter)
def _transposed_conv(
    plan: Plan,
    operator: Any,
    inputs: Operands,
    outputs: Operands,
    *,
    rows: Struct,
    columns: Struct,
    groups: int,
    finish: Struct,
    formats: Formats,
) -> None:
    # It has no residual.
    function, _ = packed_finish(**finish)
    filter = _send_transposed_filter(plan.context, operator)
    x = channels_last(plan, inputs["Input"], formats.input_channels_last, groups, filter.padded_depth)
    products = plan.temporary(*x.shape[:3], groups * filter.n)
    multiply(plan, conv_arguments(x, filter, products))
    with nhwc_result(plan, formats, outputs["Output"]) as y:
        channels = y.columns // groups
        plan.launch(
            "spread",
            y.size // channels * ceil_div(channels, 4),
            x=products,
            bias=padded_bias(plan.context, operator, groups, channels, round_up(channels, 8)),
            y=y.narrowed(channels),
            out=y.shape,
            height=x.shape[1],
            width=x.shape[2],
            group_channels=channels,
            rows=Window(**rows),
            columns=Window(**columns),
            activation=function,
        )
