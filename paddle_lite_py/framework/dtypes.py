"""Paddle's data type codes, as they appear in files and in `dtype` attributes."""

from __future__ import annotations

import numpy as np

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

BFLOAT16_CODE = 22
# NumPy has no bfloat16. A variable of that type is held in float32, and its dtype has a mark that equality ignores.
BFLOAT16 = np.dtype(np.float32, metadata={"bfloat16": True})
# What the variables of a file may be declared as.
DECLARED_DTYPES = DTYPES | {BFLOAT16_CODE: BFLOAT16}


def is_bfloat16(dtype: np.dtype | None) -> bool:
    return dtype is not None and dtype.metadata == BFLOAT16.metadata


def from_bfloat16_bits(bits: np.ndarray) -> np.ndarray:
    """The float32 values of uint16 bit patterns, which is how Paddle stores bfloat16 and hands it to NumPy."""
    wide = bits.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def dtype_of(code: int) -> np.dtype:
    if code not in DTYPES:
        raise Error(f"data type {'bfloat16' if code == BFLOAT16_CODE else code} is not supported")
    return DTYPES[code]


def code_of(dtype: np.typing.DTypeLike) -> int:
    if np.dtype(dtype) not in _CODES:
        raise Error(f"Paddle has no data type {np.dtype(dtype)}")
    return _CODES[np.dtype(dtype)]
