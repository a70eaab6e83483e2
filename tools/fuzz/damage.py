"""Ways to damage a model: its descs, its tensors, its JSON and its bytes."""

import copy
import json
import math
import struct
from random import Random
from typing import Any

import model_files
import numpy as np

import paddle_lite_py as pl
from paddle_lite_py._native.context import instruction_sets
from paddle_lite_py.formats.loader import assemble
from paddle_lite_py.formats.nb.container import read_container
from paddle_lite_py.formats.pdmodel_encoder import encode_program
from paddle_lite_py.formats.writer import write_params
from paddle_lite_py.framework import BlockIndex

from .corpus import Corpus, Model

INTEGERS = (0, 1, -1, 2, 3, -2, 4, 5, 7, 9, 17, 64, -100, 2**20)
INTEGERS += (2**31 - 1, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 2.5, 1e-30, 1e30, -1e30, math.inf, -math.inf, math.nan)
TEXTS = ("", "NHWC", "NCHW", "SAME", "VALID", "relu", "avg", "max", "../x", "\0", "feed", "fetch")
DTYPES = ("float32", "float64", "float16", "int64", "int32", "int8", "uint8", "bool", "complex64")
# Those that a sound model seldom spells out.
ATTRS = (
    *("axis", "groups", "paddings", "dilations", "strides", "data_format", "data_layout", "output_format", "col"),
    *("activation", "activation_attrs", "post_scale", "levels", "residual_last", "input_step", "scalar_as_vector"),
    *("input_range", "ties_away", "centered", "gates_first", "group", "windows", "band", "band_at_end"),
    *("q_part", "k_part", "v_part", "mask_kinds", "mask_fills"),
    *("run_once", "sub_block", "dtype", "output_padding", "ceil_mode", "adaptive", "padding_algorithm", "transpose_W"),
)
SLOTS = ("X", "Y", "Bias", "ResidualData", "InputGate", "WeightScale", "Mask", "Gate", "Addend", "@axis", "@shape[]")


def any_value(rng: Random) -> Any:
    pool = rng.choice((INTEGERS, INTEGERS[:8], FLOATS, TEXTS, (True, False), tuple(map(BlockIndex, range(-1, 4)))))
    return rng.choice(pool) if rng.randrange(3) else [rng.choice(pool) for _ in range(rng.choice((0, 1, 2, 4, 12)))]


def other_value(rng: Random, value: Any) -> Any:
    """Usually of the same type, since that gets further."""
    if rng.randrange(8) == 0:
        return any_value(rng)
    if isinstance(value, list | tuple) and value:
        items, at = list(value), rng.randrange(len(value))
        other = other_value(rng, items[at])
        items[at : at + 1] = rng.choice(([other], [other], [other], [], [items[at]] * 2))
        return rng.choice((items, items, items, items[::-1], [other] * len(items)))
    if isinstance(value, dict) and value:
        key = rng.choice(list(value))
        return {**value, key: other_value(rng, value[key])}
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return type(value)(rng.choice((value + 1, value - 1, rng.choice(INTEGERS), rng.choice(INTEGERS))))
    return rng.choice(FLOATS if isinstance(value, float) else TEXTS) if value is not None else any_value(rng)


def other_tensor(rng: Random, tensor: pl.LoDTensor) -> pl.LoDTensor:
    array, lod, way = np.array(tensor), tensor.lod(), rng.randrange(6)
    if way <= 1:
        shape, at = list(array.shape), rng.randrange(array.ndim + 1)
        shape[at : at + rng.choice((1, 1, 0))] = rng.choice(([0], [1], [1], [2], [3], [17], [], [1] * 6))
        array = np.resize(array, shape)
    elif way == 2:
        array = array.astype(rng.choice(DTYPES))
    elif way <= 4 and array.size:
        place = rng.choice((slice(None), rng.randrange(array.size), rng.randrange(array.size)))
        array.flat[place] = np.array(rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)).astype(array.dtype)
    else:
        rows = len(array) if array.ndim else 1
        levels = [0, *sorted(rng.choice((0, 1, rows, rows, rows + 1, 2**40)) for _ in range(rng.randrange(4)))]
        lod = rng.choice(([], [levels], [[0, len(levels) - 1], levels]))
    return pl.LoDTensor(array, lod)


def _damage_attrs(rng: Random, op: pl.OpDesc) -> None:
    name = rng.choice(list(op.attrs) if op.attrs and rng.randrange(5) else ATTRS)
    op._attr_types.pop(name, None)
    op.attrs[name] = other_value(rng, op.attrs.get(name))
    if rng.randrange(10) == 0:
        del op.attrs[name]


def _damage_slots(rng: Random, op: pl.OpDesc, names: list[str]) -> None:
    slots = rng.choice((op.inputs, op.inputs, op.outputs))
    slot = rng.choice(list(slots) if slots and rng.randrange(4) else SLOTS)
    old, name = slots.pop(slot, []), rng.choice(rng.choice((names, op.input_names or names, names, TEXTS)))
    if rng.randrange(8):
        slots[slot] = rng.choice(([name], [name], [*old, name], [name, *old[1:]], old[1:], old * 2))


