"""Paddle's data type codes, as they appear in files and in `dtype` attributes."""

import numpy as np
from numpy.typing import DTypeLike

from .errors import Error

DTYPES: dict[int, np.dtype] = {
    code: np.dtype(name)
    for code, name in {
        0: "bool",
        1: "int16",
        2: "int32",
        3: "int64",
        4: "float16",
        5: "float32",
        6: "float64",
        20: "uint8",
        21: "int8",
        23: "complex64",
        24: "complex128",
    }.items()
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_of(code: int) -> np.dtype:
    if code not in DTYPES:
        raise Error(f"data type {'bfloat16' if code == 22 else code} is not supported")
    return DTYPES[code]


def code_of(dtype: DTypeLike) -> int:
    if np.dtype(dtype) not in _CODES:
        raise Error(f"Paddle has no data type {np.dtype(dtype)}")
    return _CODES[np.dtype(dtype)]
