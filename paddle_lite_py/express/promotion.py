"""The dtype and the shape that operands take together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..framework import Error

_BOOLEAN, _INTEGER, _FLOAT, _COMPLEX = range(4)


class Term(NamedTuple):
    """An operand, which is an expression or else a literal. A dtype of None is not known before a run."""

    dtype: np.dtype | None
    is_literal: bool


def _kind(dtype: np.dtype) -> int:
    return {"b": _BOOLEAN, "f": _FLOAT, "c": _COMPLEX}.get(dtype.kind, _INTEGER)


def common_dtype(terms: Sequence[Term], floating: bool) -> np.dtype | None:
    """A literal adapts to the expressions beside it. None if only a run will tell."""
    known = [(dtype, is_literal) for dtype, is_literal in terms if dtype is not None]
    highest = max((_kind(dtype) for dtype, _ in known), default=_BOOLEAN)
    if highest < _FLOAT and floating:
        return np.dtype(np.float32)
    if highest < _FLOAT and len(known) < len(terms):
        return None
    # An integer beside a float takes the float's width, so that float32 stays float32.
    leading = [(dtype, is_literal) for dtype, is_literal in known if _kind(dtype) == highest]
    preferred = [dtype for dtype, is_literal in leading if not is_literal]
    return np.result_type(*(preferred or [dtype for dtype, _ in leading]))


def check_fits(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "iu" and not np.array_equal(array.astype(dtype), array):
        raise Error(f"{array if array.size == 1 else 'an operand'} does not fit in {dtype}; use astype() first")
    return array


def grows(shape: tuple[int, ...] | None, other: tuple[int, ...] | None) -> bool:
    """Whether broadcasting with `other` may enlarge `shape`."""
    if shape is None or other is None:
        return other != ()
    return len(shape) < len(other) or any(a == 1 != b for a, b in zip(shape[::-1], other[::-1], strict=False))
