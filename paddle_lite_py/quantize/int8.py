"""The int8 form of one layer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rounding
from .calibration import Statistics
from .layers import Layer
from .ranges import Range

# A layer's own error is measured on at most about this many rows and outputs.
_ENOUGH = 256


@dataclass
class Int8Layer:
    """`levels` has the shape of the layer's weights. There is a step and a bias for each output."""

    levels: np.ndarray
    steps: np.ndarray
    bias: np.ndarray
    # Relative, in the layer's result if its input is exact.
    error: float


def with_run_time_range(layer: Layer, input_factor: np.ndarray | None) -> Int8Layer:
    rows = layer.weights.reshape(len(layer.bias), -1)
    if input_factor is not None:
        rows = rows / input_factor
    levels, steps = rounding.nearest(rows)
    some = slice(None, None, 1 + len(rows) // _ENOUGH)
    error = relative_error(levels[some] * steps[some, None], rows[some])
    return _scaled(layer, levels, steps, layer.bias, error)


def calibrated(layer: Layer, input_range: Range, seen: Statistics) -> Int8Layer:
    """The weights undo the input's factors. The bias undoes its shift, and the mean of all rounding errors."""
    outputs, inputs = len(layer.bias), input_range.rounded(seen.rows)
    weights = layer.weights / layer.by_input(input_range.factor.astype(np.float32))
    steps = rounding.steps_of(weights.reshape(outputs, -1))
    weights /= layer.by_output(steps)
    if layer.is_depthwise:
        levels = rounding.compensated_by_taps(weights.reshape(outputs, -1), layer.window).reshape(weights.shape)
    else:
        by_tap = weights[0].transpose(0, 2, 1)
        levels = rounding.compensated_by_inputs(by_tap.reshape(-1, layer.channels), inputs)
        levels = levels.reshape(by_tap.shape).transpose(0, 2, 1)[None]
    coverage = _coverage(layer, seen.extent)
    wanted = _mean_result(layer, layer.weights, seen.mean, coverage)
    given = _mean_result(layer, levels, inputs.mean(0, np.float64), coverage) * steps
    error = _own_error(layer, levels, steps, seen.rows, inputs)
    return _scaled(layer, levels, steps, layer.bias + (wanted - given) * layer.scale, error)


def _scaled(layer: Layer, levels: np.ndarray, steps: np.ndarray, bias: np.ndarray, error: float) -> Int8Layer:
    """With the layer's scale in the steps, which must be positive, and its sign in the levels."""
    levels = levels.reshape(layer.weights.shape) * layer.by_output(np.sign(layer.scale).astype(np.int8))
    return Int8Layer(levels, steps * np.where(layer.scale, np.abs(layer.scale), 1), bias, error)


def _coverage(layer: Layer, extent: tuple[int, ...]) -> np.ndarray:
    """For each tap, about how often it falls in the image and not in the padding."""
    if not layer.is_padded:
        return np.ones(layer.weights.shape[3])
    dilations = layer.op.attrs.get("dilations", [1, 1])
    down, across = (
        (1 - np.abs(np.arange(taps) - (taps - 1) / 2) * dilation / size).clip(0)
        for taps, dilation, size in zip(layer.window, dilations, extent, strict=True)
    )
    return np.outer(down, across).ravel()


def _mean_result(layer: Layer, weights: np.ndarray, mean: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    return np.einsum("goit,git->go", weights, layer.by_input(mean)[:, 0] * coverage).ravel()


def _own_error(layer: Layer, levels: np.ndarray, steps: np.ndarray, exact: np.ndarray, rounded: np.ndarray) -> float:
    """Each tap is measured apart, since the rows are not neighbours."""
    rows = slice(None, None, 1 + len(exact) // _ENOUGH)
    outputs = slice(None, None, 1 + layer.weights.shape[1] // _ENOUGH)
    scale = layer.by_output(layer.scale.astype(np.float32))[:, outputs]

    def results(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        centred = (inputs[rows] - inputs.mean(0) * (len(inputs) > 1)).T
        by_tap = (weights * scale).transpose(0, 1, 3, 2).reshape(len(weights), -1, weights.shape[2])
        return by_tap @ centred.reshape(len(weights), weights.shape[2], -1)

    weights = levels[:, outputs] * layer.by_output(steps)[:, outputs]
    return relative_error(results(weights, rounded), results(layer.weights[:, outputs], exact))


def relative_error(found: np.ndarray, wanted: np.ndarray) -> float:
    noise, signal = (np.square(each, dtype=np.float64).sum() for each in (found - wanted, wanted))
    return float(np.sqrt(noise / signal)) if signal else 0.0
