"""The compiled reader of .pdmodel files, against protobuf."""

import contextlib
import io

import pytest
from google.protobuf.message import DecodeError

import paddle_lite_py as pl
from paddle_lite_py._native import wire
from paddle_lite_py.formats.codes import ATTR_FIELDS
from paddle_lite_py.formats.schema import ProgramMessage, TensorMessage
from paddle_lite_py.framework import BlockIndex

VALUES = {
    **{"i": -7, "f": 0.25, "s": "é\udcff", "ints": [1, -(2**31)], "floats": [1.5, -2.0], "strings": ["a", ""]},
    **{"b": True, "bools": [True, False], "block": BlockIndex(1), "l": -(2**63), "blocks": [BlockIndex(3)]},
    **{"longs": [2**63 - 1], "doubles": [0.1], "d": 1e-300, "scalar": 1 + 2j, "scalars": [True, -5, 0.1]},
}


def stored(value):
    if isinstance(value, list):
        return list(map(stored, value))
    return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value


def sample():
    fields = {name: stored(value) for name, value in VALUES.items()} | {"var": b"n", "vars": [b"p", b"q"]}
    fields["scalar"] = {"type": 4, "c": {"real": 1, "imag": 2}}
    fields["scalars"] = [{"type": 1, "b": True}, {"type": 2, "i": -5}, {"type": 3, "r": 0.1}]
    attrs = [{"name": name.encode(), "type": ATTR_FIELDS.index(name), name: value} for name, value in fields.items()]
    attrs += [{"name": b"no_" + name.encode(), "type": ATTR_FIELDS.index(name)} for name in ("s", "f", "ints")]
    op = {"type": b"any", "inputs": [{"name": b"X", "arguments": [b"x"]}], "outputs": [{"name": b"Y"}], "attrs": attrs}
    tensor = {"tensor": {"dtype": 3, "dims": [-1, 300]}, "lod_level": 2}
    var = {"name": b"x", "persistable": True, "type": {"kind": 7, "lod_tensor": tensor}}
    block = {"parent_idx": -1, "ops": [op], "vars": [var, {"name": b"new", "type": {"kind": 99}}]}
    versions = {"pairs": [{"op": b"any", "version": {"version": 4}}]}
    return ProgramMessage(blocks=[block], version={"version": 2_006_000}, op_versions=versions).SerializeToString()


def read(data, *unwanted):
    return wire.read_program(io.BytesIO(data), frozenset(unwanted))


def test_every_kind_of_field():
    program = read(sample())
    (block,) = program.blocks
    (op,) = block.ops
    assert repr(op.attrs) == repr(VALUES | {"no_s": "", "no_f": 0.0, "no_ints": []})
    assert type(op.attrs["block"]) is type(op.attrs["blocks"][0]) is BlockIndex
    assert (op.type, op.inputs, op.outputs) == ("any", {"X": ["x"], "@var": ["n"], "@vars[]": ["p", "q"]}, {"Y": []})
    assert list(map(repr, block.vars)) == ["x: int64[-1, 300] lod_level=2 persistable", "new: kind_99"]
    assert (block.parent_idx, program.version, program._op_versions) == (-1, 2_006_000, {"any": 4})


def test_unwanted_attributes_are_skipped():
    (whole,), (op,) = read(sample()).blocks[0].ops, read(sample(), "strings", "i").blocks[0].ops
    assert list(op.attrs) == list(op._attr_types) == [name for name in whole.attrs if name not in ("strings", "i")]


def test_fields_of_any_length_lie_across_the_readers_window():
    names = ["n" * size for size in (*range(1, 600), 40_000, 200_000, 1)]
    block = {"idx": 0, "parent_idx": -1, "ops": [{"type": name.encode()} for name in names]}
    data = ProgramMessage(blocks=[block, block], version={"version": 7}).SerializeToString()
    program = read(data)
    assert [[op.type for op in each.ops] for each in program.blocks] == [names, names] and program.version == 7
    with pytest.raises(wire.Malformed):
        read(data[:-100_000])


def test_packed_numbers_and_unknown_fields():
    header = b"\x08\x05" + b"\x12\x03\x02\xac\x02" + b"\x10\x07" + b"\x1d1234" + b"\x2112345678" + b"\x0a\x01x"
    message = TensorMessage.FromString(header)
    assert wire.read_tensor_header(header) == (message.dtype, tuple(message.dims)) == (5, (2, 300, 7))


@pytest.mark.parametrize(
    "data", [b"\x08", b"\x08" + b"\xff" * 11, b"\x00\x00", b"\x0f", b"\x12" + b"\xff" * 9 + b"\x01"]
)
def test_what_protobuf_refuses(data):
    with pytest.raises(DecodeError):
        TensorMessage.FromString(data)
    with pytest.raises(wire.Malformed):
        wire.read_tensor_header(data)


def test_a_file_cut_anywhere_parses_only_if_protobuf_parses_it():
    data = sample()
    for size in range(len(data)):
        try:
            expected = len(ProgramMessage.FromString(data[:size]).blocks)
        except DecodeError:
            with pytest.raises(wire.Malformed):
                read(data[:size])
        else:
            assert len(read(data[:size]).blocks) == expected


def test_what_is_read_of_a_damaged_file_can_be_given_to_protobuf():
    data, checked = sample(), 0
    var_message = type(ProgramMessage().blocks.add().vars.add())
    for at in range(len(data)):
        for byte in (0, 0x7F, 0x80, 0xFF, data[at] ^ 2):
            with contextlib.suppress(wire.Malformed, pl.Error):
                for block in read(data[:at] + bytes([byte]) + data[at + 1 :]).blocks:
                    for var in block.vars:
                        assert var_message.FromString(var._saved).persistable == var.persistable
                        checked += 1
    assert checked > len(data)
