"""Choose how each value is rounded.

A file has one range for a whole value, but channels may differ a thousandfold. So each is first multiplied by a factor,
which the readers' weights undo, and perhaps shifted, which their biases undo. The more that factors even out the
activations, the less even they leave the weights, so several are tried against an estimate of the layers' noise.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from .calibration import Statistics
from .groups import Group
from .layers import Layer
from .network import Network
from .rounding import TOP

# A channel's factor is its weights' size to the first power over its range to the second.
_POWERS = ((0, 0.5), (0.5, 0.5), (0.25, 0.75), (0, 1))
_NO_FACTORS = (0, 0)
# Room beyond the largest value seen.
_MARGINS = (1.0, 1.2, 1.5)
# A channel that the samples hardly stir may yet wake, so it is taken to have at least this much of the median range.
_LEAST_RANGE = 1 / 16
# An output with less than this much of the median variance counts as if it had that much.
_LEAST_SIGNAL = 0.01
# A value that overshoots its range has about this many neighbours that do too.
_OVERSHOOTING = 4
# Rounding errors are uniform within a step. Compensation removes about half of the weights'.
_NOISE_OF_STEP, _NOISE_OF_WEIGHT_STEP = 1 / 12, 1 / 24
# The share of the noise that may remain, for a factor to be worth an operator: in an epilogue, or as a pass of its own.
_WORTH_AN_EPILOGUE, _WORTH_A_PASS = 0.8, 0.4
# A layer's noise is estimated from at most about this many of its outputs.
_ENOUGH_OUTPUTS = 512
_TINY = 1e-20


@dataclass
class Range:
    """A value is rounded as `factor * value + shift`, in which `limit` is the top level."""

    factor: np.ndarray
    shift: np.ndarray
    limit: float

    @property
    def step(self) -> float:
        return self.limit / TOP

    def rounded(self, rows: np.ndarray) -> np.ndarray:
        """What the layers read."""
        levels = np.rint((rows * self.factor + self.shift).astype(np.float32) / np.float32(self.step))
        return np.clip(levels, -TOP - 1, TOP) * np.float32(self.step)


@dataclass
class Ranges:
    """For a group: a factor for each of its channel numbers, and a range for each value that may be rounded."""

    factors: np.ndarray
    of: dict[str, Range]
    noise: float = 0.0

    @property
    def has_factors(self) -> bool:
        return bool((self.factors != 1).any())


class _Reader:
    """How a layer passes noise on, relative to the variance of its outputs. Without a layer, as the identity does."""

    def __init__(self, layer: Layer | None, variance: np.ndarray) -> None:
        if layer is None:
            weights = np.ones((len(variance), 1, 1, 1), np.float32)
        else:
            spacing = math.ceil(layer.weights.shape[1] / _ENOUGH_OUTPUTS)
            weights = layer.weights[:, ::spacing] * layer.by_output(layer.scale)[:, ::spacing]
        self._mixes_channels = weights.shape[2] > 1
        self._variance, self._taps = variance, weights.shape[3]
        energy = np.square(weights, dtype=np.float64).sum(3)
        signal = (energy * variance.reshape(len(weights), 1, -1)).sum(2, keepdims=True)
        signal = (signal + _LEAST_SIGNAL * _typical(signal)) * signal.size
        self.importance = (energy / signal).sum(1).ravel()
        self._peaks = (np.abs(weights).max(3) / np.sqrt(signal))[0]

    def weight_noise(self, factor: np.ndarray) -> float:
        if not self._mixes_channels:
            return 0.0
        steps = (self._peaks / factor).max(1) / TOP
        return float(np.square(steps).sum() * _NOISE_OF_WEIGHT_STEP * (self._variance * factor**2).sum() * self._taps)


def _typical(values: np.ndarray) -> float:
    """The median of those that are not zero."""
    positive = values[values > _TINY]
    return float(np.median(positive)) if positive.size else 1.0


class _Value:
    def __init__(self, seen: Statistics, numbers: np.ndarray, layers: list[Layer], may_shift: bool) -> None:
        self.seen, self.numbers, self.may_shift = seen, numbers, may_shift
        self._readers = [_Reader(layer, seen.variance) for layer in layers] or [_Reader(None, seen.variance)]
        self.importance = sum(reader.importance for reader in self._readers)

    def centre(self, shifts: bool) -> np.ndarray:
        middle = (self.seen.high[0].astype(np.float64) + self.seen.low[0]) / 2
        return middle if shifts and self.may_shift else np.zeros_like(middle)

    def reach(self, centre: np.ndarray) -> np.ndarray:
        """How far from the centre each channel goes: on all samples, and without its most extreme one."""
        return np.maximum(self.seen.high - centre, centre - self.seen.low).clip(0)

    def best_range(self, factors: np.ndarray, centre: np.ndarray) -> tuple[Range, float]:
        """`factors` has two rows, as `reach` has. What the second would have clipped foretells what the first will."""
        factors, reach = factors[:, self.numbers], self.reach(centre)
        limits = (reach * factors).max(1)
        limits[limits < _TINY] = 1.0
        noises = []
        for margin in _MARGINS:
            steps = margin * limits[0] / TOP / factors[0]
            rounding = np.minimum(_NOISE_OF_STEP * steps**2, self.seen.variance)
            overshoot = (reach[0] - margin * limits[1] / factors[1]).clip(0)
            noises.append(self.importance @ (rounding + overshoot**2 * _OVERSHOOTING / self.seen.rows_seen))
        limit = float(np.float32(_MARGINS[np.argmin(noises)] * limits[0]))
        # By whole steps, so that a zero, the commonest value, stays exact.
        shift = -np.rint(centre * factors[0] * TOP / limit) * limit / TOP
        noise = min(noises) + sum(reader.weight_noise(factors[0]) for reader in self._readers)
        return Range(factors[0], shift, limit), noise


def choose_ranges(
    network: Network, group: Group, rounded: list[str], statistics: Mapping[str, Statistics], int8: Collection[Layer]
) -> Ranges:
    values = {}
    for name in rounded:
        layers = [layer for layer in group.layers_on(name) if layer in int8]
        may_shift = _may_shift(network, group, name, int8)
        values[name] = _Value(statistics[name], group.channels[name], layers, may_shift)
    count = 1 + max(numbers.max() for numbers in group.channels.values())
    sources = [name for name in group.channels if name not in group.carriers]
    is_cheap = all(_is_free_to_scale(network, name) for name in sources)
    best = plain = _ranges_for(values, count, _NO_FACTORS, shifts=False)
    if all(layer.reads_one_axis for layer in group.readers):
        # Paddle 2.6 fuses a shift that comes straight after attention, and gets it wrong.
        powers = (_NO_FACTORS, *_POWERS) if is_cheap else _POWERS
        choices = product(powers, {False, any(value.may_shift for value in values.values())})
        best = min((_ranges_for(values, count, *choice) for choice in choices), key=lambda ranges: ranges.noise)
    chosen = best if best.noise < plain.noise * (_WORTH_AN_EPILOGUE if is_cheap else _WORTH_A_PASS) else plain
    _share_limits(network, group, chosen)
    return chosen


def _is_free_to_scale(network: Network, name: str) -> bool:
    if network.producer(name).type == "layer_norm":
        return all(network.layer(op) for op in network.readers(name))
    return network.is_from_epilogue(name, network.layers)


def _may_shift(network: Network, group: Group, name: str, int8: Collection[Layer]) -> bool:
    """Padding is zeros, which a bias cannot tell from shifted values."""
    layers = [layer for layer in group.layers_on(name) if layer in int8]
    if not layers or group.carriers_on(name) or any(layer.is_padded for layer in layers):
        return False
    return layers[0].is_product or network.is_from_epilogue(name, network.layers)


def _ranges_for(values: Mapping[str, _Value], count: int, powers: tuple[float, float], shifts: bool) -> Ranges:
    weight_power, range_power = powers
    centres = {name: value.centre(shifts) for name, value in values.items()}
    # For each channel number: the most of a value's range that it fills, and how much its noise matters.
    filled, importance = np.zeros((2, count)), np.zeros(count)
    for name, value in values.items():
        reach = value.reach(centres[name])
        whole = max(reach[0].max(), _TINY)
        for row in range(2):
            np.maximum.at(filled[row], value.numbers, reach[row] / whole)
        np.add.at(importance, value.numbers, value.importance * whole**2)
    filled = np.maximum(filled, _LEAST_RANGE * _typical(filled[0]))
    sizes = np.sqrt(np.maximum(importance / _typical(importance), _LEAST_RANGE**4))
    factors = (sizes**weight_power / filled**range_power).astype(np.float32).astype(np.float64)
    found = {name: value.best_range(factors, centres[name]) for name, value in values.items()}
    return Ranges(factors[0], {name: each for name, (each, _) in found.items()}, sum(n for _, n in found.values()))


def _share_limits(network: Network, group: Group, ranges: Ranges) -> None:
    """A value that is only selected from takes the range of the selection, which then rounds nothing a second time."""
    targets = dict(ranges.of)
    for result, carrier in reversed(group.carriers.items()):
        if carrier.only_selects and result in targets and not targets[result].shift.any():
            for name in carrier.operands:
                if len(network.readers(name)) == 1:
                    targets.setdefault(name, targets[result])
                    if name in ranges.of:
                        ranges.of[name].limit = targets[result].limit
