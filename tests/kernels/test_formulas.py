"""The table of activations, in SIMD and in double precision, against the functions as they are usually written."""

import math

import numpy as np
import pytest
from support import run_op

from paddle_lite_py._native.activation import ACTIVATION_TYPES

X = np.concatenate([np.linspace(-30, 30, 241), np.linspace(-2, 2, 160)])
erf = np.vectorize(math.erf)
CASES = [
    ("relu", {}, lambda x: np.maximum(x, 0)),
    ("relu6", {}, lambda x: np.clip(x, 0, 6)),
    ("brelu", {"t_min": -1.0, "t_max": 2.5}, lambda x: np.clip(x, -1, 2.5)),
    ("clip", {"min": -0.1, "max": 0.3}, lambda x: np.clip(x, -0.1, 0.3)),
    ("leaky_relu", {"alpha": 0.1}, lambda x: np.maximum(x, 0.1 * x)),
    ("hard_sigmoid", {}, lambda x: np.clip(0.2 * x + 0.5, 0, 1)),
    ("hard_swish", {}, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    ("swish", {"beta": 1.5}, lambda x: x / (1 + np.exp(-1.5 * x))),
    ("silu", {}, lambda x: x / (1 + np.exp(-x))),
    ("gelu", {}, lambda x: x * (1 + erf(x / math.sqrt(2))) / 2),
    ("gelu", {"approximate": True}, lambda x: x * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2),
    ("sigmoid", {}, lambda x: (1 + np.tanh(x / 2)) / 2),
    ("tanh", {}, np.tanh),
    ("mish", {}, lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    ("mish", {"threshold": 0.7}, lambda x: x * np.tanh(np.where(x > 0.7, x, np.log1p(np.exp(x))))),
    ("erf", {}, erf),
    ("exp", {}, np.exp),
    ("sqrt", {}, np.sqrt),
    ("rsqrt", {}, lambda x: x**-0.5),
    ("square", {}, np.square),
    ("abs", {}, np.abs),
    ("reciprocal", {}, np.reciprocal),
]


def test_every_type_has_a_case():
    assert {op_type for op_type, _, _ in CASES} == ACTIVATION_TYPES


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float32", 2e-6), ("float64", 1e-13)])
@pytest.mark.parametrize(("op_type", "attrs", "function"), CASES)
def test_formula(op_type, attrs, function, dtype, tolerance):
    x = X.astype(dtype)
    with np.errstate(all="ignore"):
        expected = function(x.astype("float64")).astype(dtype)
    actual = run_op(op_type, {"X": x}, **attrs)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


@pytest.mark.parametrize("op_type", ["sigmoid", "silu", "tanh", "exp", "sqrt", "square", "reciprocal"])
def test_complex_numbers(op_type):
    z = np.array([0.5 + 2j, -1 - 0.25j])
    (function,) = (function for name, _, function in CASES if name == op_type)
    np.testing.assert_allclose(run_op(op_type, {"X": z}), function(z), 1e-13)


def test_integers_beyond_a_double_stay_exact():
    x = np.array([(1 << 60) + 1, -3])
    assert run_op("relu", {"X": x}).tolist() == [(1 << 60) + 1, 0]
