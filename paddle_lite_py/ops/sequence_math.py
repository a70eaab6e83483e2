"""Arithmetic along LoD sequences: softmax, lookahead and position encodings."""

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ._lod import owners_of, require_same_batch, row_offsets, spans, steps_of
from ._rules import (
    KeepsType,
)


def _rows_and_lengths(operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """X as a matrix and its sequence lengths, whether it has a LoD or is [batch, steps, width]."""
    x = operator.input("X")
    if x.ndim == 3 and not operator.lod("X"):
        return x.reshape(x.shape[0] * x.shape[1], x.shape[2]), np.full(x.shape[0], x.shape[1])
    if x.ndim != 2:
        raise Error("X must be a matrix with a LoD, or [batch, steps, width] without one")
    return x, np.diff(row_offsets(operator, "X"))


@register("sequence_softmax")
class SequenceSoftmax(KeepsType):
    lod_from = "X"

    def compute(self) -> None:
        x, offsets = self.input("X"), row_offsets(self, "X")
        if x.size != len(x):
            raise Error("X must have one value in each row")
        offsets = np.unique(offsets)
        starts, lengths, values = offsets[:-1], np.diff(offsets), x.ravel()
        powers = np.exp(values - np.repeat(np.maximum.reduceat(values, starts), lengths))
        self.set_output("Out", (powers / np.repeat(np.add.reduceat(powers, starts), lengths)).reshape(x.shape))


@register("row_conv")
class RowConv(KeepsType):
    """DeepSpeech2's lookahead: each column is filtered over the steps to come."""

    lod_from = "X"

    def compute(self) -> None:
        (x, lengths), weights = _rows_and_lengths(self), self.input("Filter")
        if weights.shape[1:] != x.shape[1:]:
            raise Error("Filter must be a matrix as wide as X")
        steps_left = np.repeat(lengths, lengths) - steps_of(lengths)
        out = np.zeros_like(x)
        for ahead, weight in enumerate(weights):
            rows = np.flatnonzero(steps_left > ahead)
            out[rows] += x[rows + ahead] * weight
        self.set_output("Out", out.reshape(self.input("X").shape))


@register("add_position_encoding")
class AddPositionEncoding(KeepsType):
    lod_from = "X"

    def compute(self) -> None:
        x, lengths = _rows_and_lengths(self)
        half, odd = divmod(x.shape[1], 2)
        if odd:
            raise Error(f"the width of X must be even; got {x.shape[1]}")
        periods = 10000.0 ** (np.arange(half) / (half - 1) if half > 1 else np.ones(half))
        angles = np.arange(lengths.max(initial=0))[:, None] / periods
        waves = (np.hstack([np.sin(angles), np.cos(angles)]) * self.attr("beta", 1.0)).astype(x.dtype)
        out = x * self.attr("alpha", 1.0) + waves[steps_of(lengths)]
        self.set_output("Out", out.reshape(self.input("X").shape))


@register("sequence_arithmetic", "search_seq_arithmetic")
class SequenceArithmetic(KeepsType):
    """Combines each sequence of X with that of Y, value by value. Where Y's is shorter, X's passes through."""

    lod_from = "X"

    def prepare(self) -> None:
        functions = {1: np.add, 2: np.subtract, 3: np.multiply}
        self._combine = functions[self.choice("op_type", 1, functions)]

    def compute(self) -> None:
        x, y, x_offsets, y_offsets = self.input("X"), self.input("Y"), row_offsets(self, "X"), row_offsets(self, "Y")
        require_same_batch(len(x_offsets) - 1, len(y_offsets) - 1)
        if x.shape[1:] != y.shape[1:]:
            raise Error("X and Y must be equally wide")
        shared = np.minimum(np.diff(x_offsets), np.diff(y_offsets))
        rows = spans(x_offsets[:-1], shared)
        out = x.copy()
        out[rows] = self._combine(x[rows], y[rows + (y_offsets - x_offsets)[owners_of(shared)]])
        self.set_output("Out", out)
