import numpy as np
import pytest
from reference import ACTIVATIONS, assert_close, softmax
from support import noise, run_op, run_tensors

import paddle_lite_py as pl

pytestmark = pytest.mark.usefixtures("isa")
LENGTHS = (1, 3, 4, 7, 8, 15, 16, 17, 63, 65, 2100)
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("op_type", ACTIVATIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activation_over_its_whole_range(op_type, dtype):
    x = np.concatenate([np.linspace(-80, 80, 1001), np.linspace(-4, 4, 1001), np.geomspace(1e-12, 1, 99)]).astype(dtype)
    actual = run_op(op_type, {"X": x})
    assert actual.dtype == dtype
    floor = 1e-6 if op_type in ("gelu", "hard_swish", "hard_sigmoid") else 1e-20
    np.testing.assert_allclose(actual, ACTIVATIONS[op_type](x.astype(float)), 3e-6, floor)
    np.testing.assert_array_equal(run_op(op_type, {"X": np.full(3, np.nan, dtype)}), 0 if op_type == "relu" else np.nan)


def test_limits():
    x = np.float32([-np.inf, -200, 200, np.inf])
    assert run_op("exp", {"X": x}).tolist() == [0, 0, np.inf, np.inf]
    assert run_op("sigmoid", {"X": x}).tolist() == [0, 0, 1, 1]
    assert run_op("tanh", {"X": x}).tolist() == run_op("erf", {"X": x}).tolist() == [-1, -1, 1, 1]


def test_roots_powers_and_scales():
    for length in LENGTHS:
        x = np.abs(noise(length)) + 0.1
        for op_type, expected in {"sqrt": x**0.5, "rsqrt": x**-0.5, "reciprocal": 1 / x}.items():
            assert_close(run_op(op_type, {"X": x}), expected)
        for factor in (0.5, 1.0, 2.0, 3.0, -1.5):
            assert_close(run_op("pow", {"X": x}, factor=factor), x**factor)
        assert_close(run_op("scale", {"X": x}, scale=2.0, bias=1.0, bias_after_scale=False), 2 * x + 2)
        assert_close(run_op("clip", {"X": x, "Max": np.float32([1])}, min=0.5), np.clip(x, 0.5, 1))
        tanh_gelu = x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
        assert_close(run_op("gelu", {"X": x}, approximate=True), tanh_gelu)


def test_round_to_levels():
    actual = run_op("round_to_levels", {"X": np.float32([-9, -0.26, 0.24, 0.8, 9])}, levels=[2.0, -4, 3, 10.0])
    assert actual.tolist() == [-40, -10, 0, 20, 30]


def test_integers_stay_exact():
    big = np.int64([2**53 + 1, -7])
    assert run_op("scale", {"X": big}, scale=2.0, bias=1.0).tolist() == [2**54 + 3, -13]
    assert run_op("elementwise_div", {"X": big, "Y": np.int64([1, 2])}).tolist() == [2**53 + 1, -3]
    assert run_op("clip", {"X": big}, min=0.0).tolist() == [2**53 + 1, 0]
    with pytest.raises(pl.Error, match="division by zero"):
        run_op("elementwise_div", {"X": big, "Y": np.int64([0, 1])})


@pytest.mark.parametrize("name", BINARY)
def test_binary_broadcasts(name):
    for n in LENGTHS:
        for shapes in [
            ((3, n), (3, n)),
            ((2, 3, n), (n,)),
            ((2, 3, n), (3, 1)),
            ((3, 1), (2, 1, n)),
            ((), (n,)),
            ((), ()),
            ((0, n), (n,)),
        ]:
            x, y = noise(*shapes[0]), noise(*shapes[1], seed=1)
            assert_close(run_op(f"elementwise_{name}", {"X": x, "Y": y}), BINARY[name](x, y))


def test_axis_places_the_smaller_operand():
    x, y = noise(2, 3, 4, 5), noise(3, 4)
    assert_close(run_op("elementwise_sub", {"X": x, "Y": y}, axis=1), x - y[..., None])
    assert_close(run_op("elementwise_sub", {"X": y, "Y": x}, axis=1), y[..., None] - x)
    with pytest.raises(pl.Error, match="do not broadcast"):
        run_op("elementwise_sub", {"X": x, "Y": y})


@pytest.mark.parametrize(("mode", "shape"), [("all", (1,)), ("channel", (3, 1)), ("element", (3, 20))])
def test_prelu(mode, shape):
    x, alpha = noise(2, 3, 20), noise(*shape)
    assert_close(run_op("prelu", {"X": x, "Alpha": alpha.ravel()}, mode=mode), np.where(x > 0, x, x * alpha))


@pytest.mark.parametrize("op_type", ["batch_norm", "sync_batch_norm"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_batch_norm_and_affine_channel(op_type, layout):
    x, (scale, bias, mean, root) = noise(2, 5, 3, 5), noise(4, 5)
    along = (5, 1, 1) if layout == "NCHW" else (5,)
    inputs = {"X": x, "Scale": scale, "Bias": bias}
    assert_close(run_op("affine_channel", inputs, data_layout=layout), x * scale.reshape(along) + bias.reshape(along))
    actual = run_op(op_type, {**inputs, "Mean": mean, "Variance": root**2}, "Y", data_layout=layout, epsilon=0.0)
    assert_close(actual, (x - mean.reshape(along)) * (scale / abs(root)).reshape(along) + bias.reshape(along))


def test_sum():
    terms = [noise(3, 11, seed=seed) for seed in range(4)]
    for count in range(1, 5):
        assert_close(run_op("sum", {"X": terms[:count]}), np.sum(terms[:count], 0))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "amax", "amin", "prod"])
@pytest.mark.parametrize("axes", [[0], [1], [-1], [1, 2], [0, 2], []])
def test_reductions(name, axes):
    for length in LENGTHS:
        x = 1 + noise(3, 20, length) / 1000
        expected = getattr(np, name)(x.astype(float), tuple(axes) or None)
        assert_close(run_op(f"reduce_{name}", {"X": x}, dim=axes), expected)


def test_reductions_of_other_types():
    flags = np.array([[True, False], [True, True]])
    assert run_op("reduce_all", {"X": flags}, dim=[1]).tolist() == [False, True]
    assert run_op("reduce_any", {"X": ~flags}, dim=[0], keep_dim=True).tolist() == [[False, True]]
    total = run_op("reduce_sum", {"X": flags}, reduce_all=True)
    assert (total.dtype, total.item()) == (np.int64, 3)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(axis):
    for length in LENGTHS:
        x = noise(2, 19, length) * 30
        assert_close(run_op("softmax", {"X": x}, axis=axis), softmax(x, axis), 1e-5)


def test_layer_norm_far_from_zero():
    for length in LENGTHS[1:]:
        x, (scale, bias) = noise(2, 3, length) + 100, noise(2, length)
        mean, variance = x.astype(float).mean(-1, keepdims=True), x.astype(float).var(-1, keepdims=True)
        out = run_tensors(
            "layer_norm", {"X": x, "Scale": scale, "Bias": bias}, ["Y", "Mean", "Variance"], begin_norm_axis=2
        )
        assert_close(np.asarray(out["Y"]), (x - mean) / np.sqrt(variance + 1e-5) * scale + bias, 2e-4)
        assert_close(np.asarray(out["Mean"]), mean.ravel())
        assert_close(np.asarray(out["Variance"]), variance.ravel())
