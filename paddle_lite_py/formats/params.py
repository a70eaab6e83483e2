"""Read Paddle's params stream: one record for each tensor, with no names and no header."""

from __future__ import annotations

import contextlib
import math
import struct
from typing import BinaryIO

import numpy as np

from .._native.wire import read_tensor_header
from ..framework import Error, LoDTensor, ProgramDesc, VarDesc
from ..framework.dtypes import BFLOAT16_CODE, dtype_of, from_bfloat16_bits
from ..framework.slabs import Slabs

# A record starts with its version and the number of its LoD levels. Its header follows a version and a length.
_RECORD_START, _LEVEL_START, _HEADER_START = struct.Struct("<IQ"), struct.Struct("<Q"), struct.Struct("<Ii")


def stored_vars(program: ProgramDesc) -> list[VarDesc]:
    """The variables that have a record, in the order of a combined file."""
    found = {v.name: v for block in program.blocks for v in block.vars if v.persistable and v.kind == "lod_tensor"}
    return [found[name] for name in sorted(found)]


def read_params(stream: BinaryIO, variables: list[VarDesc]) -> dict[str, LoDTensor]:
    """Read one record for each variable, and require that nothing is left."""
    try:
        return _read_records(_Reader(stream), variables)
    except Error:
        # Nothing marks paddle-mobile's 8-bit params, but only the right reading ends exactly at the end.
        with contextlib.suppress(Error):
            return _read_records(_EightBitReader(stream), variables)
        raise


def _read_records(reader: _Reader, variables: list[VarDesc]) -> dict[str, LoDTensor]:
    tensors = {var.name: _read_record(reader, var) for var in variables}
    if reader.left:
        raise Error(f"{reader.left} bytes follow the last of {len(variables)} weights; they belong to another program")
    return tensors


class _Reader:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.left = stream.seek(0, 2)
        stream.seek(0)
        self._slabs = Slabs(self.left + self.left // 16)

    def _consume(self, size: int) -> int:
        if not 0 <= size <= self.left:
            raise Error(f"cut short: {size} bytes are needed and {self.left} are left")
        self.left -= size
        return size

    def array(self, dtype: np.dtype, count: int) -> np.ndarray:
        self._consume(count * dtype.itemsize)
        array = self._slabs.take(count, dtype)
        self._stream.readinto(array)  # type: ignore[attr-defined]
        return array

    def bytes(self, size: int) -> bytes:
        return self._stream.read(self._consume(size))

    def unpack(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self._stream.read(self._consume(layout.size)))

    def values(self, dtype: np.dtype, count: int) -> np.ndarray:
        return self.array(dtype, count)


class _EightBitReader(_Reader):
    """Each float32 tensor is its minimum, its maximum, and a byte for each element."""

    def values(self, dtype: np.dtype, count: int) -> np.ndarray:
        if dtype != np.float32:
            return self.array(dtype, count)
        low, high = self.array(dtype, 2).tolist()
        if not -math.inf < low <= high < math.inf:
            raise Error("not a range")
        return self.array(np.dtype(np.uint8), count) * np.float32((high - low) / 255) + np.float32(low)


def _read_record(reader: _Reader, var: VarDesc) -> LoDTensor:
    try:
        version, levels = reader.unpack(_RECORD_START)
        if version != 0:
            raise Error("this is not a tensor record")
        lod = [reader.array(np.dtype("<u8"), reader.unpack(_LEVEL_START)[0] // 8).tolist() for _ in range(levels)]
        _, size = reader.unpack(_HEADER_START)
        dtype_code, shape = read_tensor_header(reader.bytes(size))
        if dtype_code == BFLOAT16_CODE:
            _check_against(var, shape, "bfloat16")
            values = from_bfloat16_bits(np.frombuffer(reader.bytes(2 * math.prod(shape)), "<u2"))
        else:
            dtype = dtype_of(dtype_code)
            _check_against(var, shape, dtype)
            values = reader.values(dtype, math.prod(shape))
        return LoDTensor(values.reshape(shape), lod)
    except (Error, ValueError) as error:
        raise Error(f"weight {var.name!r}: {error}") from None


def _check_against(var: VarDesc, shape: tuple[int, ...], dtype: np.dtype | str) -> None:
    declared = shape if var.shape is None else var.shape
    if declared == shape and (not shape or min(shape) >= 0):
        return
    same_rank = len(declared) == len(shape) and all(a in (-1, b) for a, b in zip(declared, shape, strict=True))
    # Quantisation tools declare scales as [n] and store them as [1, n].
    same_but_for_ones = [size for size in declared if size != 1] == [size for size in shape if size != 1]
    if not (same_rank or same_but_for_ones) or min(shape, default=0) < 0:
        raise Error(f"the file has {dtype}{list(shape)} where the program declares {var!r}; are they of one model?")
