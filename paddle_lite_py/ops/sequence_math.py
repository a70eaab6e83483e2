"""Arithmetic along LoD sequences: pooling, softmax, context windows and position encodings."""

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ._lod import owners_of, require_same_batch, row_offsets, spans, steps_of


def _rows_and_lengths(operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """X as a matrix and its sequence lengths, whether it has a LoD or is [batch, steps, width]."""
    x = operator.input("X")
    if x.ndim == 3 and not operator.lod("X"):
        return x.reshape(x.shape[0] * x.shape[1], x.shape[2]), np.full(x.shape[0], x.shape[1])
    if x.ndim != 2:
        raise Error("X must be a matrix with a LoD, or [batch, steps, width] without one")
    return x, np.diff(row_offsets(operator, "X"))


@register("sequence_pool")
class SequencePool(Operator):
    def prepare(self) -> None:
        self._kind = self.choice("pooltype", "AVERAGE", ("AVERAGE", "SUM", "SQRT", "MAX", "MIN", "FIRST", "LAST"))

    def compute(self) -> None:
        x, offsets = self.input("X"), row_offsets(self, "X")
        filled = np.flatnonzero(np.diff(offsets))
        starts, ends = offsets[filled], offsets[filled + 1]
        out = np.full((len(offsets) - 1, *x.shape[1:]), self.attr("pad_value", 0.0), x.dtype)
        if self._kind in ("FIRST", "LAST"):
            out[filled] = x[starts if self._kind == "FIRST" else ends - 1]
        else:
            # A reduction for each sequence runs along whole rows; ufunc.reduceat goes a column at a time.
            for index, start, end in zip(filled, starts, ends, strict=True):
                out[index] = self._reduce(x[start:end])
        self.set_output("Out", out, self.lod("X")[:-1])
        if self._kind == "MAX" and self.has_output("MaxIndex") and not self.attr("is_test", False):
            winners = np.full(out.shape, -1, np.int32)
            for index, start, end in zip(filled, starts, ends, strict=True):
                winners[index] = start + x[start:end].argmax(axis=0)
            self.set_output("MaxIndex", winners)

    def _reduce(self, rows: np.ndarray) -> np.ndarray:
        if self._kind in ("MAX", "MIN"):
            return rows.max(axis=0) if self._kind == "MAX" else rows.min(axis=0)
        total = rows.sum(axis=0)
        return total if self._kind == "SUM" else total / (len(rows) if self._kind == "AVERAGE" else len(rows) ** 0.5)


@register("sequence_softmax")
class SequenceSoftmax(Operator):
    lod_from = "X"

    def compute(self) -> None:
        x, offsets = self.input("X"), row_offsets(self, "X")
        if x.size != len(x):
            raise Error("X must have one value in each row")
        offsets = np.unique(offsets)
        starts, lengths, values = offsets[:-1], np.diff(offsets), x.ravel()
        powers = np.exp(values - np.repeat(np.maximum.reduceat(values, starts), lengths))
        self.set_output("Out", (powers / np.repeat(np.add.reduceat(powers, starts), lengths)).reshape(x.shape))


@register("sequence_conv")
class SequenceConv(Operator):
    lod_from = "X"

    def prepare(self) -> None:
        self.choice("contextStride", 1, (1,))

    def compute(self) -> None:
        x, weights, offsets = self.input("X"), self.input("Filter"), row_offsets(self, "X")
        first, size = self.attr("contextStart", 0), self.attr("contextLength")
        if x.ndim != 2 or weights.ndim != 2 or len(weights) != size * x.shape[1]:
            raise Error(f"X must be a matrix, and Filter must have {size} rows for each of its columns")
        lengths = np.diff(offsets)
        starts, ends = np.repeat(offsets[:-1], lengths)[:, None], np.repeat(offsets[1:], lengths)[:, None]
        rows = np.arange(len(x))[:, None] + np.arange(first, first + size)
        # A window's rows outside its sequence come from padding that is stacked below X.
        if self.attr("paddingTrainable", False):
            padding, above = self.input("PaddingData"), max(0, -first)
            if len(padding) != (expected := above + max(0, first + size - 1)):
                raise Error(f"PaddingData must have {expected} rows")
            padding_rows = above + rows - np.where(rows < starts, starts, ends)
        else:
            padding, padding_rows = np.zeros((1, x.shape[1]), x.dtype), 0
        rows = np.where((starts <= rows) & (rows < ends), rows, len(x) + padding_rows)
        self.set_output("Out", np.concatenate([x, padding])[rows].reshape(len(x), len(weights)) @ weights)


@register("row_conv")
class RowConv(Operator):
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
class AddPositionEncoding(Operator):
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
class SequenceArithmetic(Operator):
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
