"""Distinct values, and how often each occurs."""

import math

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from .._native.typed import UNKNOWN, TensorType
from ..framework import Error
from ..framework.limits import within_limits
from ._rules import (
    with_rows,
    with_size,
)


def _items(op: Operator) -> tuple[np.ndarray, int]:
    """X, flattened unless the operator names an axis, and the axis along which its items lie."""
    x, axes = op.input("X"), op.ints("axis", default=[])
    return (np.atleast_1d(x), normalize_axis(axes[0], x.ndim)) if axes else (x.ravel(), 0)


def _declare_distinct(op: Operator, per_distinct_item: tuple[str, ...]) -> None:
    """Out holds the distinct items, and Index has a number for each item of X."""
    x, axes = op._type("X"), op.ints("axis", default=[])
    shape, axis = (x.shape or (1,), normalize_axis(axes[0], x.rank)) if axes else ((math.prod(x.shape),), 0)
    dtype = op.dtype_attr(default=np.int64)
    op._declare("Out", with_size(shape, axis, UNKNOWN), x.dtype)
    op._declare("Index", [shape[axis]], dtype)
    for slot in per_distinct_item:
        op._declare(slot, [UNKNOWN], dtype)


@register("unique", "unique_with_counts")
class Unique(Operator):
    """Sorted with `is_sorted`; otherwise, as in Fluid, in order of first appearance."""

    def _infer(self) -> None:
        _declare_distinct(self, ("Indices", "Counts", "Count"))

    def compute(self) -> None:
        x, axis = _items(self)
        _, firsts, inverse, counts = np.unique(x.swapaxes(0, axis), True, True, True, 0 if x.ndim > 1 else None)
        if not self.attr("is_sorted", False):
            order = firsts.argsort()
            firsts, inverse, counts = firsts[order], order.argsort()[inverse], counts[order]
        self.set_output("Out", x.take(firsts, axis))
        dtype = self.dtype_attr(default=np.int64)
        for slot, values in (("Indices", firsts), ("Index", inverse), ("Counts", counts), ("Count", counts)):
            self.set_output(slot, values.ravel().astype(dtype))


@register("unique_consecutive")
class UniqueConsecutive(Operator):
    def _infer(self) -> None:
        _declare_distinct(self, ("Counts",))

    def compute(self) -> None:
        x, axis = _items(self)
        items = x.swapaxes(0, axis)
        starts_run = np.ones(len(items), bool)
        starts_run[1:] = (items[1:] != items[:-1]).any(tuple(range(1, x.ndim)))
        starts, dtype = np.flatnonzero(starts_run), self.dtype_attr(default=np.int64)
        self.set_output("Out", x.take(starts, axis))
        self.set_output("Index", (starts_run.cumsum() - 1).astype(dtype))
        self.set_output("Counts", np.diff(starts, append=len(items)).astype(dtype))


@register("bincount")
class Bincount(Operator):
    @staticmethod
    def _dtype(weights: np.ndarray | TensorType | None) -> str:
        if weights is None:
            return "int64"
        return "float32" if weights.dtype == np.float32 else "float64"

    def _infer(self) -> None:
        self._declare("Out", [UNKNOWN], self._dtype(self._type("Weights") if self.has_input("Weights") else None))

    def compute(self) -> None:
        x, weights, least = self.input("X"), self.optional_input("Weights"), self.attr("minlength", 0)
        within_limits([max(int(x.max(initial=0)) + 1, least)], np.int64)
        counts = np.bincount(x, weights, least)
        self.set_output("Out", counts.astype(self._dtype(weights)))


@register("histogram")
class Histogram(Operator):
    def _dtype(self) -> str:
        return "float32" if self.has_input("Weight") or self.attr("density", False) else "int64"

    def _infer(self) -> None:
        self._declare("Out", [self.attr("bins", 100)], self._dtype())

    def compute(self) -> None:
        x, bins = self.input("X").ravel(), self.attr("bins", 100)
        within_limits([bins], np.int64)
        low, high = self.attr("min", 0), self.attr("max", 0)
        if low == high and x.size:
            low, high = x.min().item(), x.max().item()
        if low == high:
            low, high = low - 1, high + 1
        if not -np.inf < low < high < np.inf:
            raise Error(f"the range {low} to {high} is not finite and increasing")
        inside = (x >= low) & (x <= high)
        positions = np.minimum(((x[inside] - low) * bins / (high - low)).astype(np.int64), bins - 1)
        # Weight and density are Paddle 3's.
        weights = self.optional_input("Weight")
        counts = np.bincount(positions, None if weights is None else weights.ravel()[inside], bins)
        if self.attr("density", False):
            counts = counts / (counts.sum() * (high - low) / bins)
        self.set_output("Out", counts.astype(self._dtype()))


@register("segment_pool")
class SegmentPool(Operator):
    """Pools the rows of X that have the same segment id. A segment without rows gives zeros."""

    def _infer(self) -> None:
        self._declare_as("Out", with_rows(self._type("X"), UNKNOWN, lod_level=0))

    def compute(self) -> None:
        pools = {"SUM": np.add, "MEAN": np.add, "MAX": np.maximum, "MIN": np.minimum}
        kind, x, ids = self.choice("pooltype", "SUM", pools), self.input("X"), self.input("SegmentIds").ravel()
        if len(ids) != len(x) or (np.diff(ids, prepend=0) < 0).any():
            raise Error("SegmentIds must hold one id for each row of X, not negative and in order")
        present, starts, counts = np.unique(ids, return_index=True, return_counts=True)
        pooled = pools[kind].reduceat(x, starts, axis=0)
        result = np.zeros(within_limits((int(ids.max(initial=-1)) + 1, *x.shape[1:]), x.dtype), x.dtype)
        result[present] = (pooled.T / counts).T if kind == "MEAN" else pooled
        self.set_output("Out", result)
