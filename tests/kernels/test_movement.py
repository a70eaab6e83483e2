import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import run_op, run_tensors

import paddle_lite_py as pl

DTYPES = ["bool", "int16", "float32", "int64", "complex128"]


def numbered(*shape, dtype="float32"):
    return (np.arange(np.prod(shape)).reshape(shape) % (2 if dtype == "bool" else 30011)).astype(dtype)


def test_transpose_around_tile_edges(isa):
    for rows, columns in itertools.product((1, 2, 3, 4, 8, 15, 16, 17, 65, 130), repeat=2):
        x = numbered(2, rows, columns)
        assert_array_equal(run_op("transpose2", {"X": x}, axis=[0, 2, 1]), x.swapaxes(1, 2), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_permutation(isa, dtype):
    x = numbered(2, 17, 1, 5, dtype=dtype)
    for axes in itertools.permutations(range(4)):
        assert_array_equal(run_op("transpose", {"X": x}, axis=list(axes)), x.transpose(axes), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_slices_and_expansion(isa, dtype):
    x = numbered(4, 5, 37, dtype=dtype)
    assert_array_equal(run_op("slice", {"Input": x}, axes=[0, 2], starts=[1, -20], ends=[99, -1]), x[1:, :, -20:-1])
    assert_array_equal(run_op("slice", {"Input": x}, axes=[0], starts=[-1], ends=[0], decrease_axis=[0]), x[-1])
    assert_array_equal(run_op("slice", {"Input": x, "EndsTensor": np.int32([1])}, axes=[1], starts=[3]), x[:, 3:1])
    actual = run_op("strided_slice", {"Input": x}, axes=[1, 2], starts=[4, 1], ends=[-1, 30], strides=[-1, 3])
    assert_array_equal(actual, x[:, ::-1, 1:30:3])
    assert_array_equal(
        run_op("expand_v2", {"X": x[:, :1]}, shape=[2, -1, 3, 37]), np.broadcast_to(x[:, :1], (2, 4, 3, 37))
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_split_concat_and_stack(isa, dtype, axis):
    x = numbered(20, 20, 20, dtype=dtype)
    parts = [
        np.asarray(part) for part in run_tensors("split", {"X": x}, {"Out": 3}, axis=axis, sections=[1, -1, 9])["Out"]
    ]
    for part, expected in zip(parts, np.split(x, [1, 11], axis), strict=True):
        assert_array_equal(part, expected, strict=True)
    assert_array_equal(run_op("concat", {"X": [*parts, np.zeros(0, dtype)]}, axis=axis), x, strict=True)
    assert_array_equal(run_op("stack", {"X": [x, x[::-1]]}, "Y", axis=axis), np.stack([x, x[::-1]], axis), strict=True)


@pytest.mark.parametrize(
    ("op_types", "attrs", "shape"),
    [
        ("reshape reshape2", {"shape": [0, -1, 2]}, (2, 6, 2)),
        ("squeeze squeeze2", {"axes": [0, -3]}, (2, 3, 4)),
        ("unsqueeze unsqueeze2", {"axes": [0, -1]}, (1, 2, 1, 3, 4, 1)),
        ("flatten flatten2", {"axis": 3}, (6, 4)),
        ("flatten_contiguous_range", {"start_axis": 1, "stop_axis": -2}, (2, 3, 4)),
        ("assign share_data", {}, (2, 1, 3, 4)),
        ("dropout", {"dropout_implementation": "upscale_in_train"}, (2, 1, 3, 4)),
    ],
)
def test_reshaping_keeps_the_values(op_types, attrs, shape):
    x = numbered(2, 1, 3, 4)
    for op_type in op_types.split():
        assert_array_equal(run_op(op_type, {"X": x}, **attrs), x.reshape(shape), strict=True)


def test_shape_and_dropout():
    assert_array_equal(run_op("shape", {"Input": numbered(2, 0, 3)}), np.int32([2, 0, 3]), strict=True)
    assert run_op("dropout", {"X": np.float32([4])}, dropout_prob=0.25).tolist() == [3]


def test_lookup_table():
    table, ids = numbered(5, 3), np.int64([[4], [0], [2]])
    assert run_op("lookup_table", {"W": table, "Ids": ids}, padding_idx=2).tolist() == [
        [12, 13, 14],
        [0, 1, 2],
        [0, 0, 0],
    ]
    assert_array_equal(run_op("lookup_table_v2", {"W": table, "Ids": ids.astype("int32")}), table[ids])


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("transpose2", {"X": numbered(2, 3)}, {"axis": [0, 0]}, "not a permutation"),
        ("reshape2", {"X": numbered(2, 3)}, {"shape": [4, -1]}, "cannot take shape"),
        ("concat", {"X": [numbered(2, 3), numbered(2, 4)]}, {}, "differ outside axis 0"),
        (
            "slice",
            {"Input": numbered(2)},
            {"axes": [0], "starts": [5], "ends": [6], "decrease_axis": [0]},
            "out of range",
        ),
        ("expand_v2", {"X": numbered(1)}, {"shape": [1 << 30, 1 << 30]}, "over the limit"),
        ("lookup_table_v2", {"W": numbered(2, 3), "Ids": np.int64([2])}, {}, "id 2 is outside"),
    ],
)
def test_bad_arguments_are_refused(op_type, inputs, attrs, message):
    with pytest.raises(pl.Error, match=f"{op_type}.*{message}"):
        run_op(op_type, inputs, **attrs)
