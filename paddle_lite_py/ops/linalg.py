"""Products, factorisations and solvers."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.limits import within_limits
from ._rules import (
    Dim,
    Shape,
    broadcast,
    complex_dtype,
    declare_broadcast,
    differ,
    known,
    product_shape,
    promoted,
    real_dtype,
    shapes_differ,
)

# The value of cross's `dim` that means "the first axis of length 3".
_FIRST_AXIS_OF_THREE = 9


def _solver_dtype(op: Operator, *slots: str) -> np.dtype:
    """LAPACK takes integers as float64."""
    dtype = promoted(op, *slots)
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def _square(shape: Shape) -> Shape:
    if len(shape) < 2 or differ(shape[-2], shape[-1]):
        raise Error(f"expected square matrices; got shape {list(shape)}")
    return shape


def _shorter_side(shape: Shape) -> Dim:
    rows, columns = shape[-2:]
    return min(rows, columns) if known(rows, columns) else UNKNOWN


def _dot_shape(x: Shape, y: Shape) -> Shape:
    if shapes_differ(x, y):
        raise Error("X and Y must have the same shape")
    return x[:-1]


def _kron_shape(x: Shape, y: Shape) -> Shape:
    sizes = zip_longest(reversed(x), reversed(y), fillvalue=1)
    return [a * b for a, b in sizes][::-1]


def _solve_shape(a: Shape, b: Shape) -> Shape | None:
    """That of `_solve`. None if only the sizes will tell whether `b` holds vectors."""
    if len(b) == 1 or b == a[:-1]:
        return _square(a)[:-1]
    return product_shape(_square(a), b) if shapes_differ(b, a[:-1]) else None


def _dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    _dot_shape(x.shape, y.shape)
    return (x * y).sum(-1, dtype=x.dtype)


def _kron(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    within_limits([x.size, y.size], x.dtype)
    return np.kron(x, y)


def _solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    holds_vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    if holds_vectors:
        return _solve_columns(a, b[..., None])[..., 0]
    return _solve_columns(a, b)


def _solve_columns(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # NumPy 1 takes a right side of lower rank for a stack of vectors.
    return np.linalg.solve(a, b[(None,) * (a.ndim - b.ndim)])


def _adjoint(x: np.ndarray) -> np.ndarray:
    return x.swapaxes(-1, -2).conj()


def _signed_log_determinant(x: np.ndarray) -> np.ndarray:
    return np.stack(np.linalg.slogdet(x))


class _Function(NamedTuple):
    compute: Callable[..., Any]
    shape: Callable[..., Shape | None]
    dtype: Callable[..., np.dtype]
    inputs: tuple[str, ...]
    output: str = "Out"


_FUNCTIONS = {
    "determinant": _Function(np.linalg.det, lambda x: _square(x)[:-2], _solver_dtype, ("Input",)),
    "dot": _Function(_dot, _dot_shape, lambda op, x, _: op._type(x).dtype, ("X", "Y")),
    "inverse": _Function(np.linalg.inv, _square, _solver_dtype, ("Input",), "Output"),
    "kron": _Function(_kron, _kron_shape, promoted, ("X", "Y")),
    "mv": _Function(np.matmul, product_shape, promoted, ("X", "Vec")),
    "slogdeterminant": _Function(_signed_log_determinant, lambda x: (2, *_square(x)[:-2]), _solver_dtype, ("Input",)),
    "solve": _Function(_solve, _solve_shape, _solver_dtype, ("X", "Y")),
}


@register(*_FUNCTIONS)
class MatrixFunction(Operator):
    def _infer(self) -> None:
        function = _FUNCTIONS[self.type]
        shape = function.shape(*(self._type(slot).shape for slot in function.inputs))
        self._declare(function.output, shape, function.dtype(self, *function.inputs))

    def compute(self) -> None:
        function = _FUNCTIONS[self.type]
        self.set_output(function.output, function.compute(*map(self.input, function.inputs)))


@register("addmm")
class Addmm(Operator):
    lod_from = "Input"

    def _infer(self) -> None:
        product = product_shape(self._type("X").shape, self._type("Y").shape)
        dtype = np.result_type(promoted(self, "Input", "X", "Y"), self.attr("Alpha", 1.0), self.attr("Beta", 1.0))
        self._declare("Out", broadcast(product, self._type("Input").shape), dtype)

    def compute(self) -> None:
        product = self.input("X") @ self.input("Y")
        self.set_output("Out", self.attr("Alpha", 1.0) * product + self.attr("Beta", 1.0) * self.input("Input"))


@register("multi_dot")
class MultiDot(Operator):
    def _infer(self) -> None:
        self._declare("Out", reduce(product_shape, [x.shape for x in self._types("X")]), promoted(self, "X"))

    def compute(self) -> None:
        self.set_output("Out", reduce(np.matmul, self.input_list("X")))


@register("bilinear_tensor_product")
class BilinearTensorProduct(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        x, y, weight = (self._type(slot).shape for slot in ("X", "Y", "Weight"))
        terms = broadcast(product_shape(x, weight), y)
        shape = broadcast(terms[:-1][::-1], *(bias.shape for bias in self._types("Bias")))
        self._declare("Out", shape, promoted(self, "X", "Y", "Weight", "Bias"))

    def compute(self) -> None:
        result = ((self.input("X") @ self.input("Weight")) * self.input("Y")).sum(-1).T
        bias = self.optional_input("Bias")
        self.set_output("Out", result if bias is None else result + bias)


@register("cos_sim")
class CosSim(Operator):
    """The cosine between each row of X and the same row, or the only row, of Y."""

    lod_from = "X"

    def _infer(self) -> None:
        x_rows, y_rows = self._type("X").shape[0], self._type("Y").shape[0]
        self._declare("Out", broadcast([x_rows, 1], [y_rows, 1]), _solver_dtype(self, "X", "Y"))
        self._declare("XNorm", [x_rows, 1], _solver_dtype(self, "X"))
        self._declare("YNorm", [y_rows, 1], _solver_dtype(self, "Y"))

    def compute(self) -> None:
        x, y = (array.reshape(len(array), math.prod(array.shape[1:])) for array in map(self.input, "XY"))
        x_norm, y_norm = (np.linalg.norm(rows, axis=1, keepdims=True) for rows in (x, y))
        self.set_output("Out", (x * y).sum(1, keepdims=True) / (x_norm * y_norm))
        self.set_output("XNorm", x_norm)
        self.set_output("YNorm", y_norm)


@register("cross")
class Cross(Operator):
    def _infer(self) -> None:
        declare_broadcast(self, "Out", ("X", "Y"), promoted(self, "X", "Y"))

    def compute(self) -> None:
        x, axis = self.input("X"), self.attr("dim", _FIRST_AXIS_OF_THREE)
        if axis == _FIRST_AXIS_OF_THREE:
            axis = x.shape.index(3) if 3 in x.shape else 0
        if x.shape[normalize_axis(axis, x.ndim)] != 3:
            raise Error("a cross product needs an axis of length 3")
        self.set_output("Out", np.cross(x, self.input("Y"), axis=axis))


@register("matrix_power")
class MatrixPower(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", _square(x.shape), _solver_dtype(self, "X") if self.attr("n") < 0 else x.dtype)

    def compute(self) -> None:
        self.set_output("Out", np.linalg.matrix_power(self.input("X"), self.attr("n")))


@register("cholesky")
class Cholesky(Operator):
    def _infer(self) -> None:
        self._declare("Out", _square(self._type("X").shape), _solver_dtype(self, "X"))

    def compute(self) -> None:
        lower = np.linalg.cholesky(self.input("X"))
        self.set_output("Out", _adjoint(lower) if self.attr("upper", False) else lower)


@register("cholesky_solve")
class CholeskySolve(Operator):
    def _infer(self) -> None:
        shape = product_shape(_square(self._type("Y").shape), self._type("X").shape)
        self._declare("Out", shape, _solver_dtype(self, "X", "Y"))

    def compute(self) -> None:
        factor = self.input("Y")
        lower = np.tril(_adjoint(factor) if self.attr("upper", False) else factor)
        self.set_output("Out", _solve_columns(_adjoint(lower), _solve_columns(lower, self.input("X"))))


@register("triangular_solve")
class TriangularSolve(Operator):
    def _infer(self) -> None:
        shape = product_shape(_square(self._type("X").shape), self._type("Y").shape)
        self._declare("Out", shape, _solver_dtype(self, "X", "Y"))

    def compute(self) -> None:
        a = np.triu(self.input("X")) if self.attr("upper", True) else np.tril(self.input("X"))
        if self.attr("unitriangular", False):
            np.einsum("...ii->...i", a)[...] = 1
        self.set_output("Out", _solve_columns(_adjoint(a) if self.attr("transpose", False) else a, self.input("Y")))


@register("svd")
class Svd(Operator):
    def _infer(self) -> None:
        shape, dtype = self._type("X").shape, _solver_dtype(self, "X")
        *batch, rows, columns = shape
        count, full = _shorter_side(shape), self.attr("full_matrices", False)
        self._declare("U", [*batch, rows, rows if full else count], dtype)
        self._declare("S", [*batch, count], real_dtype(dtype))
        self._declare("VH", [*batch, columns if full else count, columns], dtype)

    def compute(self) -> None:
        # LAPACK can iterate for ever on an infinity.
        if not np.isfinite(self.input("X")).all():
            raise Error("X holds a value that is not finite")
        factors = np.linalg.svd(self.input("X"), self.attr("full_matrices", False))
        for slot, factor in zip(("U", "S", "VH"), factors, strict=True):
            self.set_output(slot, factor)


@register("qr")
class Qr(Operator):
    def _mode(self) -> str:
        return self.choice("mode", "reduced", ("reduced", "complete", "r"))

    def _infer(self) -> None:
        mode, shape, dtype = self._mode(), self._type("X").shape, _solver_dtype(self, "X")
        *batch, rows, columns = shape
        inner = rows if mode == "complete" else _shorter_side(shape)
        self._declare("Q", [0] if mode == "r" else [*batch, rows, inner], dtype)
        self._declare("R", [*batch, inner, columns], dtype)

    def compute(self) -> None:
        mode = self._mode()
        q, r = np.linalg.qr(self.input("X"), "complete" if mode == "complete" else "reduced")
        self.set_output("Q", np.empty(0, q.dtype) if mode == "r" else q)
        self.set_output("R", r)


@register("eig", "eigvals")
class Eig(Operator):
    """Results are complex even where every eigenvalue is real."""

    def _infer(self) -> None:
        x = self._type("X")
        shape, dtype = _square(x.shape), complex_dtype(x.dtype)
        self._declare("Out" if self.type == "eigvals" else "Eigenvalues", shape[:-1], dtype)
        self._declare("Eigenvectors", shape, dtype)

    def compute(self) -> None:
        x = self.input("X")
        dtype = complex_dtype(x.dtype)
        if self.type == "eigvals":
            # Paddle hands LAPACK the transpose, which decides the order of the values.
            self.set_output("Out", np.linalg.eigvals(x.swapaxes(-1, -2)).astype(dtype))
        else:
            values, vectors = np.linalg.eig(x)
            self.set_output("Eigenvalues", values.astype(dtype))
            self.set_output("Eigenvectors", vectors.astype(dtype))


@register("eigh", "eigvalsh")
class Eigh(Operator):
    def _infer(self) -> None:
        shape, dtype = _square(self._type("X").shape), _solver_dtype(self, "X")
        self._declare("Eigenvalues", shape[:-1], real_dtype(dtype))
        self._declare("Eigenvectors", shape, dtype)

    def compute(self) -> None:
        values, vectors = np.linalg.eigh(self.input("X"), self.choice("UPLO", "L", ("L", "U")))
        self.set_output("Eigenvalues", values)
        self.set_output("Eigenvectors", vectors)
