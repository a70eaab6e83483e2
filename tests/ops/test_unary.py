import math

import numpy as np
import pytest
from support import run_op, run_tensors

import paddle_lite_py as pl

POINTS = [-0.9, -0.3, 0.2, 0.7]

REFERENCES = [
    *((name, {}, getattr(math, name)) for name in ("acos", "asin", "asinh", "atan", "atanh", "cos", "cosh", "expm1")),
    *((name, {}, getattr(math, name)) for name in ("sin", "sinh", "tan", "log1p", "lgamma", "ceil", "floor", "trunc")),
    ("celu", {"alpha": 2.0}, lambda v: v if v > 0 else 2 * math.expm1(v / 2)),
    ("elu", {"alpha": 2.0}, lambda v: v if v > 0 else 2 * math.expm1(v)),
    ("selu", {"scale": 3.0, "alpha": 2.0}, lambda v: 3 * v if v > 0 else 6 * math.expm1(v)),
    ("hard_shrink", {}, lambda v: v if abs(v) > 0.5 else 0),
    ("softshrink", {"lambda": 0.25}, lambda v: math.copysign(max(abs(v) - 0.25, 0), v)),
    ("logsigmoid", {}, lambda v: math.log(1 / (1 + math.exp(-v)))),
    ("logit", {"eps": 0.25}, lambda v: math.log(1 / 3) if v < 0.25 else math.log(v / (1 - v))),
    ("relu_clipped", {"Relu_clipped_coef": 0.5}, lambda v: min(max(v, 0), 0.5)),
    ("rrelu", {"lower": 0.1, "upper": 0.3}, lambda v: max(v, 0.2 * v)),
    ("soft_relu", {"threshold": 0.5}, lambda v: math.log(1 + math.exp(min(max(v, -0.5), 0.5)))),
    ("softplus", {"beta": 2.0, "threshold": 1.0}, lambda v: v if v > 0.5 else math.log(1 + math.exp(2 * v)) / 2),
    ("softsign", {}, lambda v: v / (1 + abs(v))),
    ("stanh", {"scale_a": 2.0, "scale_b": 3.0}, lambda v: 3 * math.tanh(2 * v)),
    ("tanh_shrink", {}, lambda v: v - math.tanh(v)),
    ("thresholded_relu", {"threshold": 0.5, "value": 7.0}, lambda v: v if v > 0.5 else 7),
    ("negative", {}, lambda v: -v),
    ("sign", {}, lambda v: math.copysign(1, v)),
    ("i0", {}, lambda v: sum((v / 2) ** (2 * k) / math.factorial(k) ** 2 for k in range(9))),
    ("digamma", {}, lambda v: (math.lgamma(v + 1e-6) - math.lgamma(v - 1e-6)) / 2e-6),
    ("increment", {"step": 2.0}, lambda v: v + 2),
]


@pytest.mark.parametrize(("op_type", "attrs", "reference"), REFERENCES, ids=[row[0] for row in REFERENCES])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_dtype_and_shape(op_type, attrs, reference, dtype):
    result = run_op(op_type, {"X": np.array(POINTS, dtype)}, **attrs)
    np.testing.assert_allclose(result, [reference(v) for v in POINTS], rtol=2e-5)
    assert result.dtype == dtype
    for shape in [(), (0, 3)]:
        result = run_op(op_type, {"X": np.full(shape, 0.5, dtype)}, **attrs)
        assert (result.shape, result.dtype) == (shape, dtype)


@pytest.mark.parametrize("op_type", ["log", "log2", "log10", "acosh"])
def test_integers_give_float32(op_type):
    result = run_op(op_type, {"X": np.array([1, 8, 1000])})
    np.testing.assert_allclose(result, [getattr(math, op_type)(v) for v in (1, 8, 1000)], rtol=1e-6)
    assert result.dtype == np.float32


def test_erfinv_inverts_erf():
    result = run_op("erfinv", {"X": np.array([*map(math.erf, POINTS), 0, 1, -1, 2])})
    np.testing.assert_allclose(result, [*POINTS, 0, np.inf, -np.inf, np.inf])


