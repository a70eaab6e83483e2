"""Checks of the plain values that callers pass."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..framework import Error
from ..framework.dtypes import code_of


def as_dtype(dtype: DTypeLike) -> np.dtype:
    try:
        parsed = np.dtype(dtype)
    except TypeError:
        raise Error(f"{dtype!r} is not a data type") from None
    code_of(parsed)
    return parsed


def integers(role: str, values: Any) -> list[int]:
    """One whole number or several, as a list."""
    try:
        return [operator.index(value) for value in (values if np.iterable(values) else [values])]
    except TypeError:
        raise Error(f"{role} is {values!r}; expected whole numbers") from None
