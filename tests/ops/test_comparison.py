import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import run_op

import paddle_lite_py as pl

X, Y = np.int32([[-7, 0, 6], [7, 2, -2]]), np.int32([2, 2, -2])


@pytest.mark.parametrize(
    ("op_type", "expected"),
    [
        ("equal", X == Y),
        ("not_equal", X != Y),
        ("less_than", X < Y),
        ("less_equal", X <= Y),
        ("greater_than", X > Y),
        ("greater_equal", X >= Y),
        ("logical_and", X != 0),
        ("logical_or", np.ones((2, 3), bool)),
        ("logical_xor", X == 0),
        ("bitwise_and", X & Y),
        ("bitwise_or", X | Y),
        ("bitwise_xor", X ^ Y),
        ("elementwise_mod", np.int32([[1, 0, 0], [1, 0, 0]])),
        ("elementwise_floordiv", np.int32([[-4, 0, -3], [3, 1, 1]])),
        ("elementwise_pow", np.int32([[49, 0, 0], [49, 4, 0]])),
    ],
)
def test_binary(op_type, expected):
    assert_array_equal(run_op(op_type, {"X": X, "Y": Y}), expected, strict=True)


def test_not():
    assert run_op("logical_not", {"X": X[0]}).tolist() == [False, True, False]
    assert run_op("bitwise_not", {"X": X[0]}).tolist() == [6, -1, -7]


def test_fluid_divides_towards_zero():
    assert run_op("elementwise_floordiv", {"X": X[0], "Y": Y}, round_down=False).tolist() == [-3, 0, -3]


def test_division_by_zero_is_refused():
    with pytest.raises(pl.Error, match="division by zero"):
        run_op("elementwise_mod", {"X": Y, "Y": X[0]})
