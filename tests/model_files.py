"""Write small model files for the readers' tests, independently of the product's own writer."""

import struct

import numpy as np

from paddle_lite_py.formats.schema import ProgramMessage, TensorMessage
from paddle_lite_py.framework.dtypes import code_of

# For a Python value: Paddle's AttrType, the protobuf field, and Lite's FlatBuffers field and layout.
_SCALAR_ATTRS = {bool: (6, "b", 8, "?"), int: (0, "i", 2, "i"), float: (1, "f", 3, "f"), str: (2, "s", 4, None)}
_LIST_ATTRS = {int: (3, "ints", 5, "<i4"), float: (4, "floats", 6, "<f4")}


def op(op_type, inputs, outputs, /, **attrs):
    def listed(slots):
        return {slot: [names] if isinstance(names, str) else names for slot, names in slots.items()}

    return op_type, listed(inputs), listed(outputs), attrs


def with_ends(ops, inputs, outputs):
    feeds = [op("feed", {"X": "feed"}, {"Out": name}, col=col) for col, name in enumerate(inputs)]
    return feeds + ops + [op("fetch", {"X": name}, {"Out": "fetch"}, col=col) for col, name in enumerate(outputs)]


def _names(ops):
    return dict.fromkeys(
        name for _, inputs, outputs, _ in ops for names in (*inputs.values(), *outputs.values()) for name in names
    )


def _kind(name):
    return {"feed": 9, "fetch": 10}.get(name, 7)


def pdmodel(ops, inputs, outputs, weights):
    """`inputs` maps a name to its shape, and `weights` to an array. Every variable is declared as float32."""
    program = ProgramMessage()
    block = program.blocks.add(idx=0, parent_idx=-1)
    ops = with_ends(ops, inputs, outputs)
    shapes = {**inputs, **{name: array.shape for name, array in weights.items()}}
    for name in _names(ops):
        var = block.vars.add(name=name.encode(), persistable=name in weights or _kind(name) != 7)
        var.type.kind = _kind(name)
        if name in shapes:
            var.type.lod_tensor.tensor.dtype = 5
            var.type.lod_tensor.tensor.dims.extend(shapes[name])
    for op_type, op_inputs, op_outputs, attrs in ops:
        message = block.ops.add(type=op_type.encode())
        for field, slots in ((message.inputs, op_inputs), (message.outputs, op_outputs)):
            for slot, names in slots.items():
                field.add(name=slot.encode(), arguments=[name.encode() for name in names])
        for name, value in attrs.items():
            code, field, _, _ = _LIST_ATTRS[type(value[0])] if isinstance(value, list) else _SCALAR_ATTRS[type(value)]
            message.attrs.add(name=name.encode(), type=code, **{field: value.encode() if field == "s" else value})
    return program.SerializeToString()


def record(array, payload=None):
    header = TensorMessage(dtype=code_of(array.dtype), dims=array.shape).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(header)) + header + (array.tobytes() if payload is None else payload)


def params(weights):
    return b"".join(record(weights[name]) for name in sorted(weights))


def flatbuffer(root):
    """A table is {field: value}; a value is (layout, number), a str, an array, a table, or a list of str or tables."""
    out = bytearray(4)

    def link(at, value):
        struct.pack_into("<I", out, at, write(value) - at)

    def write(value):
        start = len(out)
        if isinstance(value, str):
            out.extend(struct.pack("<I", len(value.encode())) + value.encode() + b"\0")
        elif isinstance(value, np.ndarray):
            out.extend(struct.pack("<I", value.size) + value.tobytes())
        elif isinstance(value, list):
            out.extend(struct.pack("<I", len(value)) + bytes(4 * len(value)))
            for index, item in enumerate(value):
                link(start + 4 + 4 * index, item)
        else:
            count = max(value, default=-1) + 1
            offsets = [4 + 8 * field if field in value else 0 for field in range(count)]
            out.extend(struct.pack(f"<{count + 2}H", 4 + 2 * count, 4 + 8 * count, *offsets))
            vtable, start = start, len(out)
            out.extend(struct.pack("<i", start - vtable) + bytes(8 * count))
            for field, item in value.items():
                if isinstance(item, tuple):
                    struct.pack_into("<" + item[0], out, start + offsets[field], item[1])
                else:
                    link(start + offsets[field], item)
        return start

    link(0, root)
    return bytes(out)


def _nb_attr(name, value):
    if isinstance(value, list):
        code, _, field, dtype = _LIST_ATTRS[type(value[0])]
        return {0: name, 1: ("i", code), field: np.array(value, dtype)}
    code, _, field, layout = _SCALAR_ATTRS[type(value)]
    return {0: name, 1: ("i", code), field: (layout, value) if layout else value}


def _nb_block(ops, shapes, weights):
    """As Lite does, declare every name in each block that uses it. One not in `shapes` gets no dimensions."""
    variables = [
        {
            0: name,
            1: {0: ("i", _kind(name)), 2: {0: {0: ("i", 5), 1: np.array(shapes.get(name, []), "<i8")}}},
            2: ("?", name in weights or _kind(name) != 7),
        }
        for name in _names(ops)
    ]
    tables = [
        {
            0: op_type,
            1: [{0: slot, 1: names} for slot, names in op_inputs.items()],
            2: [{0: slot, 1: names} for slot, names in op_outputs.items()],
            3: [_nb_attr(name, value) for name, value in attrs.items()],
        }
        for op_type, op_inputs, op_outputs, attrs in ops
    ]
    return {2: variables, 3: tables}


def nb(ops, inputs, outputs, weights, sub_blocks=(), meta_version=2, shapes=None):
    """A weight of None is declared but not stored."""
    shapes = {**inputs, **(shapes or {})}
    blocks = [_nb_block(each, shapes, weights) for each in (with_ends(ops, inputs, outputs), *sub_blocks)]
    program = flatbuffer({0: blocks, 1: {0: ("q", 2_006_002)}})
    tensors = [
        {
            1: name,
            2: ("B", 1),
            3: {2: np.array(array.shape, "<i8"), 3: ("i", code_of(array.dtype)), 4: array.ravel().view("u1")},
        }
        for name, array in weights.items()
        if array is not None
    ]
    if meta_version == 1:
        stored = flatbuffer({0: tensors})
    else:
        records = (struct.pack("<II", len(data) + 4, 4) + data for data in map(flatbuffer, tensors))
        stored = struct.pack("<4HI", 0, 0, 6, len(tensors), 0) + b"".join(records)
    return struct.pack("<H16sQ", meta_version, b"v2.12\0\xff garbage", len(program)) + program + stored
