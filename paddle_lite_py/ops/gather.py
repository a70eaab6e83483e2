"""Reading elements by index or by mask. A negative index counts from the end, as in Paddle 3."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error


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


@register("gather")
class Gather(Operator):
    def compute(self) -> None:
        x = self.input("X")
        axis = normalize_axis(self.scalar("axis", "Axis", 0), x.ndim)
        self.set_output("Out", x.take(index_list(self, "Index"), axis))


@register("index_select")
class IndexSelect(Operator):
    def compute(self) -> None:
        x = self.input("X")
        axis = normalize_axis(self.attr("dim", 0), x.ndim)
        self.set_output("Out", x.take(index_list(self, "Index").ravel(), axis))


@register("gather_nd")
class GatherNd(Operator):
    lod_from = "X"

    def compute(self) -> None:
        x, index = self.input("X"), index_input(self, "Index")
        key = coordinates(index)
        self.set_output("Out", x[key] if key else np.broadcast_to(x, index.shape[:-1] + x.shape))


@register("index_sample")
class IndexSample(Operator):
    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Out", x[along_axis(index_input(self, "Index"), 1, x.ndim)])


@register("take_along_axis")
class TakeAlongAxis(Operator):
    def compute(self) -> None:
        x = self.input("Input")
        self.set_output("Result", x[along_axis(index_input(self, "Index"), self.attr("Axis"), x.ndim)])


@register("masked_select")
class MaskedSelect(Operator):
    def compute(self) -> None:
        x, mask = np.broadcast_arrays(self.input("X"), self.input("Mask").astype(bool, copy=False))
        self.set_output("Y", x[mask])


@register("where_index")
class WhereIndex(Operator):
    def compute(self) -> None:
        self.set_output("Out", np.argwhere(self.input("Condition")).astype(np.int64, copy=False))


@register("multiplex")
class Multiplex(Operator):
    """Row i comes from the tensor of X that Ids[i] names."""

    def compute(self) -> None:
        ids = index_list(self, "Ids")
        self.set_output("Out", np.stack(self.input_list("X"))[ids, np.arange(len(ids))])
