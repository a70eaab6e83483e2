"""A copy of a tensor with some elements replaced or combined. Of writes to one place, the last stays."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from .gather import along_axis, coordinates, index_input, index_list

_COMBINE = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "multiply": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}


def drop_leading_ones(value: np.ndarray) -> np.ndarray:
    """Paddle lets an assigned value have more axes than its target, if the extra ones have length 1."""
    leading = next((axis for axis, size in enumerate(value.shape) if size != 1), value.ndim)
    return value.reshape(value.shape[leading:])


@register("scatter")
class Scatter(Operator):
    def compute(self) -> None:
        result, rows, updates = self.input("X").copy(), index_list(self, "Ids"), self.input("Updates")
        if rows.ndim:
            updates = updates[: len(rows)]
        updates = updates.reshape(rows.shape + result.shape[1:])
        if self.attr("overwrite", True):
            result[rows] = updates
        else:
            result[rows] = 0
            np.add.at(result, rows, updates)
        self.set_output("Out", result)


@register("scatter_nd_add")
class ScatterNdAdd(Operator):
    def compute(self) -> None:
        result, index, updates = self.input("X").copy(), index_input(self, "Index"), self.input("Updates")
        if key := coordinates(index):
            np.add.at(result, key, updates)
        else:
            result += updates.sum(tuple(range(index.ndim - 1)), dtype=result.dtype)
        self.set_output("Out", result)


@register("index_add")
class IndexAdd(Operator):
    def compute(self) -> None:
        result = self.input("X").copy()
        axis = normalize_axis(self.attr("axis", 0), result.ndim)
        np.add.at(result.swapaxes(0, axis), index_list(self, "Index"), self.input("AddValue").swapaxes(0, axis))
        self.set_output("Out", result)


@register("index_put")
class IndexPut(Operator):
    def compute(self) -> None:
        result, key = self.input("x").copy(), tuple(self.input_list("indices"))
        value = drop_leading_ones(self.input("value"))
        if self.attr("accumulate", False):
            np.add.at(result, key, value)
        else:
            result[key] = value
        self.set_output("out", result)


@register("put_along_axis")
class PutAlongAxis(Operator):
    def prepare(self) -> None:
        self._reduce = self.choice("Reduce", "assign", ("assign", *_COMBINE))

    def compute(self) -> None:
        result, index, value = self.input("Input").copy(), index_input(self, "Index"), self.input("Value")
        key = along_axis(index, self.attr("Axis"), result.ndim)
        if value.ndim == index.ndim:
            value = value[tuple(map(slice, index.shape))]
        if self._reduce == "assign":
            result[key] = value
        else:
            self._combine(result, key, np.broadcast_to(value, index.shape))
        self.set_output("Result", result)

    def _combine(self, result: np.ndarray, key: tuple[np.ndarray, ...], value: np.ndarray) -> None:
        combine, include_self = _COMBINE[self._reduce], self.attr("Include_self", True)
        if not include_self:
            # An extreme has no identity, but any of the values that compete for a place serves as one.
            result[key] = value if combine.identity is None else combine.identity
        combine.at(result, key, value)
        if self._reduce == "mean":
            counts = np.full(result.shape, int(include_self))
            np.add.at(counts, key, 1)
            result[key] = result[key] / counts[key]


@register("fill_diagonal")
class FillDiagonal(Operator):
    def compute(self) -> None:
        result = self.input("X").copy()
        if result.ndim < 2:
            raise Error("X must have at least two axes")
        width, offset = result.shape[1], self.attr("offset", 0)
        end = result.size if self.attr("wrap", False) or result.ndim > 2 else min(result.size, width * width)
        places = np.arange(0, end, sum(result.strides) // result.itemsize)
        columns = places % width + offset
        result.flat[places[(columns >= 0) & (columns < width)] + offset] = self.attr("value", 0.0)
        self.set_output("Out", result)
