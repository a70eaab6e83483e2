"""Indexing in NumPy. A negative index counts from the end, as in Paddle 3."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from ._rules import promoted


def index_input(op: Operator, slot: str) -> np.ndarray:
    """An input that must hold integers: NumPy would take booleans for a mask."""
    index = op.input(slot)
    if index.dtype.kind not in "iu":
        raise Error(f"input {slot} must hold integers")
    return index


def index_list(op: Operator, slot: str) -> np.ndarray:
    """A 0-d or 1-D index, which Paddle also accepts as one column."""
    index = index_input(op, slot)
    if index.shape[1:] not in ((), (1,)):
        raise Error(f"input {slot} must have shape [], [n] or [n, 1]")
    return index[:, 0] if index.ndim == 2 else index


def along_axis(index: np.ndarray, axis: int, rank: int) -> tuple[np.ndarray, ...]:
    """The key that follows `index` on one axis, and each element's own position on the others."""
    if index.ndim != rank:
        raise Error(f"the index must have rank {rank}, as the tensor has")
    key = list(np.ix_(*map(np.arange, index.shape)))
    key[normalize_axis(axis, rank)] = index
    return tuple(key)


def coordinates(index: np.ndarray) -> tuple[np.ndarray, ...]:
    """The key for an index whose last axis holds coordinates on a tensor's leading axes."""
    return tuple(index[..., axis] for axis in range(index.shape[-1]))


@register("multiplex")
class Multiplex(Operator):
    """Row i comes from the tensor of X that Ids[i] names."""

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", [self._type("Ids").size, *x.shape[1:]], promoted(self, "X"))

    def compute(self) -> None:
        ids = index_list(self, "Ids")
        self.set_output("Out", np.stack(self.input_list("X"))[ids, np.arange(len(ids))])
