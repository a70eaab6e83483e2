"""The common forms of an operator's rule for the types of its outputs.

The functions on sizes take unknown ones too, so `_infer` and `compute` can share them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from .._native.operator import Operator
from .._native.typed import UNKNOWN, Size, TensorType
from ..framework import Error
from ..framework.windows import resolve_padding

# An int, or in a rule perhaps a Size.
Dim: TypeAlias = Any
Shape: TypeAlias = Sequence[Dim]


def known(*sizes: Dim) -> bool:
    return not any(isinstance(size, Size) for size in sizes)


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes are sure to differ."""
    return a != b and known(a, b)


def shapes_differ(a: Shape, b: Shape) -> bool:
    return len(a) != len(b) or any(map(differ, a, b))


def any_below(least: int, sizes: Shape) -> bool:
    """Whether one of the sizes is sure to be below `least`."""
    return any(known(size) and size < least for size in sizes)


def with_size(shape: Shape, axis: int, size: Dim) -> list[Dim]:
    resized = list(shape)
    resized[axis] = size
    return resized


def broadcast_size(sizes: Shape) -> Dim:
    stretched = {size for size in sizes if size != 1}
    certain = {size for size in stretched if known(size)}
    if len(certain) > 1:
        raise Error(f"sizes {list(sizes)} do not broadcast")
    # Of two unknown sizes, either may be the 1.
    candidates = certain or stretched or {1}
    return candidates.pop() if len(candidates) == 1 else UNKNOWN


def broadcast(*shapes: Shape) -> list[Dim]:
    """As NumPy broadcasts."""
    rank = max(map(len, shapes))
    aligned = [[1] * (rank - len(shape)) + list(shape) for shape in shapes]
    return [broadcast_size(sizes) for sizes in zip(*aligned, strict=True)]


def product_shape(a: Shape, b: Shape) -> list[Dim]:
    """The shape of `a @ b`."""
    if not a or not b or differ(a[-1], b[-2:][0]):
        raise Error(f"shapes {list(a)} and {list(b)} cannot be multiplied")
    rows, columns = a[-2:-1], b[1:][-1:]
    return [*broadcast(a[:-2], b[:-2]), *rows, *columns]


def window_padding(op: Operator, sizes: Shape, kernel: Shape, strides: Sequence[int]) -> list[tuple[int, int]]:
    """(before, after) for each spatial axis. Under SAME it means nothing where the size or the kernel's is unknown."""
    paddings, algorithm = op.ints("paddings", default=[0] * len(sizes)), op.attr("padding_algorithm", "EXPLICIT")
    sizes = [size if known(size) else 1 for size in sizes]
    kernel = [length if known(length) else 1 for length in kernel]
    return resolve_padding(paddings, algorithm, sizes, kernel, strides)


def promoted(op: Operator, *slots: str) -> np.dtype:
    """The dtype of NumPy's arithmetic on whichever of these inputs the operator has."""
    return np.result_type(*(given.dtype for slot in slots for given in op._types(slot)))


def complex_dtype(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtype, np.complex64)


def real_dtype(dtype: np.dtype) -> np.dtype:
    """That of a complex number's parts."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def with_rows(given: TensorType, rows: Dim, lod_level: int) -> TensorType:
    """The type of some rows of a tensor, of which nothing need be known."""
    return TensorType((rows, *given.shape[1:]) if given.shape else None, given.dtype, max(lod_level, 0))


def declare_like(op: Operator, output: str, source: str, dtype: np.typing.DTypeLike | None = None) -> None:
    """The output has the shape of input `source`, and by default its dtype."""
    given = op._type(source)
    op._declare(output, given.shape, given.dtype if dtype is None else dtype)


def declare_broadcast(op: Operator, output: str, sources: Sequence[str], dtype: np.typing.DTypeLike) -> None:
    op._declare(output, broadcast(*(op._type(slot).shape for slot in sources)), dtype)


class KeepsType(Operator):
    """Out has the shape and dtype of one input."""

    _like: ClassVar[str] = "X"

    def _infer(self) -> None:
        declare_like(self, "Out", self._like)
