"""The protobuf messages of a .pdmodel, with Paddle's field numbers, for writing. pyx/formats/wire.pyx reads them.

They are built at import in a pool and package of their own, so no generated code ties us to a protobuf version and
real Paddle can share the process. Enums are plain integers, so that a newer Paddle's values are kept.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_PACKAGE = "paddle_lite_py"

# Each field is "name type number"; a type ending in * repeats.
_MESSAGES = {
    "Complex": "real double 1, imag double 2",
    "Scalar": "type int32 1, b bool 2, i int64 3, r double 4, c Complex 5",
    "Attr": (
        "name bytes 1, type int32 2, i int32 3, f float 4, s bytes 5, ints int32* 6, floats float* 7, "
        "strings bytes* 8, b bool 10, bools bool* 11, block int32 12, l int64 13, blocks int32* 14, longs int64* 15, "
        "doubles double* 16, var bytes 17, vars bytes* 18, d double 19, scalar Scalar 20, scalars Scalar* 21"
    ),
    "Slot": "name bytes 1, arguments bytes* 2",
    "Op": "inputs Slot* 1, outputs Slot* 2, type bytes 3, attrs Attr* 4, is_target bool 5",
    "Tensor": "dtype int32 1, dims int64* 2",
    "LoDTensor": "tensor Tensor 1, lod_level int32 2",
    "VarType": "kind int32 1, lod_tensor LoDTensor 3, lod_tensor_array LoDTensor 4",
    "Var": "name bytes 1, type VarType 2, persistable bool 3, need_check_feed bool 4",
    "Block": "idx int32 1, parent_idx int32 2, vars Var* 3, ops Op* 4",
    "Version": "version int64 1",
    "OpVersion": "op bytes 1, version Version 2",
    "OpVersions": "pairs OpVersion* 1",
    "Program": "blocks Block* 1, version Version 4, op_versions OpVersions 5",
}


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name=f"{_PACKAGE}/program.proto", package=_PACKAGE, syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, kind, number in map(str.split, fields.split(",")):
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            kind = kind.rstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])


_classes = _build()
ProgramMessage = _classes[f"{_PACKAGE}.Program"]
TensorMessage = _classes[f"{_PACKAGE}.Tensor"]
