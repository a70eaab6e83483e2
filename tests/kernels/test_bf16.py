"""precision="low". Values are ones that bf16 holds exactly, so that only the order of the sums differs."""

import numpy as np
import pytest
import reference
from exact_nets import ExactNet, Value, run_and_name_kernels
from reference import assert_close
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py._native.context import instruction_sets

SIZES = [(1, 64, 32), (3, 51, 33), (13, 96, 100), (17, 130, 48), (33, 2100, 270), (300, 72, 24)]
BF16_SETS = ("avx512_bf16", "amx")


@pytest.fixture(params=[name for name in instruction_sets() if name != "fp16"])
def isa(request, monkeypatch):
    """The one that is left out has test_fp16.py."""
    monkeypatch.setenv("PADDLE_LITE_PY_ISA", request.param)
    return request.param


def in_bf16(x):
    return (x.view(np.uint32) & 0xFFFF0000).view(np.float32)


def run(program, x, **settings):
    (result,), kernels = run_and_name_kernels(program, [x], **settings)
    return result, " ".join(kernels)


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_fc(isa, rows, depth, columns):
    x, w, bias = in_bf16(noise(rows, depth)), in_bf16(noise(depth, columns)), noise(columns)
    b = Builder()
    y = b.op("fc", {"Input": b.input("x", x.shape), "W": w, "Bias": bias})
    actual, kernels = run(b.program(b.op("gelu", {"X": y})), x, precision="low")
    assert_close(actual, reference.ACTIVATIONS["gelu"](x.astype(float) @ w + bias))
    # Any CPU halves the weights that it would otherwise wait for.
    assert ("bf16" in kernels) == (isa in BF16_SETS or rows <= 3 or depth > 2000)
    assert "bf16" not in run(b.program(y), x)[1]


def test_weights_round_to_the_nearest(isa):
    w = np.tile(np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, np.inf, np.nan, -0.3]), (1, 4))
    b = Builder()
    y = b.op("fc", {"Input": b.input("x", (1, 32)), "W": np.pad(w, [(0, 31), (0, 0)])})
    actual, _ = run(b.program(y), np.ones((1, 32), "float32"), precision="low")
    np.testing.assert_array_equal(actual[0, :6], [1, 1 + 2**-6, 1 + 2**-7, np.inf, np.nan, -0.30078125])


@pytest.mark.parametrize("kind", ["dense", "depthwise", "first", "transposed"])
def test_drawn_geometry(isa, kind):
    random = np.random.default_rng(0)

    def draw(low, high, count=None):
        return random.integers(low, high + 1, count).tolist()

    for turn in range(12):
        channels = draw(*{"first": (1, 4), "depthwise": (64, 130)}.get(kind, (5, 90)))
        kernel = [[3, 3], [5, 5], [1, 1], draw(1, 5, 2)][turn % 4]
        attrs = {"strides": draw(1, 3, 2), "paddings": draw(0, 3, 4), "dilations": draw(1, 1 + (turn > 6), 2)}
        attrs["groups"] = channels if kind == "depthwise" else 1
        filters = {"depthwise": (channels, 1), "transposed": (channels, draw(12, 40))}.get(
            kind, (draw(12, 70), channels)
        )
        x, w = in_bf16(noise(2, channels, draw(9, 12), draw(9, 70))), in_bf16(noise(*filters, *kernel))
        b = Builder()
        op_type = "conv2d_transpose" if kind == "transposed" else "conv2d"
        source = b.input("x", x.shape)
        if kind == "depthwise":
            # It runs in bf16 only if its input comes that way. The relu keeps the layers from merging.
            flip = -np.eye(channels, dtype="float32")[:, :, None, None]
            source = b.op("relu", {"X": b.op("conv2d", {"Input": source, "Filter": flip}, "Output")})
        y = b.op(op_type, {"Input": source, "Filter": w}, "Output", **attrs)
        actual, kernels = run(b.program(y), x, precision="low", threads=draw(1, 2))
        if kind == "depthwise":
            x = np.maximum(-x, 0)
            assert ("depthwise bf16" in kernels) == (isa in BF16_SETS)
        extra = {"output_padding": (0, 0)} if kind == "transposed" else {}
        assert_close(actual, getattr(reference, op_type)(x, w, **attrs, **extra))


def sparse_conv(net, x, channels, kernel=1, groups=1):
    """One weight of 1 or -1 for each output, so that whole numbers stay small enough for bf16."""
    w = np.zeros((channels, x.array.shape[1] // groups * kernel * kernel), "float32")
    w[np.arange(channels), net.random.integers(0, w.shape[1], channels)] = net.random.choice([-1, 1], channels)
    w = w.reshape(channels, -1, kernel, kernel)
    attrs = {"paddings": [kernel // 2] * 4, "groups": groups}
    name = net.builder.op("conv2d", {"Input": x.name, "Filter": w}, "Output", **attrs)
    return Value(name, reference.conv2d(x.array, w, **attrs))


@pytest.mark.parametrize("size", [8, 96])
def test_values_stay_narrow_between_layers(isa, size):
    net = ExactNet()
    x, gate = net.float_input(2, 4, size, size), net.float_input(2, 32, 2, 2)
    for value, feed, most in zip((x, gate), net.feeds, (8, 2), strict=True):
        feed[...] = value.array[...] = net.random.integers(-most, most + 1, feed.shape)
    x = net.pooled(sparse_conv(net, x, 40, 3), "max", 3, 1, 1)
    y = net.activated(sparse_conv(net, x, 72), "relu")
    y = net.multiply(sparse_conv(net, y, 72, 5, 72), net.largest(sparse_conv(net, gate, 72)))
    x = net.add(sparse_conv(net, y, 40), x)
    coarse = sparse_conv(net, net.pooled(x, "avg", 2, 2), 40)
    x = net.add(x, net.enlarged(coarse))
    x = net.concat(sparse_conv(net, x, 20), sparse_conv(net, x, 44))
    kernels = net.check(sparse_conv(net, x, 32), precision="low", threads=2)
    assert sum(kernel.endswith("to bf16") for kernel in kernels) == (12 if isa in BF16_SETS else 0)


def test_a_predictor_says_what_it_runs_in(isa):
    b = Builder()
    program = b.program(b.op("fc", {"Input": b.input("x", (1, 8)), "W": noise(8, 8)}))
    assert pl.Predictor(program).precision == "float32"
    assert pl.Predictor(program, precision="low").precision == ("bfloat16" if isa in BF16_SETS else "bfloat16 weights")


@pytest.mark.parametrize(("rounds_input", "expected"), [(True, "int8"), (False, "int8 weights")])
def test_a_quantised_model_says_so(rounds_input, expected):
    net = ExactNet()
    y = net.linear(net.input(2, 32) if rounds_input else net.float_input(2, 32), 32)
    assert pl.Predictor(net.builder.program(y.name)).precision == expected
