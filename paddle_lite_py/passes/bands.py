"""Masks that depend only on how far a key is from its query: causal ones, and sliding windows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..framework import OpDesc
from ..graph.graph import Graph
from .patterns import RESHAPES, Sizes, as_scaled, fits_within, operand_orders, uniform_value

# Further than any two positions are apart.
_FAR = 1 << 30
# How many operators deep to look.
_DEEPEST = 12
# For each comparison, the offset from its right side to the least or the greatest left side that passes.
_LEAST = {"greater_equal": 0, "greater_than": 1}
_GREATEST = {"less_equal": 0, "less_than": -1}


class Band(NamedTuple):
    """`inside` where the key's position less the query's is within [low, high], and `outside` elsewhere.

    Positions count from the last query and the last key if `at_end` is set.
    """

    inside: float
    outside: float
    low: int = -_FAR
    high: int = _FAR
    at_end: bool = False

    @property
    def is_uniform(self) -> bool:
        return self.inside == self.outside

    def attributes(self) -> dict[str, Any]:
        return {"band": [self.low, self.high], "band_at_end": self.at_end}

    def values(self) -> np.ndarray:
        return np.array([self.inside, self.outside], np.float32)

    def with_values(self, inside: float, outside: float) -> Band:
        return self._replace(inside=inside, outside=outside)

    def with_inside(self, value: float) -> Band | None:
        """The same mask, told so that it has this value inside, if a band can say that."""
        if self.is_uniform or value not in (self.inside, self.outside):
            return None
        if value == self.inside:
            return self
        if self.low == -_FAR:
            return Band(value, self.inside, self.high + 1, _FAR, self.at_end)
        return Band(value, self.inside, -_FAR, self.low - 1, self.at_end) if self.high == _FAR else None

    def within(self, other: Band) -> Band | None:
        """Zero but where both this and `other` are not."""
        own = self if self.is_uniform else self.with_inside(self.inside or self.outside)
        limits = other.with_inside(1.0)
        if own is None or limits is None:
            return None
        if own.is_uniform:
            return limits.with_values(own.inside, 0.0)
        if own.outside != 0 or own.at_end != limits.at_end:
            return None
        return own._replace(low=max(own.low, limits.low), high=min(own.high, limits.high))


def find_band(graph: Graph, name: str, scores: Sizes, looked_through: set[int]) -> Band | None:
    """What the value is when it is broadcast to the shape of the scores, with 0 inside if it is a float and can."""
    band = _Reader(graph, scores, looked_through).read(name, _DEEPEST)
    if band is None or band.is_uniform:
        return None
    return (band.with_inside(0.0) or band) if graph.is_float32(name) else band


class _Reader:
    def __init__(self, graph: Graph, scores: Sizes, looked_through: set[int]) -> None:
        self._graph, self._scores, self._looked_through = graph, scores, looked_through

    def read(self, name: str, depth: int) -> Band | None:
        op, kind = self._graph.producer(name), self._graph.type(name)
        if kind.dtype not in (np.float32, np.bool_) or kind.rank is None or kind.rank > len(self._scores) or not depth:
            return None
        value = uniform_value(self._graph, name)
        if value is not None:
            is_like_a_band = op is not None and op.type == "fill_any_like" and self.read(op.input("X")[0], depth - 1)
            band = Band(value, value) if fits_within(kind.shape, self._scores) or is_like_a_band else None
        elif op is None:
            return None
        elif op.type in (*_LEAST, *_GREATEST):
            band = self._comparison(op)
        elif op.type in ("logical_and", "bitwise_and", "elementwise_mul", "elementwise_add", "where"):
            band = self._combination(op, depth - 1)
        else:
            source = self.read(op.input("X")[0], depth - 1) if op.input("X") else None
            band = source and self._function(op, name, source)
        if band is not None:
            self._looked_through.add(id(op))
        return band

    def _function(self, op: OpDesc, name: str, band: Band) -> Band | None:
        shape, before = self._graph.type(name).shape, self._graph.type(op.input("X")[0]).shape
        if op.type in ("expand_v2", "expand_as_v2"):
            return band if fits_within(shape, self._scores) else None
        if op.type in RESHAPES:
            return band if shape == (1,) * (len(shape) - len(before)) + before else None
        if len(op.input_names) != 1:
            return None
        if op.type == "logical_not":
            return band.with_values(float(not band.inside), float(not band.outside))
        if op.type == "cast":
            is_float = self._graph.is_float32(name)
            return band if is_float else band.with_values(float(bool(band.inside)), float(bool(band.outside)))
        if (scaled := as_scaled(op)) and self._graph.is_float32(name):
            values = band.values() * np.float32(scaled.factor) + np.float32(scaled.shift)
            return band.with_values(*values.tolist())
        if shape[-2:] != self._scores[-2:]:
            return None
        if op.type == "tril_triu":
            diagonal = min(max(op.attrs.get("diagonal", 0), -_FAR), _FAR)
            return band.within(Band(1, 0, high=diagonal) if op.attrs.get("lower", True) else Band(1, 0, low=diagonal))
        if op.type == "flip" and sorted(axis % len(shape) - len(shape) for axis in op.attrs["axis"]) == [-2, -1]:
            return band._replace(low=-band.high, high=-band.low, at_end=not band.at_end)
        return None

    def _combination(self, op: OpDesc, depth: int) -> Band | None:
        x, y = self.read(op.input("X")[0], depth), self.read(op.input("Y")[0], depth)
        if x is None or y is None or op.attrs.get("axis", -1) != -1:
            return None
        if op.type == "where":
            condition = self.read(op.input("Condition")[0], depth) if x.is_uniform and y.is_uniform else None
            if condition is None:
                return None
            return condition.with_values(*(x.inside if chosen else y.inside for chosen in condition[:2]))
        if op.type.endswith("_and"):
            return x.within(y) if self._graph.type(op.input("X")[0]).dtype == np.bool_ else None
        band, other = (x, y) if y.is_uniform else (y, x)
        if not other.is_uniform or not self._graph.is_float32(op.input("X")[0]):
            return None
        combine = np.add if op.type == "elementwise_add" else np.multiply
        return band.with_values(*combine(band.values(), np.float32(other.inside)).tolist())

    def _comparison(self, op: OpDesc) -> Band | None:
        """Of two positions, or of their difference and a number."""
        left, right = op.input("X")[0], op.input("Y")[0]
        limit, difference = self._graph.constant(right), self._graph.producer(left, "elementwise_sub")
        if op.attrs.get("axis", -1) != -1:
            return None
        if limit is not None and difference is not None and limit.size == 1 and limit.dtype.kind == "i":
            (left, right), bound = operand_orders(difference)[0], limit.item()
        else:
            bound = 0
        axes = self._position_axis(left), self._position_axis(right)
        if axes not in ((-1, -2), (-2, -1)) or abs(bound) >= _FAR:
            return None
        low, high = (bound + _LEAST[op.type], _FAR) if op.type in _LEAST else (-_FAR, bound + _GREATEST[op.type])
        return Band(1, 0, low, high) if axes[0] == -1 else Band(1, 0, -high, -low)

    def _position_axis(self, name: str) -> int | None:
        """-1 if this numbers the keys from 0 along that axis, and -2 if it numbers the queries."""
        shape = self._graph.type(name).shape
        while op := self._graph.producer(name, *RESHAPES):
            name = op.input("X")[0]
        counting = self._graph.producer(name, "range")
        if counting is None or not shape or self._graph.type(name).dtype not in (np.int32, np.int64):
            return None
        start, end, step = (
            self._graph.type(counting.input(slot)[0]).items if counting.input(slot) else None
            for slot in ("Start", "End", "Step")
        )
        long_axes = [axis - len(shape) for axis, size in enumerate(shape) if size != 1]
        if start != [0] or step != [1] or long_axes not in ([-1], [-2]):
            return None
        return long_axes[0] if end == [self._scores[long_axes[0]]] else None
