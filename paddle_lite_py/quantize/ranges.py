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
_POWERS = ((0, 0.25), (0, 0.5), (0.5, 0.5), (0.25, 0.75), (0, 1))
_NO_FACTORS = (0, 0)
# Room beyond the largest value seen.
_MARGINS = (1.0, 1.15, 1.4, 1.8, 2.5)
# A channel that the samples hardly stir may yet wake, so it is taken to have at least this much of the median range.
_LEAST_RANGE = 1 / 16
# An output with less than this much of the median variance counts as if it had that much.
_LEAST_SIGNAL = 0.01
# Clipping is estimated from this many of the highest and lowest kept values of a channel.
_TAIL_ROWS = 32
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
    """Its arrays have three rows, as `Statistics.high` has. A choice is made from each, and the first one is used."""

    def __init__(self, seen: Statistics, numbers: np.ndarray, layers: list[Layer], may_shift: bool) -> None:
        self.seen, self.numbers, self.may_shift = seen, numbers, may_shift
        self._readers = [_Reader(layer, seen.variance) for layer in layers] or [_Reader(None, seen.variance)]
        self.importance = sum(reader.importance for reader in self._readers)
        ordered = [np.sort(half, 0) for half in seen.halves]
        self._tails = [(half[:_TAIL_ROWS], half[-_TAIL_ROWS:]) for half in ordered]

    def reach(self, shifts: bool) -> np.ndarray:
        """Half the width that each channel needs."""
        high, low = self.seen.high, self.seen.low
        return (high - low) / 2 if shifts and self.may_shift else np.maximum(high, -low)

    def _centres(self, reach: np.ndarray, shifts: bool) -> np.ndarray:
        """Spare room goes mostly to the longer tail, since the other is often a hard bound, as after relu."""
        if not (shifts and self.may_shift):
            return np.zeros_like(reach)
        high, low = self.seen.high, self.seen.low
        above = ((high - self.seen.mean + _TINY) / (high - low + 2 * _TINY)).clip(0, 1)
        return (high + low) / 2 + (2 * above - 1) * (reach - self.reach(shifts))

    def _clipping(self, centres: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """The mean squared error when each half of the samples is clipped to the range made from the other."""
        seen, total = self.seen, np.zeros(len(self.numbers))
        for half, other in ((1, 2), (2, 1)):
            bottom, top = centres[other] - reach[other], centres[other] + reach[other]
            lowest, highest = self._tails[half - 1]
            total += (_squared_excess(highest, top) + _squared_excess(bottom, lowest)).sum(0) / len(seen.rows)
            # The kept rows are too few to hold the rarest values.
            rarest = _squared_excess(seen.high[half], top) + _squared_excess(bottom, seen.low[half])
            total += rarest * _OVERSHOOTING / seen.rows_seen
        return total

    def best_range(self, factors: np.ndarray, shifts: bool) -> tuple[Range, float]:
        factors = factors[:, self.numbers]
        tight = (self.reach(shifts) * factors).max(1, keepdims=True)
        tight[tight < _TINY] = 1.0

        def noise_with(margin: float) -> float:
            reach = margin * tight / factors
            rounding = np.minimum(_NOISE_OF_STEP * (reach[0] / TOP) ** 2, self.seen.variance)
            return float(self.importance @ (rounding + self._clipping(self._centres(reach, shifts), reach)))

        noise, margin = min((noise_with(margin), margin) for margin in _MARGINS)
        limit, centre = float(np.float32(margin * tight[0, 0])), self._centres(margin * tight / factors, shifts)[0]
        # By whole steps, so that a zero, the commonest value, stays exact.
        shift = -np.rint(centre * factors[0] * TOP / limit) * limit / TOP
        noise += sum(reader.weight_noise(factors[0]) for reader in self._readers)
        return Range(factors[0], shift, limit), noise


def _squared_excess(values: np.ndarray, bound: np.ndarray) -> np.ndarray:
    return np.square(np.maximum(values - bound, 0))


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
    # For each channel number: the most room that it needs, and how much its noise matters.
    filled, importance = np.zeros((3, count)), np.zeros(count)
    for value in sorted(values.values(), key=lambda value: -len(value.numbers)):
        reach, known = value.reach(shifts), filled[0, value.numbers]
        # Each value has a limit of its own, so it counts in the unit that best matches the values before it.
        unit = _typical(reach[0, known > 0] / known[known > 0]) if known.any() else _typical(reach[0])
        for row, part in zip(filled, reach, strict=True):
            np.maximum.at(row, value.numbers, part / unit)
        np.add.at(importance, value.numbers, value.importance * unit**2)
    filled = np.maximum(filled, _LEAST_RANGE * _typical(filled[0]))
    sizes = np.sqrt(np.maximum(importance / _typical(importance), _LEAST_RANGE**4))
    factors = (sizes**weight_power / filled**range_power).astype(np.float32).astype(np.float64)
    found = {name: value.best_range(factors, shifts) for name, value in values.items()}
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
