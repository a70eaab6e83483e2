import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import run_op, run_tensors

import paddle_lite_py as pl


def floats(*values):
    return np.array(values, "float32")


TIES = floats(-300, -2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 300)
AWAY, EVEN = floats(-127, -3, -1, 0, 1, 2, 3, 127), floats(-128, -2, 0, 0, 0, 2, 2, 127)
MATRIX = floats([1, -4, 0], [-2, 3, 0])


@pytest.mark.parametrize("op_type", ["fake_quantize_range_abs_max", "fake_quantize_moving_average_abs_max"])
@pytest.mark.parametrize(("attrs", "expected"), [({}, AWAY), ({"round_type": 0}, EVEN)])
def test_stored_range_rounds_and_clips(op_type, attrs, expected):
    results = run_tensors(op_type, {"X": TIES, "InScale": floats(127)}, ["Out", "OutScale"], is_test=True, **attrs)
    assert_array_equal(results["Out"], expected, strict=True)
    assert_array_equal(results["OutScale"], floats(127))


def test_stored_range_there_and_back_keeps_the_lod():
    inputs = {"X": pl.LoDTensor(floats(0.2, 0.3, -9), [[0, 1, 3]]), "InScale": floats(3.5)}
    out = run_tensors("fake_quantize_dequantize_moving_average_abs_max", inputs, bit_length=4)["Out"]
    assert_array_equal(out, floats(0, 0.5, -3.5), strict=True)
    assert out.lod() == [[0, 1, 3]]


@pytest.mark.parametrize(
    ("prefix", "attrs", "scale", "levels", "steps"),
    [
        ("fake", {}, [4], [[32, -127, 0], [-64, 95, 0]], 4),
        ("fake_channel_wise", {}, [4, 3], [[32, -127, 0], [-85, 127, 0]], [[4], [3]]),
        ("fake_channel_wise", {"quant_axis": 1}, [2, 4, 0], [[64, -127, 0], [-127, 95, 0]], [2, 4, 0]),
    ],
)
def test_own_range(prefix, attrs, scale, levels, steps):
    results = run_tensors(f"{prefix}_quantize_abs_max", {"X": MATRIX}, ["Out", "OutScale"], **attrs)
    assert_array_equal(results["Out"], floats(*levels), strict=True)
    assert_array_equal(results["OutScale"], floats(*scale), strict=True)
    restored = run_op(f"{prefix}_quantize_dequantize_abs_max", {"X": MATRIX}, **attrs)
    assert_allclose(restored, np.multiply(levels, steps) / 127, rtol=1e-6)


def test_observers_change_nothing():
    assert_array_equal(run_op("moving_average_abs_max_scale", {"X": TIES}), TIES)
    for op_type in ("quantize_linear", "dequantize_linear"):
        assert_array_equal(run_op(op_type, {"X": TIES, "Scale": floats(1)}, "Y", only_observer=True), TIES)


@pytest.mark.parametrize(("op_type", "dtype"), [("fake_dequantize_max_abs", "f4"), ("dequantize_abs_max", "i1")])
def test_dequantize_by_range(op_type, dtype):
    out = run_op(op_type, {"X": MATRIX.astype(dtype), "Scale": floats(2)}, max_range=8.0)
    assert_array_equal(out, MATRIX / 4, strict=True)


@pytest.mark.parametrize(
    ("scales", "attrs", "factors"),
    [
        ([floats(127, 254)], {}, floats(1, 2).reshape(2, 1, 1)),
        ([floats(7, 14)], {"quant_bits": [4], "quant_axis": 1}, floats(1, 2).reshape(2, 1)),
        ([floats(127, 254), floats(21)], {"quant_bits": [8, 4]}, floats(3, 6).reshape(2, 1)),
        ([floats(127, 254), floats(21)], {"quant_bits": [8, 4], "x_num_col_dims": 2}, floats(3, 6)),
    ],
)
def test_dequantize_by_channel(scales, attrs, factors):
    x = np.arange(8, dtype="float32").reshape(2, 2, 2)
    out = run_op("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": scales}, **attrs)
    assert_array_equal(out, x * factors, strict=True)


@pytest.mark.parametrize(
    ("attrs", "scale", "expected"),
    [({}, 127, EVEN), ({"round_type": 1}, 127, AWAY), ({"qmin": -2, "qmax": 1}, 1, EVEN.clip(-2, 1))],
)
def test_quantize_linear_ignores_the_zero_point(attrs, scale, expected):
    inputs = {"X": TIES, "Scale": floats(scale), "ZeroPoint": floats(5)}
    assert_array_equal(run_op("quantize_linear", inputs, "Y", quant_axis=-1, **attrs), expected, strict=True)


def test_linear_by_channel():
    scale = floats([254, 127, 127])
    levels = run_op("quantize_linear", {"X": MATRIX, "Scale": scale}, "Y", quant_axis=1)
    assert_array_equal(levels, floats([0, -4, 0], [-1, 3, 0]))
    restored = run_op("dequantize_linear", {"X": levels.astype("i1"), "Scale": scale}, "Y", quant_axis=1)
    assert_array_equal(restored, floats([0, -4, 0], [-2, 3, 0]), strict=True)


def test_dequantize_log():
    out = run_op("dequantize_log", {"X": np.array([0, 127, -128, -1], "i1"), "Dict": np.arange(1, 129, dtype="f4")})
    assert_array_equal(out, floats(1, 128, -1, -128), strict=True)


TABLE = np.hstack([floats([0, 256], [-1, 1]), np.array([[1, 2, 3, 4], [0, 64, 128, 192]], "u1").view("f4")])


def test_lookup_table_dequant():
    out = run_op("lookup_table_dequant", {"W": TABLE, "Ids": np.array([[1], [7], [0]])}, padding_idx=7)
    assert_array_equal(out, floats([-1, -0.5, 0, 0.5], [0, 0, 0, 0], [1, 2, 3, 4]), strict=True)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "words"),
    [
        ("fake_quantize_abs_max", {"X": TIES}, {"bit_length": 32}, "bit length"),
        ("fake_quantize_abs_max", {"X": TIES}, {"round_type": 2}, "round_type"),
        ("quantize_linear", {"X": TIES, "Scale": floats(1)}, {"qmin": -448, "qmax": 448}, "float8"),
        ("dequantize_linear", {"X": MATRIX, "Scale": floats(1, 2)}, {"quant_axis": 1}, "2 scales for the 3 channels"),
        ("lookup_table_dequant", {"W": TABLE, "Ids": np.array([[-1]])}, {}, "table of 2 rows"),
    ],
)
def test_errors(op_type, inputs, attrs, words):
    with pytest.raises(pl.Error, match=words):
        run_op(op_type, inputs, **attrs)
