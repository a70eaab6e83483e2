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
    """Of one value, for each channel. `high` and `low` have two rows: the most extreme sample's, then the next's."""

    def __init__(self, channels: int, axis: int) -> None:
        self._channels, self._axis = channels, axis
        self.high = np.full((2, channels), -np.inf, np.float32)
        self.low = -self.high
        self._sample_high, self._sample_low = self.high[0].copy(), self.low[0].copy()
        self.times_seen = self.rows_seen = 0
        # The height and width, if it is an image.
        self.extent: tuple[int, ...] = ()
        self._kept: _Thinned[np.ndarray] = _Thinned(_KEPT_ROWS, len)
        self._random = np.random.default_rng(0)

    def watch(self, value: np.ndarray) -> None:
        if not value.size:
            return
        self.extent = value.shape[2:] if self._axis == 1 else value.shape[1:-1]
        # As [batch, channels, pixels]
        planes = value.reshape(
            len(value) if self._axis == 1 else -1, self._channels, *([-1] if self._axis == 1 else [1])
        )
        np.maximum(self._sample_high, planes.max((0, 2)), out=self._sample_high)
        np.minimum(self._sample_low, planes.min((0, 2)), out=self._sample_low)
        self.times_seen += 1
        self.rows_seen += value.size // self._channels
        self._kept.offer(lambda: self._some_rows(planes))

    def _some_rows(self, planes: np.ndarray) -> np.ndarray:
        batch, _, pixels = planes.shape
        chosen = self._random.choice(batch * pixels, min(batch * pixels, _ROWS_AT_ONCE), replace=False)
        return planes[chosen // pixels, :, chosen % pixels]

    def end_sample(self) -> None:
        self.high = np.sort(np.vstack([self.high, self._sample_high]), 0)[:0:-1]
        self.low = np.sort(np.vstack([self.low, self._sample_low]), 0)[:2]
        self._sample_high.fill(-np.inf)
        self._sample_low.fill(np.inf)

    def finish(self) -> None:
        """Sets `rows`, `mean` and `variance`."""
        self.rows = np.concatenate(self._kept.items)
        self._kept.items.clear()
        self.mean, self.variance = self.rows.mean(0, np.float64), self.rows.var(0, np.float64)
        # One sample has no runner-up, and says little of the next.
        for extremes in (self.high, self.low):
            extremes[1] = np.where(np.isfinite(extremes[1]), extremes[1], (extremes[0] + self.mean) / 2)

    @property
    def is_usable(self) -> bool:
        return bool(np.isfinite(self.high[0]).all() and np.isfinite(self.low[0]).all())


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
