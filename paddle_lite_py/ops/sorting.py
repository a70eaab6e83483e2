"""Order statistics. NaN sorts above every number, and equal values keep their order."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error

# Rows shorter than this are sorted whole, which is quicker than selecting first.
_SELECTION_WIDTH = 64


def _order(rows: np.ndarray, descending: bool) -> np.ndarray:
    if not descending:
        return rows.argsort(kind="stable")
    return rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]


def first_in_order(rows: np.ndarray, k: int, descending: bool) -> np.ndarray:
    """The first `k` columns of `_order`, without sorting the rest."""
    width = rows.shape[-1]
    if k == 1 and descending:
        return rows.argmax(-1, keepdims=True)
    if width < max(_SELECTION_WIDTH, 2 * k) or k == 0 or np.isnan(rows).any():
        return _order(rows, descending)[..., :k]
    rank = width - k if descending else k - 1
    limit = np.partition(rows, rank)[..., rank, None]
    chosen = rows >= limit if descending else rows <= limit
    surplus = np.count_nonzero(chosen, axis=-1, keepdims=True) - k
    if surplus.any():
        tied = rows == limit
        chosen &= ~tied | (tied[..., ::-1].cumsum(-1)[..., ::-1] > surplus)
    columns = np.flatnonzero(chosen).reshape(*rows.shape[:-1], k) % width
    return np.take_along_axis(columns, _order(np.take_along_axis(rows, columns, -1), descending), -1)


class _Selection(Operator):
    """Picks positions along `axis`, and gives them with their values."""

    lod_from = "X"
    _picks_one = False

    def _pick(self, rows: np.ndarray) -> np.ndarray:
        """Positions along the last axis."""
        raise NotImplementedError

    def _count(self, width: int) -> int:
        k = self.scalar("k", "K", 1)
        if not 1 <= k <= width:
            raise Error(f"k is {k}, but the axis has {width} elements")
        return int(k)

    def _infer(self) -> None:
        x = self._type("X")
        shape = list(x.shape)
        if self._picks_one and shape:
            axis = normalize_axis(self.attr("axis", -1), x.rank)
            shape[axis : axis + 1] = [1] if self.attr("keepdim", False) else []
        self._declare("Out", shape, x.dtype)
        self._declare("Indices", shape, np.int64)

    def compute(self) -> None:
        x = self.input("X")
        axis = normalize_axis(self.attr("axis", -1), x.ndim)
        rows = np.atleast_1d(x).swapaxes(axis, -1)
        positions = self._pick(rows).astype(np.int64, copy=False)
        drop_axis = x.ndim == 0 or (self._picks_one and not self.attr("keepdim", False))
        for slot, picked in (("Out", np.take_along_axis(rows, positions, -1)), ("Indices", positions)):
            result = picked.swapaxes(axis, -1)
            self.set_output(slot, result.squeeze(axis) if drop_axis else result)


@register("argsort")
class Argsort(_Selection):
    def _pick(self, rows: np.ndarray) -> np.ndarray:
        return _order(rows, self.attr("descending", False))


@register("kthvalue")
class Kthvalue(_Selection):
    _picks_one = True

    def _pick(self, rows: np.ndarray) -> np.ndarray:
        return first_in_order(rows, self._count(rows.shape[-1]), descending=False)[..., -1:]


@register("mode")
class Mode(_Selection):
    """The smallest of the most frequent values, at its last position."""

    _picks_one = True

    def _pick(self, rows: np.ndarray) -> np.ndarray:
        order = _order(rows, descending=False)
        ordered, columns = np.take_along_axis(rows, order, -1), np.arange(rows.shape[-1])
        run_starts = np.maximum.accumulate((ordered != np.roll(ordered, 1, -1)) * columns, axis=-1)
        return np.take_along_axis(order, (columns - run_starts).argmax(-1, keepdims=True), -1)


@register("searchsorted")
class Searchsorted(Operator):
    def _infer(self) -> None:
        self._declare("Out", self._type("Values").shape, np.int32 if self.attr("out_int32", False) else np.int64)

    def compute(self) -> None:
        sequences, values = self.input("SortedSequence"), self.input("Values")
        if sequences.ndim > 1 and sequences.shape[:-1] != values.shape[:-1]:
            raise Error("SortedSequence and Values must agree on every axis but the last")
        positions = np.empty(values.shape, np.int32 if self.attr("out_int32", False) else np.int64)
        for row in np.ndindex(sequences.shape[:-1]):
            positions[row] = sequences[row].searchsorted(values[row], "right" if self.attr("right", False) else "left")
        # Paddle puts minus infinity at the end too.
        positions[~np.isfinite(values)] = sequences.shape[-1]
        self.set_output("Out", positions)
