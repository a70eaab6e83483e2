"""The kernels for integers, booleans and indices, against NumPy, on rows both shorter and longer than a block."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import Builder, run_op, run_tensors

import paddle_lite_py as pl
from paddle_lite_py.framework.dtypes import DTYPES, code_of
from paddle_lite_py.runtime import profiling

NUMBERS = ["int32", "int64", "float32"]
EVERY_DTYPE = [dtype.name for dtype in DTYPES.values()]


def drawn(shape, dtype, seed=0, most=9):
    values = np.random.default_rng(seed).integers(-most, most + 1, shape)
    return np.asarray(values > 0 if dtype == "bool" else values).astype(dtype)


def same(result, expected):
    assert_array_equal(np.asarray(result), expected, strict=True)


@pytest.mark.parametrize(
    ("op_type", "function"),
    [
        ("elementwise_add", np.add),
        ("elementwise_sub", np.subtract),
        ("elementwise_mul", np.multiply),
        ("elementwise_max", np.maximum),
        ("elementwise_min", np.minimum),
        ("elementwise_mod", np.mod),
        ("elementwise_floordiv", np.floor_divide),
        ("elementwise_div", lambda x, y: np.trunc(x / y).astype(np.result_type(x, y))),
        ("less_than", np.less),
        ("greater_equal", np.greater_equal),
        ("not_equal", np.not_equal),
        ("logical_xor", np.logical_xor),
        ("bitwise_and", np.bitwise_and),
    ],
)
@pytest.mark.parametrize("dtypes", [("int32", "int32"), ("int64", "int64"), ("int32", "int64"), ("int16", "int16")])
def test_pairs(op_type, function, dtypes):
    for x_shape, y_shape in [
        ((), ()),
        ((3, 70), (3, 70)),
        ((2, 1, 70), (3, 1)),
        ((1,), (2, 1, 40)),
        ((4, 1, 2), (3, 2)),
    ]:
        x, y = drawn(x_shape, dtypes[0]), np.asarray(drawn(y_shape, dtypes[1], seed=1) | np.int8(1))
        same(run_op(op_type, {"X": x, "Y": y}), function(x, y))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_wrap_around(dtype):
    least, minus_one = np.array([np.iinfo(dtype).min], dtype), np.array([-1], dtype)
    for op_type in ("elementwise_div", "elementwise_floordiv", "elementwise_mul"):
        same(run_op(op_type, {"X": least, "Y": minus_one}), least)
    same(run_op("elementwise_mod", {"X": least, "Y": minus_one}), least * 0)
    same(run_op("abs", {"X": least}), least)


def test_large_integers_keep_their_digits():
    x = np.int64([2**60 + 1, -(2**60) - 1])
    same(run_op("scale", {"X": x}, scale=2.5, bias=1.0, bias_after_scale=False), (x + 1) * 2)
    same(run_op("clip", {"X": x}, min=-3.5), np.int64([2**60 + 1, -3]))
    same(run_op("equal", {"X": x, "Y": x + np.int64([2**32, 0])}), np.array([False, True]))
    same(run_op("increment", {"X": x}), x + 1)
    same(run_op("sum", {"X": [x, x, x]}), x * 3)
    same(run_op("range", {"Start": x[:1], "End": x[:1] + 3, "Step": np.int64([2])}), x[0] + np.int64([0, 2]))


@pytest.mark.parametrize("source", ["bool", "uint8", "float16", "float64", *NUMBERS])
@pytest.mark.parametrize("target", ["bool", "float16", "float64", *NUMBERS])
def test_cast(source, target):
    x = drawn(70, source) if source[0] != "f" else drawn(70, source) / np.dtype(source).type(4)
    same(run_op("cast", {"X": x}, out_dtype=code_of(target)), x.astype(target))


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
@pytest.mark.parametrize("value", [0.0, 1e-6, 0.1, 100.7])
def test_fill(dtype, value):
    expected = np.full(3000, value).astype(dtype)
    same(run_op("fill_constant", {}, shape=[3000], dtype=code_of(dtype), value=value), expected)
    same(run_op("fill_constant", {"ValueTensor": expected[:1]}, shape=[3000], dtype=code_of(dtype)), expected)


@pytest.mark.parametrize("name", ["sum", "max", "min", "prod", "any", "all"])
@pytest.mark.parametrize("dtype", ["bool", "int32", "int64"])
@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (1, 2), (0, 2)])
def test_reductions(name, dtype, axes):
    x = drawn((3, 2, 70), dtype)
    expected = getattr(np, name)(x, axes)
    same(run_op(f"reduce_{name}", {"X": x}, dim=list(axes)), expected.astype(dtype) if name == "prod" else expected)


@pytest.mark.parametrize("dtype", [*NUMBERS, "float64"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("most", [3, 10_000])
def test_extremes_and_ties(dtype, axis, most):
    x = drawn((70, 300), dtype, most=most)
    same(run_op("arg_max", {"X": x}, axis=axis), x.argmax(axis))
    same(run_op("arg_min", {"X": x}, axis=axis), x.argmin(axis))
    same(run_op("cumsum", {"X": x}, axis=axis), x.cumsum(axis, dtype))
    for k in (1, 5, 20, 70):
        for largest in (True, False):
            expected = (-x if largest else x).argsort(axis, kind="stable").take(range(k), axis)
            results = run_tensors("top_k_v2", {"X": x}, ["Out", "Indices"], axis=axis, k=k, largest=largest)
            same(results["Indices"], expected)
            same(results["Out"], np.take_along_axis(x, expected, axis))


@pytest.mark.parametrize("name", ["floor", "ceil"])
def test_rounding_keeps_signs_and_large_numbers(name):
    magnitudes = np.float32([0, 0.3, 0.5, 1, 1.5, 2.5, 2**23 - 0.5, 2**23 + 1, 2**24 + 2, 1e30, np.inf] * 4)
    x = np.concatenate([magnitudes, -magnitudes])
    assert run_op(name, {"X": x}).tobytes() == getattr(np, name)(x).tobytes()
    assert np.isnan(run_op(name, {"X": np.float32([np.nan])})).all()


def test_nan_in_long_rows():
    x = np.zeros((3, 100), "float32")
    x[0, [0, 70]], x[0, 80], x[1, 50], x[2] = np.nan, 1, np.nan, np.nan
    assert run_op("arg_max", {"X": x}).tolist() == [80, 0, 99]
    assert run_op("arg_max", {"X": x.T.repeat(32, 1)}, axis=0)[::32].tolist() == [80, 0, 99]
    assert run_op("top_k_v2", {"X": x}, "Indices", k=3).tolist() == [[0, 70, 80], [50, 0, 1], [0, 1, 2]]
    assert run_op("top_k_v2", {"X": x}, "Indices", k=1, largest=False).tolist() == [[1], [0], [0]]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_log_softmax(isa, axis):
    x = drawn((3, 9000, 2), "float32", most=50)
    shifted = np.maximum(x - x.max(axis, keepdims=True), -64).astype("float64")
    expected = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    assert_allclose(run_op("log_softmax", {"X": x}, axis=axis), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_movers_take_items_of_every_size(dtype):
    x, mask, index = drawn((3, 4, 40), dtype), drawn((4, 40), "bool", seed=1), drawn((3, 2, 40), "int32", most=3)
    same(run_op("where", {"Condition": mask, "X": x, "Y": x[:, :1]}), np.where(mask, x, x[:, :1]))
    same(run_op("gather", {"X": x, "Index": index[0, 0]}, axis=1), x[:, index[0, 0]])
    same(run_op("take_along_axis", {"Input": x, "Index": index}, "Result", Axis=1), np.take_along_axis(x, index, 1))
    same(run_op("masked_select", {"X": x, "Mask": mask}, "Y"), x[:, mask].ravel())
    same(run_op("where_index", {"Condition": x}), np.argwhere(x))
    same(run_op("tile", {"X": x}, repeat_times=[2, 1, 3, 2]), np.tile(x, [2, 1, 3, 2]))
    same(run_op("flip", {"X": x}, axis=[0, 2]), x[::-1, :, ::-1])
    same(run_op("tril_triu", {"X": x}, diagonal=2), np.triu(x, 2))
    padded = np.pad(x[1:], [(0, 1), (2, 0), (0, 0)], constant_values=1)
    same(run_op("pad", {"X": x}, paddings=[-1, 1, 2, 0, 0, 0], pad_value=1.0), padded)
    written = x.copy()
    written[:, 1] = x[0, 0]
    same(run_op("index_put", {"x": x, "indices": [np.arange(3), np.int32(1)], "value": x[0, 0]}, "out"), written)


@pytest.mark.parametrize("bad", [4, -5, 2**62, -(2**63)])
@pytest.mark.parametrize(
    ("op_type", "slots", "output"),
    [
        ("gather", ("X", "Index"), "Out"),
        ("gather_nd", ("X", "Index"), "Out"),
        ("take_along_axis", ("Input", "Index"), "Result"),
        ("scatter", ("X", "Ids", "Updates"), "Out"),
        ("scatter_nd_add", ("X", "Index", "Updates"), "Out"),
        ("index_put", ("x", "indices", "value"), "out"),
        ("put_along_axis", ("Input", "Index", "Value"), "Result"),
    ],
)
def test_an_index_out_of_bounds_is_refused(bad, op_type, slots, output):
    arrays = [drawn((4, 1), "float32"), np.int64([[bad]]), drawn((1, 1), "float32")]
    with pytest.raises(pl.Error, match="out of bounds for axis 0 with size 4"):
        run_op(op_type, dict(zip(slots, arrays, strict=False)), output, Axis=0)


def test_a_scatter_spares_what_is_read_afterwards():
    net, x = Builder(), np.float32([1, 2, 3])
    doubled = net.op("scale", {"X": net.input("x", [3])}, scale=2.0)
    changed = [net.op("scatter", {"X": name, "Ids": np.int64([1]), "Updates": x[:1]}) for name in ("x", doubled)]
    results = pl.Predictor(net.program(*changed, doubled)).run({"x": x})
    assert [np.asarray(each).tolist() for each in (x, *results)] == [[1, 2, 3], [1, 1, 3], [2, 1, 6], [2, 4, 6]]


def test_a_step_of_decoding_needs_no_numpy():
    net = Builder()
    scores = net.op("log_softmax", {"X": net.input("x", [-1, 50])})
    best = net.op("arg_max", {"X": scores})
    ended = net.op("equal", {"X": best, "Y": np.int64([2])})
    token = net.op("where", {"Condition": ended, "X": net.op("fill_any_like", {"X": best}, value=0.0), "Y": best})
    following = net.op("elementwise_add", {"X": token, "Y": net.op("cast", {"X": ended}, out_dtype=code_of("int64"))})
    outputs = net.op("one_hot_v2", {"X": following}, depth=50), net.op("reduce_all", {"X": ended})
    (events,) = profiling.record(pl.Predictor(net.program(*outputs)), {"x": drawn((2, 50), "float32")}, 1)
    assert len(events) >= 8
    assert "numpy" not in {event.kernel for event in events}