@pytest.mark.parametrize(("op_type", "order", "scaled"), [("i0e", 0, True), ("i1e", 1, True), ("i1", 1, False)])
def test_bessel_functions_equal_their_integrals(op_type, order, scaled):
    x = np.array([-300, -25.1, -3, -0.01, 0, 0.5, 8, 24.9, 25, 60])
    angles = np.linspace(0, 2 * np.pi, 512, endpoint=False)[:, None]
    integral = (np.exp(x * np.cos(angles) - scaled * abs(x)) * np.cos(order * angles)).mean(0)
    np.testing.assert_allclose(run_op(op_type, {"x": x}, "out"), integral, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("n", [2, 3, 10])
def test_polygamma_equals_its_series(n):
    x = np.array([-40.25, -2.7, -0.3, 0.01, 1, 7.5, 100])
    count = 100_000
    tail = (x + count - 0.5) ** -n / n
    series = ((x[:, None] + np.arange(count)) ** -(n + 1)).sum(1) + tail
    expected = (-1) ** (n + 1) * math.factorial(n) * series
    np.testing.assert_allclose(run_op("polygamma", {"x": x}, "out", n=n), expected, rtol=1e-11)


def test_polygamma_at_known_points():
    x = np.float32([1, 0.5, 0, -2])
    np.testing.assert_allclose(run_op("polygamma", {"x": x}, "out", n=1), [np.pi**2 / 6, np.pi**2 / 2, np.inf, np.inf])
    np.testing.assert_allclose(run_op("polygamma", {"x": x[:1]}, "out", n=0), [-np.euler_gamma])
    with pytest.raises(pl.Error, match="n is -1"):
        run_op("polygamma", {"x": x}, "out", n=-1)


def test_large_inputs_do_not_overflow():
    x = np.float32([-200, 200])
    assert run_op("softplus", {"X": x}).tolist() == [0, 200]
    assert run_op("logsigmoid", {"X": x}).tolist() == [-200, 0]


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({}, [-3, 0, 1, 3, 125, np.inf]),
        ({"half_to_even": True}, [-2, 0, 0, 2, 125, np.inf]),
        ({"decimals": 1}, [-2.5, 0.5, 0.5, 2.5, 125, np.inf]),
        ({"decimals": -1, "half_to_even": True}, [0, 0, 0, 0, 120, np.inf]),
    ],
)
def test_round(attrs, expected):
    assert run_op("round", {"X": np.float32([-2.5, 0.49999997, 0.5, 2.5, 125, np.inf])}, **attrs).tolist() == expected


@pytest.mark.parametrize("op_type", ["round", "floor", "ceil", "trunc"])
def test_rounding_keeps_large_integers(op_type):
    assert run_op(op_type, {"X": np.array([2**60 + 1])}).tolist() == [2**60 + 1]


@pytest.mark.parametrize(
    ("op_type", "expected"),
    [
        ("isfinite_v2", [True, False, False]),
        ("isinf_v2", [False, True, False]),
        ("isnan_v2", [False, False, True]),
        ("isfinite", [False]),
        ("isinf", [True]),
        ("isnan", [True]),
    ],
)
def test_predicates(op_type, expected):
    assert run_op(op_type, {"X": np.float32([1, -np.inf, np.nan])}).tolist() == expected


@pytest.mark.parametrize(("op_type", "expected"), [("real", 0), ("imag", 2), ("conj", -2j), ("angle", math.pi / 2)])
def test_complex_parts(op_type, expected):
    assert run_op(op_type, {"X": np.complex64(2j)}).item() == pytest.approx(expected)


def test_cast_truncates_and_keeps_lod():
    result = run_tensors("cast", {"X": pl.LoDTensor(np.float32([-1.7, 0.2, 2.9]), [[0, 1, 3]])}, out_dtype=3)["Out"]
    np.testing.assert_array_equal(result, np.int64([-1, 0, 2]), strict=True)
    assert result.lod() == [[0, 1, 3]]
    assert run_op("cast", {"X": np.float32([0, 0.2])}, out_dtype=0).tolist() == [False, True]
    with pytest.raises(pl.Error, match="bfloat16"):
        run_op("cast", {"X": np.float32([0])}, out_dtype=22)
