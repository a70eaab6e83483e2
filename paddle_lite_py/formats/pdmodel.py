"""Read the protobuf program of Fluid 1.x and Paddle 2."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError

from ..framework import BlockDesc, BlockIndex, Error, OpDesc, ProgramDesc, VarDesc
from ..framework.dtypes import DECLARED_DTYPES
from .bfloat16 import widen_bfloat16
from .legacy import mark_old_meanings
from .schema import ATTR_FIELDS, VAR_KINDS, ProgramMessage


def read_program(data: bytes) -> ProgramDesc:
    try:
        message = ProgramMessage.FromString(data)
    except DecodeError:
        raise Error("not a Paddle program, or cut short: it does not parse as a ProgramDesc") from None
    if not message.blocks:
        raise Error("not a Paddle program: it has no blocks")
    blocks = [
        BlockDesc(index, block.parent_idx, [_read_op(op) for op in block.ops], [_read_var(var) for var in block.vars])
        for index, block in enumerate(message.blocks)
    ]
    op_versions = {_text(pair.op): pair.version.version for pair in message.op_versions.pairs}
    program = ProgramDesc(blocks, message.version.version, op_versions)
    mark_old_meanings(program)
    widen_bfloat16(program)
    return program


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _scalar(message: Any) -> bool | int | float | complex:
    return {1: message.b, 2: message.i, 3: message.r}.get(message.type, complex(message.c.real, message.c.imag))


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("ints", "floats", "bools", "longs", "doubles"), list),
    **dict.fromkeys(("strings", "vars"), lambda values: [_text(value) for value in values]),
    "s": _text,
    "var": lambda value: [_text(value)],
    "block": BlockIndex,
    "blocks": lambda values: [BlockIndex(value) for value in values],
    "scalar": _scalar,
    "scalars": lambda values: [_scalar(value) for value in values],
}


def _read_slots(slots: Any) -> dict[str, list[str]]:
    return {_text(slot.name): [_text(name) for name in slot.arguments] for slot in slots}


def _read_op(message: Any) -> OpDesc:
    op = OpDesc(_text(message.type), _read_slots(message.inputs), _read_slots(message.outputs))
    for attr in message.attrs:
        name, attr_type = _text(attr.name), attr.type
        if not 0 <= attr_type < len(ATTR_FIELDS):
            raise Error(f"attribute {name!r} of operator {op.type} has unknown type {attr_type}")
        field = ATTR_FIELDS[attr_type]
        value = getattr(attr, field)
        if field in _CONVERTERS:
            value = _CONVERTERS[field](value)
        if field == "var":
            op.inputs[f"@{name}"] = value
        elif field == "vars":
            op.inputs[f"@{name}[]"] = value
        else:
            op.attrs[name] = value
            op._attr_types[name] = attr_type
    return op


def _read_var(message: Any) -> VarDesc:
    kind = VAR_KINDS.get(message.type.kind, f"kind_{message.type.kind}")
    var = VarDesc(_text(message.name), persistable=message.persistable, kind=kind, _saved=message.SerializeToString())
    if kind in ("lod_tensor", "lod_tensor_array") and message.type.HasField(kind):
        described = getattr(message.type, kind)
        var.shape, var.dtype = tuple(described.tensor.dims), DECLARED_DTYPES.get(described.tensor.dtype)
        var.lod_level = described.lod_level
    return var
