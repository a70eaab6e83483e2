"""Diagonals and triangles of matrices."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from .._native.typed import UNKNOWN
from ..framework.limits import within_limits
from ._operands import check_shape
from ._rules import Dim, KeepsType, known


def _diagonal_places(length: int, offset: int) -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(length)
    return steps + max(-offset, 0), steps + max(offset, 0)


def _diagonal(x: np.ndarray, offset: int, first: int, second: int) -> np.ndarray:
    # NumPy negates the offset as a C int, and reads outside the array if that overflows.
    return x.diagonal(max(offset, -max(x.shape, default=0)), first, second)


def _diagonal_length(rows: Dim, columns: Dim, offset: int) -> Dim:
    if not known(rows, columns):
        return rows if rows == columns and offset == 0 else UNKNOWN
    return max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)


def _embed(diagonals: np.ndarray, offset: int, padding: float = 0) -> np.ndarray:
    """Square matrices, each with one vector of `diagonals` on a diagonal."""
    *batch, length = diagonals.shape
    side = length + abs(offset)
    result = np.full(within_limits((*batch, side, side), diagonals.dtype), padding, diagonals.dtype)
    rows, columns = _diagonal_places(length, offset)
    result[..., rows, columns] = diagonals
    return result


@register("tril_indices", "triu_indices")
class TriangleIndices(Operator):
    def _infer(self) -> None:
        self._declare("out", [2, UNKNOWN], self.dtype_attr(default=np.int64))

    def compute(self) -> None:
        offset = self.attr("offset", 0)
        if self.type == "tril_indices":
            indices, sizes = np.tril_indices, (self.attr("rows"), self.attr("cols"))
        else:
            indices, sizes = np.triu_indices, (self.attr("row"), self.attr("col"))
        rows, columns = within_limits(sizes, np.int64)
        places = indices(rows, offset, columns)
        self.set_output("out", np.array(places, self.dtype_attr(default=np.int64)))


@register("diag")
class Diag(Operator):
    def _infer(self) -> None:
        x = self._type("Diagonal")
        self._declare("Out", [x.size] * 2, x.dtype)

    def compute(self) -> None:
        self.set_output("Out", _embed(self.input("Diagonal").ravel(), 0))


@register("diag_v2")
class DiagV2(Operator):
    """A vector becomes a matrix, and a matrix gives its diagonal."""

    def _infer(self) -> None:
        x, offset = self._type("X"), self.attr("offset", 0)
        if x.rank < 2:
            self._declare("Out", [x.size + abs(offset)] * 2, x.dtype)
        else:
            self._declare("Out", [_diagonal_length(x.shape[0], x.shape[1], offset)], x.dtype)

    def compute(self) -> None:
        x, offset = self.input("X"), self.attr("offset", 0)
        if x.ndim < 2:
            self.set_output("Out", _embed(x.ravel(), offset, self.attr("padding_value", 0.0)))
        else:
            self.set_output("Out", _diagonal(check_shape("X", x, "M", "N"), offset, 0, 1))


@register("diag_embed")
class DiagEmbed(Operator):
    def _infer(self) -> None:
        x = self._type("Input")
        *shape, length = x.shape
        axes = [normalize_axis(axis, x.rank + 1) for axis in (self.attr("dim1", -2), self.attr("dim2", -1))]
        for axis in sorted(axes):
            shape.insert(axis, length + abs(self.attr("offset", 0)))
        self._declare("Out", shape, x.dtype)

    def compute(self) -> None:
        matrices = _embed(self.input("Input"), self.attr("offset", 0))
        self.set_output("Out", np.moveaxis(matrices, (-2, -1), (self.attr("dim1", -2), self.attr("dim2", -1))))


@register("diagonal", "trace")
class Diagonal(Operator):
    def _infer(self) -> None:
        x = self._type("Input")
        first, second = (normalize_axis(axis, x.rank) for axis in (self.attr("axis1", 0), self.attr("axis2", 1)))
        shape = [size for axis, size in enumerate(x.shape) if axis not in (first, second)]
        if self.type == "diagonal":
            shape.append(_diagonal_length(x.shape[first], x.shape[second], self.attr("offset", 0)))
        self._declare("Out", shape, x.dtype)

    def compute(self) -> None:
        diagonal = _diagonal(self.input("Input"), self.attr("offset", 0), self.attr("axis1", 0), self.attr("axis2", 1))
        self.set_output("Out", diagonal.sum(-1, dtype=diagonal.dtype) if self.type == "trace" else diagonal)


@register("fill_diagonal_tensor")
class FillDiagonalTensor(KeepsType):
    def compute(self) -> None:
        result, offset = self.input("X").copy(), self.attr("offset", 0)
        matrices = np.moveaxis(result, (self.attr("dim1", 0), self.attr("dim2", 1)), (-2, -1))
        rows, columns = _diagonal_places(_diagonal(matrices, offset, -2, -1).shape[-1], offset)
        matrices[..., rows, columns] = self.input("Y")
        self.set_output("Out", result)