def _damage_var(rng: Random, var: pl.VarDesc) -> None:
    way = rng.randrange(6)
    if way <= 1:
        dims, at = list(var.shape or ()), rng.randrange(5)
        dims[at : at + 1] = rng.choice(([], [rng.choice(INTEGERS)], [rng.choice(INTEGERS)] * 2))
        var.shape = tuple(dims)
    elif way == 2:
        var.dtype = np.dtype(rng.choice(DTYPES))
    elif way == 3:
        var.persistable = not var.persistable
    elif way == 4:
        var.kind = rng.choice(("lod_tensor", "lod_tensor_array", "step_scopes", "lod_rank_table"))
    else:
        var.name = rng.choice(TEXTS)


def damage_descs(rng: Random, model: Model) -> None:
    block = rng.choice([block for block in model.desc.blocks if block.ops])
    inner = [op for op in block.ops if op.type not in ("feed", "fetch")]
    op, way = rng.choice(inner if inner and rng.randrange(12) else block.ops), rng.randrange(16)
    tensors = rng.choice((model.feeds, model.weights)) or model.feeds
    if way < 6 and tensors:
        name = rng.choice(list(tensors))
        tensors[name] = other_tensor(rng, tensors[name])
        if var := model.desc.blocks[0].find_var(name):
            var.shape, var.dtype = tuple(tensors[name].shape()), np.asarray(tensors[name]).dtype
    elif way < 12:
        _damage_attrs(rng, op)
    elif way < 14:
        _damage_slots(rng, op, [var.name for var in block.vars] or ["x"])
    elif way == 14 and block.vars:
        _damage_var(rng, rng.choice(block.vars))
    elif rng.randrange(2):
        op.type = rng.choice(rng.choice((pl.ops.types(), [each.type for each in block.ops])))
    else:
        block.ops[rng.randrange(len(block.ops))] = op.copy()


def damage_json(rng: Random, data: bytes) -> bytes:
    document = json.loads(data)
    places, pending = [], [document]
    for node in pending:
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            pending += [node[key]] if isinstance(node[key], dict | list) else []
    node, key = rng.choice(places)
    donor, donor_key = rng.choice([place for place in places if place[1] == key])
    way = rng.randrange(8)
    if way == 0:
        del node[key]
    elif way == 1:
        node[key] = rng.choice((None, {}, [], [[]], 10**30))
    else:
        node[key] = copy.deepcopy(donor[donor_key]) if way < 5 else other_value(rng, node[key])
    return json.dumps(document).encode()


def damage_bytes(rng: Random, data: bytes) -> bytes:
    at, other, size = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1), rng.choice((1, 1, 2, 4, 8, 64))
    word = rng.choice(INTEGERS).to_bytes(8, "little", signed=True)[:size]
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    middle = rng.choice((flipped, flipped, word, word, data[other : other + size]))
    overwritten = data[:at] + middle + data[at + len(middle) :]
    cut_or_padded = data[:at], data + word, data[:at] + word + data[at:], data[:at] + data[at + size :]
    return overwritten if rng.randrange(4) else rng.choice(cut_or_padded)


def _as_nb(rng: Random, model: Model) -> bytes:
    def listed(block: pl.BlockDesc) -> list[Any]:
        ops = [op for op in block.ops if op.type not in ("feed", "fetch")]
        return [(op.type, op.inputs, op.outputs, writable(op.attrs)) for op in ops]

    def writable(attrs: dict[str, Any]) -> dict[str, Any]:
        return {name: int(v) if isinstance(v, BlockIndex) else v for name, v in attrs.items() if v != []}

    main, *others = model.desc.blocks
    shapes = {var.name: var.shape for var in main.vars if var.shape is not None}
    inputs = {name: shapes.get(name, ()) for name in model.feeds}
    weights = {name: np.asarray(tensor) for name, tensor in model.weights.items()}
    outputs, version = model.desc.output_names, rng.choice((1, 2))
    return model_files.nb(listed(main), inputs, outputs, weights, list(map(listed, others)), version, shapes)


def damaged(rng: Random, corpus: Corpus, target: str) -> Model | None:
    """None if the damage cannot be written in the target's format."""
    origins = {"json": ["json"], "nb": ["nb", "nb", "program", "operator"]}.get(target, ["program", "operator"])
    model = rng.choice(rng.choice(list(corpus[rng.choice(origins)].values()))).copy()
    in_bytes = target != "operators" and rng.randrange(3) == 0
    try:
        if target == "nb" and model.files and not in_bytes:
            (model.desc, model.weights), model.files = read_container(model.files[0]), None
        for _ in range(0 if in_bytes else rng.choice((1, 1, 2, 3))):
            if target == "json":
                model.files = damage_json(rng, model.files[0]), model.files[1]
            else:
                damage_descs(rng, model)
        if target == "pdmodel":
            scope = assemble(pl.ProgramDesc([pl.BlockDesc()]), model.weights).scope
            model.files = encode_program(model.desc), write_params(model.desc, scope)
        elif target == "nb" and not model.files:
            model.files = _as_nb(rng, model), b""
    except (pl.Error, LookupError, TypeError, ValueError, OverflowError, struct.error):
        return None
    for _ in range(rng.choice((1, 1, 2, 4)) if in_bytes else 0):
        program, params = model.files
        choices = [(damage_bytes(rng, program), params)] * 12 + [(program, damage_bytes(rng, params))] * 4
        model.files = rng.choice([*choices, (params, program)] if params else choices[:12])
    return with_settings(rng, model)


def with_settings(rng: Random, model: Model) -> Model:
    model.settings = {"threads": rng.choice((1, 1, 2)), "precision": rng.choice((None, None, "low"))}
    model.instruction_set = rng.choice(instruction_sets())
    return model
