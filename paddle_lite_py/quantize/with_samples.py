"""Calibrate, round every layer that gains by it, and give up the most harmful until the error is tolerable."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count

from ..framework import Program
from ..runtime.predictor import Feeds
from . import int8
from .calibration import Sample, Statistics, calibrate
from .groups import Group, find_groups, rounded_values
from .judging import Judge
from .layers import Layer
from .network import Network
from .progress import Progress
from .ranges import choose_ranges
from .results import Result, layer_reports
from .tables import int8_tables
from .writing import Plan, write

# Reading or writing a value takes about as long as this many multiplications.
_COST_OF_VALUE = 16
# A layer that costs less gains nothing, as in a squeeze-excite block, unless it is this share of a tiny model.
_LEAST_COST, _LEAST_SHARE = 1 << 17, 0.02


def quantize_with_samples(network: Network, samples: Iterable[Feeds], tolerance: float, progress: Progress) -> Result:
    return _Quantizer(network, progress).run(samples, tolerance)


class _Quantizer:
    def __init__(self, network: Network, progress: Progress) -> None:
        self._network, self._progress = network, progress
        self._groups = find_groups(network, network.candidates())
        self._group_of = {layer: group for group in self._groups for layer in group.readers}
        self._candidates = [layer for layer in network.candidates() if layer in self._group_of]
        self._reasons: dict[Layer, str] = {}
        self._statistics: dict[str, Statistics] = {}
        # With all the candidates in int8.
        self._full = Plan(tables=int8_tables(network))

    def run(self, samples: Iterable[Feeds], tolerance: float) -> Result:
        kept = self._calibrate(samples)
        self._round()
        judge, reports = Judge(self._network, kept), layer_reports(self._network, self._full, self._reasons)
        program = write(self._network, self._full)
        error = judge.error(program)
        if error > tolerance:
            harms = {}
            for layer in self._progress("Trying each layer", self._candidates):
                harms[layer] = reports[layer].harm = judge.error(write(self._network, self._plan([layer])))
            chosen, program, error = self._within(tolerance, error, harms, judge)
            for layer in harms.keys() - chosen:
                reports[layer].reason = "too inexact"
        return Result(program, list(reports.values()), kept, error, judge.names)

    def _rounded(self, group: Group, layers: Iterable[Layer]) -> list[str]:
        return rounded_values(self._network, group, set(layers), self._candidates)

    def _calibrate(self, samples: Iterable[Feeds]) -> list[Sample]:
        """Also drops the candidates that turn out not to be worth it."""
        watched = {}
        for group in self._groups:
            for name in self._rounded(group, self._candidates):
                watched[name] = Statistics(len(group.channels[name]), group.axis)
        kept = calibrate(self._network.program, watched, self._progress("Calibrating", samples))
        for name, seen in watched.items():
            if seen.is_usable:
                seen.finish()
                self._statistics[name] = seen
        usable = [layer for layer in self._candidates if layer.source in self._statistics]
        least = min(_LEAST_COST, _LEAST_SHARE * sum(map(self._cost, usable)))
        for layer in self._candidates:
            if layer.source not in self._statistics:
                ran = watched[layer.source].times_seen
                self._reasons[layer] = "its input is not finite" if ran else "no sample reaches it"
            elif self._cost(layer) < least:
                self._reasons[layer] = "too small to gain"
        self._candidates = [layer for layer in usable if layer not in self._reasons]
        return kept

    def _cost(self, layer: Layer) -> float:
        """In multiplications, each time that it runs."""
        seen = self._statistics[layer.source]
        inputs = seen.rows_seen / seen.times_seen
        outputs = inputs / math.prod(layer.op.attrs.get("strides", ()))
        return outputs * layer.weights.size + _COST_OF_VALUE * (inputs * layer.channels + outputs * len(layer.bias))

    def _round(self) -> None:
        for layer in self._progress("Rounding weights", self._candidates):
            group = self._group_of[layer]
            if group not in self._full.groups:
                rounded = [name for name in self._rounded(group, self._candidates) if name in self._statistics]
                ranges = choose_ranges(self._network, group, rounded, self._statistics, self._candidates)
                self._full.groups[group] = ranges
            input_range = self._full.groups[group].of[layer.source]
            self._full.layers[layer] = int8.calibrated(layer, input_range, self._statistics[layer.source])

    def _plan(self, layers: Iterable[Layer]) -> Plan:
        plan = Plan({layer: self._full.layers[layer] for layer in layers})
        for group, ranges in self._full.groups.items():
            if rounded := [name for name in self._rounded(group, plan.layers) if name in ranges.of]:
                plan.groups[group] = replace(ranges, of={name: ranges.of[name] for name in rounded})
        return plan

    def _within(
        self, tolerance: float, error: float, harms: Mapping[Layer, float], judge: Judge
    ) -> tuple[list[Layer], Program, float]:
        """Give up the layers that do the most harm for their cost, a few at a time."""

        def harm_for_cost(layer: Layer) -> float:
            return harms[layer] ** 2 / (self._cost(layer) * self._statistics[layer.source].times_seen)

        chosen = sorted(harms, key=harm_for_cost)
        for _ in self._progress("Choosing layers", count()):
            # Squared errors add up, roughly. Going half of the way keeps a poor estimate from giving up too many.
            left = sum(harms[layer] ** 2 for layer in chosen)
            aim = left * (1 + (tolerance / error) ** 2) / 2
            while chosen:
                left -= harms[chosen.pop()] ** 2
                if not left > aim:
                    break
            plan = self._plan(chosen)
            plan.tables = self._full.tables if chosen else {}
            program = write(self._network, plan)
            error = judge.error(program)
            if error <= tolerance or not chosen:
                break
        return chosen, program, error
