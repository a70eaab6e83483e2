"""Decode a .nb file as it is: a header, a FlatBuffers program, and named weights.

Field numbers are the positions in Paddle-Lite's framework.fbs and param.fbs.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...framework import BlockDesc, BlockIndex, Error, LoDTensor, OpDesc, ProgramDesc, VarDesc
from ...framework.dtypes import DTYPES, dtype_of
from ..codes import VAR_KINDS
from .flatbuffer import Buffer, Table

_PROGRAM_SIZE_AT, _PROGRAM_AT = 18, 26

# By Paddle's AttrType.
_ATTR_READERS: dict[int, Callable[[Table], Any]] = {
    0: lambda attr: attr.number(2, "<i"),
    1: lambda attr: attr.number(3, "<f"),
    2: lambda attr: attr.text(4),
    3: lambda attr: attr.array(5, "<i4").tolist(),
    4: lambda attr: attr.array(6, "<f4").tolist(),
    5: lambda attr: attr.texts(7),
    6: lambda attr: attr.number(8, "?"),
    7: lambda attr: attr.array(9, "u1").astype(bool).tolist(),
    8: lambda attr: BlockIndex(attr.number(10, "<i")),
    9: lambda attr: attr.number(11, "<q"),
    11: lambda attr: attr.array(13, "<i8").tolist(),
    12: lambda attr: attr.array(15, "<f8").tolist(),
    15: lambda attr: attr.number(14, "<d"),
}


def read_container(data: bytes) -> tuple[ProgramDesc, dict[str, LoDTensor]]:
    file = Buffer(memoryview(data))
    meta_version = file.number("<H", 0)
    if meta_version not in (1, 2):
        age = "Paddle-Lite 2.6 or older" if meta_version == 0 else "an unknown Paddle-Lite"
        raise Error(f"this .nb file has meta version {meta_version}, from {age}; load the model that it was made from")
    size = file.number("<Q", _PROGRAM_SIZE_AT)
    program = _read_program(Buffer(file.slice(_PROGRAM_AT, size)).root())
    rest = Buffer(file.slice(_PROGRAM_AT + size, len(file) - _PROGRAM_AT - size))
    params = rest.root().tables(0) if meta_version == 1 else _streamed_params(rest)
    return program, {param.text(1): tensor for param in params if (tensor := _read_tensor(param)) is not None}


def _read_program(table: Table) -> ProgramDesc:
    blocks = [
        BlockDesc(index, -1, [_read_op(op) for op in block.tables(3)], [_read_var(var) for var in block.tables(2)])
        for index, block in enumerate(table.tables(0))
    ]
    version = table.table(1)
    return ProgramDesc(blocks, version.number(0, "<q") if version else 0)


def _read_op(table: Table) -> OpDesc:
    inputs, outputs = ({slot.text(0): slot.texts(1) for slot in table.tables(field)} for field in (1, 2))
    op = OpDesc(table.text(0), inputs, outputs)
    for attr in table.tables(3):
        name, attr_type = attr.text(0), attr.number(1, "<i")
        if attr_type not in _ATTR_READERS:
            raise Error(f"attribute {name!r} of operator {op.type} has unknown type {attr_type}")
        # Lite 2.12 has no lists of doubles, and leaves the integer 0 in the place of one.
        if name == "fp64_values" and attr_type == 0:
            continue
        op.attrs[name] = _ATTR_READERS[attr_type](attr)
        # Lite saves a block's index as a plain integer.
        if name == "sub_block" and attr_type == 0:
            op.attrs[name] = BlockIndex(op.attrs[name])
        else:
            op._attr_types[name] = attr_type
    return op


def _read_var(table: Table) -> VarDesc:
    var = VarDesc(table.text(0), persistable=table.number(2, "?"))
    if var_type := table.table(1):
        var.kind = VAR_KINDS.get(var_type.number(0, "<i"), "lod_tensor")
        if (lod_tensor := var_type.table(2)) and (tensor := lod_tensor.table(0)):
            var.shape, var.dtype = tuple(tensor.array(1, "<i8").tolist()), DTYPES.get(tensor.number(0, "<i"))
            var.lod_level = lod_tensor.number(1, "<i")
    return var


def _streamed_params(stream: Buffer) -> Iterator[Table]:
    if version := stream.number("<H", 0):
        raise Error(f"its weights have unknown version {version}")
    position = 4 + stream.number("<H", 2)
    count = stream.number("<H", position + 2)
    position += 2 + stream.number("<H", position)
    for _ in range(count):
        total, offset = stream.number("<I", position), stream.number("<I", position + 4)
        yield Buffer(stream.slice(position + 4 + offset, total - offset)).root()
        position += 4 + total


def _read_tensor(param: Table) -> LoDTensor | None:
    """None for a placeholder, which has a shape but no data."""
    tensor = param.table(3)
    if tensor is None:
        return None
    shape, data = tensor.array(2, "<i8").tolist(), tensor.array(4, "u1")
    if not data.size and math.prod(shape):
        return None
    try:
        dtype = dtype_of(tensor.number(3, "<i"))
        # A tensor that was narrowed in place may keep its larger allocation.
        size = math.prod(shape) * dtype.itemsize
        if min(shape, default=0) < 0 or size > data.size:
            raise Error(f"{data.size} bytes cannot be {dtype}{shape}")
        return LoDTensor(np.array(data[:size]).view(dtype).reshape(shape))
    except (Error, ValueError) as error:
        raise Error(f"weight {param.text(1)!r}: {error}") from None
