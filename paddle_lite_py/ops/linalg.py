"""Products, factorisations and solvers."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from ..framework.limits import within_limits

# Below this many input elements, searching for a contraction order costs more than it saves.
_EINSUM_SEARCH_SIZE = 4096
# The value of cross's `dim` that means "the first axis of length 3".
_FIRST_AXIS_OF_THREE = 9


def _dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.shape != y.shape:
        raise Error("X and Y must have the same shape")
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


# The function, its input slots and its output slot.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[str, ...], str]] = {
    "determinant": (np.linalg.det, ("Input",), "Out"),
    "dot": (_dot, ("X", "Y"), "Out"),
    "inverse": (np.linalg.inv, ("Input",), "Output"),
    "kron": (_kron, ("X", "Y"), "Out"),
    "mv": (np.matmul, ("X", "Vec"), "Out"),
    "slogdeterminant": (lambda x: np.stack(np.linalg.slogdet(x)), ("Input",), "Out"),
    "solve": (_solve, ("X", "Y"), "Out"),
}


@register(*_FUNCTIONS)
class MatrixFunction(Operator):
    def compute(self) -> None:
        function, inputs, output = _FUNCTIONS[self.type]
        self.set_output(output, function(*map(self.input, inputs)))


@register("addmm")
class Addmm(Operator):
    lod_from = "Input"

    def compute(self) -> None:
        product = self.input("X") @ self.input("Y")
        self.set_output("Out", self.attr("Alpha", 1.0) * product + self.attr("Beta", 1.0) * self.input("Input"))


@register("multi_dot")
class MultiDot(Operator):
    def compute(self) -> None:
        self.set_output("Out", reduce(np.matmul, self.input_list("X")))


@register("einsum")
class Einsum(Operator):
    def compute(self) -> None:
        operands = self.input_list("Operands")
        search = len(operands) > 1 and sum(operand.size for operand in operands) > _EINSUM_SEARCH_SIZE
        self.set_output("Out", np.einsum(self.attr("equation"), *operands, optimize=search))


@register("bilinear_tensor_product")
class BilinearTensorProduct(Operator):
    lod_from = "X"

    def compute(self) -> None:
        result = ((self.input("X") @ self.input("Weight")) * self.input("Y")).sum(-1).T
        bias = self.optional_input("Bias")
        self.set_output("Out", result if bias is None else result + bias)


@register("cos_sim")
class CosSim(Operator):
    """The cosine between each row of X and the same row, or the only row, of Y."""

    lod_from = "X"

    def compute(self) -> None:
        x, y = (array.reshape(len(array), np.prod(array.shape[1:], dtype=int)) for array in map(self.input, "XY"))
        x_norm, y_norm = (np.linalg.norm(rows, axis=1, keepdims=True) for rows in (x, y))
        self.set_output("Out", (x * y).sum(1, keepdims=True) / (x_norm * y_norm))
        self.set_output("XNorm", x_norm)
        self.set_output("YNorm", y_norm)


@register("cross")
class Cross(Operator):
    def compute(self) -> None:
        x, axis = self.input("X"), self.attr("dim", _FIRST_AXIS_OF_THREE)
        if axis == _FIRST_AXIS_OF_THREE:
            axis = x.shape.index(3) if 3 in x.shape else 0
        if x.shape[normalize_axis(axis, x.ndim)] != 3:
            raise Error("a cross product needs an axis of length 3")
        self.set_output("Out", np.cross(x, self.input("Y"), axis=axis))


@register("matrix_power")
class MatrixPower(Operator):
    def compute(self) -> None:
        self.set_output("Out", np.linalg.matrix_power(self.input("X"), self.attr("n")))


@register("cholesky")
class Cholesky(Operator):
    def compute(self) -> None:
        lower = np.linalg.cholesky(self.input("X"))
        self.set_output("Out", _adjoint(lower) if self.attr("upper", False) else lower)


@register("cholesky_solve")
class CholeskySolve(Operator):
    def compute(self) -> None:
        factor = self.input("Y")
        lower = np.tril(_adjoint(factor) if self.attr("upper", False) else factor)
        self.set_output("Out", _solve_columns(_adjoint(lower), _solve_columns(lower, self.input("X"))))


@register("triangular_solve")
class TriangularSolve(Operator):
    def compute(self) -> None:
        a = np.triu(self.input("X")) if self.attr("upper", True) else np.tril(self.input("X"))
        if self.attr("unitriangular", False):
            np.einsum("...ii->...i", a)[...] = 1
        self.set_output("Out", _solve_columns(_adjoint(a) if self.attr("transpose", False) else a, self.input("Y")))


@register("svd")
class Svd(Operator):
    def compute(self) -> None:
        # LAPACK can iterate for ever on an infinity.
        if not np.isfinite(self.input("X")).all():
            raise Error("X holds a value that is not finite")
        factors = np.linalg.svd(self.input("X"), self.attr("full_matrices", False))
        for slot, factor in zip(("U", "S", "VH"), factors, strict=True):
            self.set_output(slot, factor)


@register("qr")
class Qr(Operator):
    def compute(self) -> None:
        mode = self.choice("mode", "reduced", ("reduced", "complete", "r"))
        q, r = np.linalg.qr(self.input("X"), "complete" if mode == "complete" else "reduced")
        self.set_output("Q", np.empty(0, q.dtype) if mode == "r" else q)
        self.set_output("R", r)


@register("eig", "eigvals")
class Eig(Operator):
    """Results are complex even where every eigenvalue is real."""

    def compute(self) -> None:
        x = self.input("X")
        dtype = np.promote_types(x.dtype, np.complex64)
        if self.type == "eigvals":
            # Paddle hands LAPACK the transpose, which decides the order of the values.
            self.set_output("Out", np.linalg.eigvals(x.swapaxes(-1, -2)).astype(dtype))
        else:
            values, vectors = np.linalg.eig(x)
            self.set_output("Eigenvalues", values.astype(dtype))
            self.set_output("Eigenvectors", vectors.astype(dtype))


@register("eigh", "eigvalsh")
class Eigh(Operator):
    def compute(self) -> None:
        values, vectors = np.linalg.eigh(self.input("X"), self.choice("UPLO", "L", ("L", "U")))
        self.set_output("Eigenvalues", values)
        self.set_output("Eigenvectors", vectors)
