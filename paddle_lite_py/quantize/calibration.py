"""What values a model's activations take on the user's samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

import numpy as np

from ..framework import Error, LoDTensor, Program
from ..framework.access import lod_of, tensor_of
from ..runtime.feeds import checked_feed, declared_inputs, in_feed_order
from ..runtime.predictor import Feeds
from .observing import observed

Sample = list[LoDTensor]
_Item = TypeVar("_Item")

# Pixels or tokens of a value that are kept for means and covariances: from this many to twice as many.
_KEPT_ROWS = 2048
# At most this many come from one sample or turn of a loop, so that they are varied.
_ROWS_AT_ONCE = 256
# Extremes are kept for at most this many runs of samples.
_MOST_RUNS = 64
# From this many samples to twice as many are kept, to measure errors on.
_KEPT_SAMPLES = 6


class _Thinned(Generic[_Item]):
    """Evenly spaced items of a stream of any length, which together weigh under twice `enough`."""

    def __init__(self, enough: int, weight: Callable[[_Item], int]) -> None:
        self.items: list[_Item] = []
        self._enough, self._weight = enough, weight
        self._seen, self._spacing, self._total = 0, 1, 0

    def offer(self, make: Callable[[], _Item]) -> None:
        if self._seen % self._spacing == 0:
            self.items.append(make())
            self._total += self._weight(self.items[-1])
        self._seen += 1
        if self._total >= 2 * self._enough:
            self.items, self._spacing = self.items[::2], 2 * self._spacing
            self._total = sum(map(self._weight, self.items))


class Statistics:
    """Of one value, for each channel. `finish` sums up what `watch` has seen."""

    def __init__(self, channels: int, axis: int) -> None:
        self._channels, self._axis = channels, axis
        self.times_seen = self.rows_seen = 0
        # The height and width, if it is an image.
        self.extent: tuple[int, ...] = ()
        # The extremes of each run of `_run_length` samples.
        self._highs: list[np.ndarray] = []
        self._lows: list[np.ndarray] = []
        self._run_length, self._samples, self._is_new_sample = 1, 0, True
        # Each item is some rows, and the number of their sample.
        self._kept: _Thinned[tuple[np.ndarray, int]] = _Thinned(_KEPT_ROWS, lambda item: len(item[0]))
        self._random = np.random.default_rng(0)

    def watch(self, value: np.ndarray) -> None:
        if not value.size:
            return
        if self._axis == 1:
            self.extent, planes = value.shape[2:], value.reshape(len(value), self._channels, -1)
        else:
            self.extent, planes = value.shape[1:-1], value.reshape(-1, self._channels, 1)
        if self._is_new_sample:
            self._begin_sample()
        np.maximum(self._highs[-1], planes.max((0, 2)), out=self._highs[-1])
        np.minimum(self._lows[-1], planes.min((0, 2)), out=self._lows[-1])
        self.times_seen += 1
        self.rows_seen += value.size // self._channels
        self._kept.offer(lambda: (self._some_rows(planes), self._samples - 1))

    def end_sample(self) -> None:
        self._is_new_sample = True

    def _begin_sample(self) -> None:
        if self._samples == _MOST_RUNS * self._run_length:
            self._highs = list(map(np.maximum, self._highs[::2], self._highs[1::2]))
            self._lows = list(map(np.minimum, self._lows[::2], self._lows[1::2]))
            self._run_length *= 2
        if self._samples % self._run_length == 0:
            self._highs.append(np.full(self._channels, -np.inf))
            self._lows.append(np.full(self._channels, np.inf))
        self._samples, self._is_new_sample = self._samples + 1, False

    def _some_rows(self, planes: np.ndarray) -> np.ndarray:
        batch, _, pixels = planes.shape
        chosen = self._random.choice(batch * pixels, min(batch * pixels, _ROWS_AT_ONCE), replace=False)
        return planes[chosen // pixels, :, chosen % pixels]

    @property
    def is_usable(self) -> bool:
        return bool(self.times_seen and np.isfinite(self._highs).all() and np.isfinite(self._lows).all())

    def finish(self) -> None:
        """`high` and `low` get three rows: for all the samples, for the first half of them, and for the second.

        Neighbouring samples are often alike, so halves tell better than single samples how much an unseen one differs.
        """
        kept, self._kept.items = self._kept.items, []
        self.rows = np.concatenate([rows for rows, _ in kept])
        self.mean, self.variance = self.rows.mean(0, np.float64), self.rows.var(0, np.float64)
        middle = len(self._highs) // 2
        self.high, self.low = (self._by_half(np.max, self._highs, middle), self._by_half(np.min, self._lows, middle))
        in_first = sum(len(rows) for rows, sample in kept if sample < middle * self._run_length)
        self.halves = self.rows[:in_first], self.rows[in_first:]

    def _by_half(self, extreme: Callable[..., np.ndarray], runs: list[np.ndarray], middle: int) -> np.ndarray:
        whole = extreme(runs, 0)
        # One sample says little of the next, so it is set against a tamer one.
        first = extreme(runs[:middle], 0) if middle else (2 * whole + self.mean) / 3
        return np.stack([whole, first, extreme(runs[middle:], 0)])


def calibrate(program: Program, statistics: Mapping[str, Statistics], samples: Iterable[Feeds]) -> list[Sample]:
    """Reads `samples` once, and returns a few of them."""
    predictor = observed(program, {name: each.watch for name, each in statistics.items()})
    kept: _Thinned[Sample] = _Thinned(_KEPT_SAMPLES, lambda _: 1)
    for number, feeds in enumerate(samples, 1):
        try:
            sample = checked_sample(program, feeds)
            predictor.run(sample)
        except Error as error:
            raise BadSample(number, error) from None
        for each in statistics.values():
            each.end_sample()
        kept.offer(sample.copy)
    if not kept.items:
        raise Error("there are no samples; to quantise without any, leave them out")
    return kept.items


class BadSample(Error):
    def __init__(self, number: int, cause: Error) -> None:
        super().__init__(f"sample {number}: {cause}")
        self.number, self.cause = number, cause


def checked_sample(program: Program, feeds: Feeds) -> Sample:
    """Copies, since a generator may fill the same arrays again."""
    inputs = declared_inputs(program.origin_program)
    sample = []
    for var, value in zip(inputs, in_feed_order([var.name for var in inputs], feeds), strict=True):
        tensor = checked_feed(var, value)
        array = np.array(tensor)
        if np.isnan(array).any():
            raise Error(f"input {var.name!r} holds NaN")
        sample.append(tensor_of(array, lod_of(tensor)))
    return sample
