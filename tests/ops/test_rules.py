"""What rules say when some sizes are unknown. That they agree with runs is checked in every operator's own test."""

import numpy as np
import pytest
from rule_checker import disagreements, has_rule
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py._native.typed import UNKNOWN, TensorType
from paddle_lite_py.graph.inference import ProgramTypes

WITHOUT_RULE = {
    "assert": "it has no outputs",
    "buffer_to_image": "its result is an image on a device, and no tensor",
    "recurrent": "the typed graph walks its block instead of asking it",
}


def test_every_built_in_operator_has_a_rule():
    built_in = [name for name in pl.ops.types() if pl.ops._find(name).__module__.startswith("paddle_lite_py.")]
    assert {name for name in built_in if not has_rule(name)} == set(WITHOUT_RULE)


def stated(op_type, shapes, output="Out", **attrs):
    """`shapes` gives each slot a shape, or a list of them, in which -1 is unknown."""
    arguments = {
        slot: [
            TensorType([UNKNOWN if size < 0 else size for size in shape], "float32")
            for shape in (given if isinstance(given, list) else [given])
        ]
        for slot, given in shapes.items()
    }
    inputs = {slot: [f"{slot}{at}" for at in range(len(types))] for slot, types in arguments.items()}
    operator = pl.ops.create(pl.OpDesc(op_type, inputs, {output: ["out"]}, attrs), pl.Scope())
    return repr(operator._result_types(arguments)[output][0])


CLIP = (-1, 4, -1, 8, 10)
IMAGE = (-1, 8, -1, 6)


@pytest.mark.parametrize(
    ("op_type", "shapes", "attrs", "expected"),
    [
        ("einsum", {"Operands": [(-1, 3, -1), (1, -1, 5)]}, {"equation": "bik,bkj->bji"}, "float32[-1, 5, 3]"),
        ("einsum", {"Operands": [(7, 1, 3, -1), (-1, 4, 2)]}, {"equation": "...zk, ...ka"}, "float32[7, -1, 2, 3]"),
        ("einsum", {"Operands": [(-1, 4)]}, {"equation": "ii->i"}, "float32[4]"),
        ("quantize_linear", {"X": IMAGE, "Scale": (8,)}, {"output": "Y", "quant_axis": 1}, "float32[-1, 8, -1, 6]"),
        ("pixel_shuffle", {"X": IMAGE}, {"upscale_factor": 2}, "float32[-1, 2, -1, 12]"),
        ("pool3d", {"X": CLIP}, {"pooling_type": "max", "ksize": [3] * 3}, "float32[-1, 4, -1, 6, 8]"),
        (
            "conv3d",
            {"Input": CLIP, "Filter": (6, 4, 3, 3, 3)},
            {"output": "Output", "padding_algorithm": "SAME", "strides": [2] * 3},
            "float32[-1, 6, -1, 4, 5]",
        ),
        (
            "conv3d_transpose",
            {"Input": CLIP, "Filter": (4, 6, 2, 2, 2)},
            {"output": "Output", "strides": [2] * 3},
            "float32[-1, 6, -1, 16, 20]",
        ),
        ("deformable_conv", {"Input": IMAGE, "Filter": (5, 8, 3, 3)}, {"output": "Output"}, "float32[-1, 5, -1, 4]"),
        ("stft", {"X": (2, -1)}, {"n_fft": 16, "hop_length": 4, "onesided": True}, "complex64[2, 9, -1]"),
        ("svd", {"X": (-1, 5, 3)}, {"output": "U"}, "float32[-1, 5, 3]"),
        ("unique", {"X": (4, 3)}, {"axis": [0]}, "float32[-1, 3]"),
        ("interp_antialias", {"X": IMAGE}, {"scale": [0.5]}, "float32[-1, 8, -1, 3]"),
        ("interp_antialias", {"X": IMAGE, "Scale": (1,)}, {}, "float32[-1, 8, -1, -1]"),
    ],
)
def test_known_sizes_survive_beside_unknown_ones(op_type, shapes, attrs, expected):
    assert stated(op_type, shapes, **attrs) == expected


@pytest.mark.parametrize(
    ("op_type", "shapes", "attrs", "words"),
    [
        ("einsum", {"Operands": [(-1, 3), (4, 2)]}, {"equation": "ik,kj->ij"}, "do not broadcast"),
        ("einsum", {"Operands": [(-1, 3)]}, {"equation": "ijk->i"}, "does not suit"),
        ("einsum", {"Operands": [(-1, 3)]}, {"equation": "ij->k"}, "no operand has"),
        ("pixel_shuffle", {"X": IMAGE}, {"upscale_factor": 3}, "not a multiple of 9"),
        ("cholesky", {"X": (-1, 2, 3)}, {}, "square"),
    ],
)
def test_a_mistake_shows_without_data(op_type, shapes, attrs, words):
    with pytest.raises(pl.Error, match=words):
        stated(op_type, shapes, **attrs)


@pytest.mark.parametrize("level", [0, 1])
def test_sequences_cut_into_steps_and_joined_keep_their_type(level):
    net = Builder()
    x = net.input("x", (-1, 3), lod_level=2)
    table = net.op("lod_rank_table", {"X": x}, level=level)
    steps = net.op("lod_tensor_to_array", {"X": x, "RankTable": table})
    joined = net.op("array_to_lod_tensor", {"X": steps, "RankTable": table})
    program = net.program(joined)
    types = ProgramTypes(program.origin_program, program.scope, {x: TensorType([UNKNOWN, 3], "float32", 2)})
    assert (repr(types.final(steps)), types.final(steps).element.lod_level) == ("array of float32[-1, 3]", 1 - level)
    assert (repr(types.final(joined)), types.final(joined).lod_level) == ("float32[-1, 3]", 2)


def test_rules_of_steps_and_branches_agree_with_a_run():
    net = Builder()
    x, mask = net.input("x", (-1, 3), lod_level=1), np.array([[True], [False]])
    ranked = {"X": x, "RankTable": net.op("lod_rank_table", {"X": x})}
    steps = net.op("lod_tensor_to_array", ranked)
    net.op("array_to_lod_tensor", {**ranked, "X": steps})
    net.op("slice_array", {"X": steps}, starts=[1], ends=[2])
    net.op("max_sequence_len", {"RankTable": ranked["RankTable"]})
    net.op("shrink_rnn_memory", {**ranked, "I": np.int64([2])})
    net.op("reorder_lod_tensor_by_rank", ranked)
    parts = {f"In{side}": net.op("split_lod_tensor", {"X": x, "Mask": mask}, f"Out{side}") for side in (True, False)}
    program = net.program(net.op("merge_lod_tensor", {"X": x, "Mask": mask, **parts}))
    tensor = program.scope.var(x).get_tensor()
    tensor.set(noise(5, 3))
    tensor.set_lod([[0, 2, 5]])
    for op in program.origin_program.blocks[0].ops[1:-1]:
        pl.ops.create(op, program.scope).run()
        assert disagreements(op, program.scope) == []
