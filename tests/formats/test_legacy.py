"""A .pdmodel has the meaning that it had to the Paddle that wrote it. The answers are those of 2.4.2 and 2.5.2."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import paddle_lite_py as pl
from paddle_lite_py.formats.pdmodel_encoder import encode_program

PADDLE_2_4, PADDLE_2_5 = 2_004_002, 2_005_002
X, Y = np.float32([[2, 0], [0, 4]]), np.float32([[1, 2], [3, 4]])


def check(version, op_type, inputs, expected, declared=None, **attrs):
    variables = [pl.VarDesc(slot, array.shape, array.dtype) for slot, array in inputs.items()]
    ops = [pl.OpDesc("feed", {"X": ["feed"]}, {"Out": [slot]}, {"col": col}) for col, slot in enumerate(inputs)]
    ops.append(pl.OpDesc(op_type, {slot: [slot] for slot in inputs}, {"Out": ["out"]}, attrs))
    ops.append(pl.OpDesc("fetch", {"X": ["out"]}, {"Out": ["fetch"]}, {"col": 0}))
    block = pl.BlockDesc(ops=ops, vars=[*variables, pl.VarDesc("out", declared or expected.shape, expected.dtype)])
    program = pl.Loader().load_bytes(encode_program(pl.ProgramDesc([block], version)))
    assert_array_equal(pl.Predictor(program).run(inputs)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("op_type", "inputs", "value"),
    [
        ("allclose", {"Input": X, "Other": X}, np.bool_(True)),
        ("equal_all", {"X": X, "Y": Y}, np.bool_(False)),
        ("nanmedian", {"X": Y}, np.float32(2.5)),
    ],
)
def test_a_single_number_was_a_vector(op_type, inputs, value):
    check(PADDLE_2_4, op_type, inputs, np.array([value]), keepdim=False, axis=[])
    check(PADDLE_2_5, op_type, inputs, np.array(value), keepdim=False, axis=[])


def test_a_determinant_was_declared_as_its_matrix():
    check(PADDLE_2_4, "determinant", {"Input": X / 2}, np.float32([2]), declared=(2, 2))
    check(PADDLE_2_4, "determinant", {"Input": np.stack([X / 2] * 3)}, np.float32([2] * 3), declared=(3, 2, 2))
    check(PADDLE_2_5, "determinant", {"Input": X / 2}, np.array(2, "float32"))


def test_a_sign_and_a_logarithm_were_a_column():
    swap = np.float32([[0, 1], [1, 0]])
    check(PADDLE_2_4, "slogdeterminant", {"Input": swap}, np.float32([[-1], [0]]), declared=(2, 2))
    check(PADDLE_2_5, "slogdeterminant", {"Input": swap}, np.float32([-1, 0]), declared=(2, 2))


def test_dots_of_rows_were_a_column():
    check(PADDLE_2_4, "dot", {"X": X, "Y": Y}, np.float32([[2], [16]]))
    check(PADDLE_2_4, "dot", {"X": X[0], "Y": Y[0]}, np.float32([2]))
    check(PADDLE_2_5, "dot", {"X": X, "Y": Y}, np.float32([2, 16]))


@pytest.mark.parametrize(("version", "expected"), [(PADDLE_2_4, [-3, 3]), (PADDLE_2_5, [-4, 3])])
def test_integer_division_rounded_toward_zero(version, expected):
    check(version, "elementwise_floordiv", {"X": np.int64([-7, 7]), "Y": np.int64([2, 2])}, np.int64(expected))
