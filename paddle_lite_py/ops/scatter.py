"""A copy of a tensor with some elements replaced or combined. Of writes to one place, the last stays."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from ._rules import KeepsType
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


def _scatter(op: Operator) -> np.ndarray:
    result, rows, updates = op.input("X").copy(), index_list(op, "Ids"), op.input("Updates")
    if rows.ndim:
        updates = updates[: len(rows)]
    updates = updates.reshape(rows.shape + result.shape[1:])
    if op.attr("overwrite", True):
        result[rows] = updates
    else:
        result[rows] = 0
        np.add.at(result, rows, updates)
    return result


def _scatter_nd_add(op: Operator) -> np.ndarray:
    result, index, updates = op.input("X").copy(), index_input(op, "Index"), op.input("Updates")
    if key := coordinates(index):
        np.add.at(result, key, updates)
    else:
        result += updates.sum(tuple(range(index.ndim - 1)), dtype=result.dtype)
    return result


def _index_put(op: Operator) -> np.ndarray:
    result, key = op.input("x").copy(), tuple(op.input_list("indices"))
    value = drop_leading_ones(op.input("value"))
    if op.attr("accumulate", False):
        np.add.at(result, key, value)
    else:
        result[key] = value
    return result


def _put_along_axis(op: Operator) -> np.ndarray:
    result, index, value = op.input("Input").copy(), index_input(op, "Index"), op.input("Value")
    key, reduce = along_axis(index, op.attr("Axis"), result.ndim), op.attr("Reduce", "assign")
    if value.ndim == index.ndim:
        value = value[tuple(map(slice, index.shape))]
    if reduce == "assign":
        result[key] = value
        return result
    value = np.broadcast_to(value, index.shape)
    combine, include_self = _COMBINE[reduce], op.attr("Include_self", True)
    if not include_self:
        # An extreme has no identity, but any of the values that compete for a place serves as one.
        result[key] = value if combine.identity is None else combine.identity
    combine.at(result, key, value)
    if reduce == "mean":
        counts = np.full(result.shape, int(include_self))
        np.add.at(counts, key, 1)
        result[key] = result[key] / counts[key]
    return result


# For the inputs that the compiled operators of these types have no kernel for.
IN_NUMPY = {
    "scatter": _scatter,
    "scatter_nd_add": _scatter_nd_add,
    "index_put": _index_put,
    "put_along_axis": _put_along_axis,
}


@register("index_add")
class IndexAdd(KeepsType):
    def compute(self) -> None:
        result = self.input("X").copy()
        axis = normalize_axis(self.attr("axis", 0), result.ndim)
        np.add.at(result.swapaxes(0, axis), index_list(self, "Index"), self.input("AddValue").swapaxes(0, axis))
        self.set_output("Out", result)


@register("fill_diagonal")
class FillDiagonal(KeepsType):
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
