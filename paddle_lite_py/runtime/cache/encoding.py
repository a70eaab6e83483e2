"""Descs and arrays as JSON, which can hold nothing but data. The arrays' items lie beside the text."""

from __future__ import annotations

import functools
import json
from typing import Any

import numpy as np

from ...framework import BlockDesc, BlockIndex, OpDesc, ProgramDesc, VarDesc
from ...framework.dtypes import BFLOAT16, is_bfloat16

# Each array starts on a cache line.
ALIGNMENT = 64
# A value that JSON has no form for is {_KIND: its kind, "of": its parts}.
_KIND = "$"
_PLAIN = (str, int, float, bool, type(None))


class Unstorable(Exception):
    """A value is not plain data."""


def encode(value: Any) -> tuple[bytes, list[np.ndarray]]:
    """The text, and the arrays that it refers to, each of which is to be padded to ALIGNMENT."""
    encoder = _Encoder()
    return json.dumps(encoder.plain(value), separators=(",", ":")).encode(), encoder.arrays


def decode(text: bytes, items: memoryview) -> Any:
    """Its arrays are views of `items`."""

    def revive(found: dict[str, Any]) -> Any:
        if _KIND not in found:
            return found
        kind, parts = found[_KIND], found["of"]
        if kind == "array":
            dtype, shape, offset = parts
            return np.ndarray(shape, _dtype(dtype), items, offset)
        return _BUILDERS[kind](parts)

    return json.loads(text, object_hook=revive)


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._offset = 0

    def plain(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is list:
            return [self.plain(item) for item in value]
        if kind is dict and all(type(key) is str and key != _KIND for key in value):
            return {key: self.plain(item) for key, item in value.items()}
        name, parts = self._parts(value)
        return {_KIND: name, "of": parts}

    def _parts(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if kind is tuple:
            return "tuple", self.plain(list(value))
        if kind is np.ndarray:
            return "array", self._array(value)
        if kind is BlockIndex:
            return "block", int(value)
        if kind is complex:
            return "complex", [value.real, value.imag]
        if kind is ProgramDesc:
            return "program", [[self._block(block) for block in value.blocks], self.plain(value.version)]
        if isinstance(value, np.generic):
            return "number", self.plain(np.asarray(value))
        if isinstance(value, np.dtype):
            return "dtype", _dtype_name(value)
        raise Unstorable(f"it holds a {kind.__name__}, which is not plain data")

    def _array(self, array: np.ndarray) -> list[Any]:
        parts = [_dtype_name(array.dtype), array.shape, self._offset]
        self.arrays.append(np.ascontiguousarray(array))
        self._offset += array.nbytes + -array.nbytes % ALIGNMENT
        return parts

    def _block(self, block: BlockDesc) -> list[Any]:
        ops = [[op.type, op.inputs, op.outputs, op.attrs] for op in block.ops]
        return self.plain([int(block.idx), int(block.parent_idx), ops, [_var_parts(var) for var in block.vars]])


def _var_parts(var: VarDesc) -> list[Any]:
    shape = None if var.shape is None else list(var.shape)
    dtype = None if var.dtype is None else _dtype_name(np.dtype(var.dtype))
    return [var.name, shape, dtype, var.persistable, var.lod_level, var.kind]


def _var(name: str, shape: list[int] | None, dtype: str | None, *rest: Any) -> VarDesc:
    return VarDesc(name, None if shape is None else tuple(shape), None if dtype is None else _dtype(dtype), *rest)


def _program(parts: list[Any]) -> ProgramDesc:
    blocks, version = parts
    program = ProgramDesc(version=version)
    for index, parent, ops, variables in blocks:
        program.blocks.append(BlockDesc(index, parent, [OpDesc(*op) for op in ops], [_var(*var) for var in variables]))
    return program


def _dtype_name(dtype: np.dtype) -> str:
    if dtype.kind not in "biufc":
        raise Unstorable(f"it holds {dtype} values, which are not numbers")
    return "bfloat16" if is_bfloat16(dtype) else dtype.str


@functools.cache
def _dtype(name: str) -> np.dtype:
    return BFLOAT16 if name == "bfloat16" else np.dtype(name)


_BUILDERS: dict[str, Any] = {
    "tuple": tuple,
    "block": BlockIndex,
    "complex": lambda parts: complex(*parts),
    "program": _program,
    "number": lambda array: array[()],
    "dtype": _dtype,
}
