"""Descs to the bytes of a .pdmodel, as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..framework import BlockIndex, Error, OpDesc, ProgramDesc, VarDesc
from ..framework.dtypes import code_of
from .codes import ATTR_FIELDS, VAR_KINDS
from .schema import ProgramMessage

_KIND_CODES = {kind: code for code, kind in VAR_KINDS.items()}


def encode_program(program: ProgramDesc) -> bytes:
    message = ProgramMessage()
    fed = set(program.input_names)
    for index, block in enumerate(program.blocks):
        encoded = message.blocks.add(idx=index, parent_idx=block.parent_idx)
        for var in block.vars:
            _encode_var(var, var.name in fed, encoded.vars.add())
        for op in block.ops:
            _encode_op(op, encoded.ops.add())
    message.version.version = program.version
    for op_type, version in program._op_versions.items():
        message.op_versions.pairs.add(op=_bytes(op_type)).version.version = version
    return message.SerializeToString()


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _encode_var(var: VarDesc, is_fed: bool, message: Any) -> None:
    if var._saved:
        message.ParseFromString(var._saved)
    elif is_fed:
        message.need_check_feed = True
    message.name, message.persistable = _bytes(var.name), var.persistable
    if var.kind in _KIND_CODES:
        message.type.kind = _KIND_CODES[var.kind]
    # The format cannot say that a rank is unknown, other than by saying nothing of the tensor.
    described = var.shape is not None or is_fed or var.kind == "lod_tensor_array"
    if var.kind in ("lod_tensor", "lod_tensor_array") and described:
        tensor = getattr(message.type, var.kind)
        tensor.lod_level = var.lod_level
        tensor.tensor.dims[:] = var.shape or ()
        if var.dtype is not None or not var._saved:
            tensor.tensor.dtype = code_of(np.float32 if var.dtype is None else var.dtype)


def _encode_op(op: OpDesc, message: Any) -> None:
    message.type = _bytes(op.type)
    for slots, encoded in ((op.inputs, message.inputs), (op.outputs, message.outputs)):
        for slot, names in slots.items():
            if slot.startswith("@") and slot.endswith("[]"):
                _encode_attr(slot[1:-2], names, "vars", message.attrs.add())
            elif slot.startswith("@"):
                _encode_attr(slot[1:], names[0], "var", message.attrs.add())
            else:
                encoded.add(name=_bytes(slot), arguments=map(_bytes, names))
    for name, value in op.attrs.items():
        try:
            field = ATTR_FIELDS[op._attr_types[name]] if name in op._attr_types else _field_for(value)
            _encode_attr(name, value, field, message.attrs.add())
        except (TypeError, ValueError, OverflowError, AttributeError):
            raise Error(f"attribute {name} of operator {op.type} cannot be saved with the value {value!r}") from None


def _field_for(value: Any) -> str:
    """Where Paddle's Python front end would put a value for which no type is declared."""
    if isinstance(value, BlockIndex):
        return "block"
    array = np.asarray(value)
    if array.dtype.kind in "iu" and np.any(array.astype(np.int32) != array):
        return "longs" if array.ndim else "l"
    fields = {"b": ("b", "bools"), "f": ("f", "floats"), "U": ("s", "strings")}.get(array.dtype.kind, ("i", "ints"))
    return fields[array.ndim > 0] if array.size else "ints"


def _whole(number: Any) -> int:
    if int(number) != number:
        raise ValueError(number)
    return int(number)


def _scalar(number: Any) -> dict[str, Any]:
    kind = np.asarray(number).dtype.kind
    if kind == "b":
        return {"type": 1, "b": bool(number)}
    if kind == "c":
        return {"type": 4, "c": {"real": number.real, "imag": number.imag}}
    return {"type": 3, "r": float(number)} if kind == "f" else {"type": 2, "i": int(number)}


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("i", "l", "block", "ints", "longs", "blocks"), _whole),
    **dict.fromkeys(("f", "d", "floats", "doubles"), float),
    **dict.fromkeys(("s", "var", "strings", "vars"), _bytes),
    **dict.fromkeys(("b", "bools"), bool),
    **dict.fromkeys(("scalar", "scalars"), _scalar),
}
_LISTS = frozenset({"ints", "longs", "blocks", "floats", "doubles", "strings", "vars", "bools", "scalars"})


def _encode_attr(name: str, value: Any, field: str, message: Any) -> None:
    convert = _CONVERTERS[field]
    if field in _LISTS:
        converted = [convert(item) for item in (value if isinstance(value, list | tuple | np.ndarray) else [value])]
    else:
        converted = convert(value)
    message.CopyFrom(type(message)(name=_bytes(name), type=ATTR_FIELDS.index(field), **{field: converted}))
