import itertools

import numpy as np
import pytest
import reference
from reference import assert_close, nhwc
from support import Builder, noise, run_op

import paddle_lite_py as pl

pytestmark = pytest.mark.usefixtures("isa")


def check_conv(shape, outputs, kernel, data_format="NCHW", **attrs):
    x, w = noise(*shape), noise(outputs, shape[1] // attrs.get("groups", 1), *kernel)
    expected = reference.conv2d(x, w, **attrs)
    x, expected = (nhwc(x), nhwc(expected)) if data_format == "NHWC" else (x, expected)
    attrs = {name: list(value) if isinstance(value, tuple) else value for name, value in attrs.items()}
    assert_close(run_op("conv2d", {"Input": x, "Filter": w}, "Output", data_format=data_format, **attrs), expected)


@pytest.mark.parametrize("outputs", [1, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 49, 64, 65, 100])
def test_pointwise_around_tile_edges(outputs):
    for pixels, depth in itertools.product([*range(1, 15), 23, 25, 49], (1, 6, 17)):
        check_conv((1, depth, 1, pixels), outputs, (1, 1), "NHWC")


@pytest.mark.parametrize("outputs", [1, 2, 3, 4])
def test_very_few_outputs(outputs):
    for depth, width in itertools.product((16, 24, 37, 900), (32, 47, 130)):
        check_conv((1, depth, 1, width), outputs, (1, 1), "NHWC")
    check_conv((1, 40, 12, 13), outputs, (5, 5))


@pytest.mark.parametrize("depth", [767, 769, 1600])
def test_depth_is_split_into_blocks(depth):
    check_conv((2, depth, 9, 15), 70, (1, 1))
    check_conv((1, depth // 7, 9, 9), 50, (3, 3), strides=(2, 2), paddings=(1, 1, 1, 1))


@pytest.mark.parametrize("kernel", [(3, 3), (5, 5), (7, 7), (1, 3), (3, 1), (2, 4), (19, 3)])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_depthwise(kernel, stride):
    for channels, width in itertools.product((2, 8, 17, 40), (1, 6, 7, 8, 9, 14, 33)):
        pads = (kernel[0] // 2, kernel[0] // 2, kernel[1] // 2, kernel[1] // 2)
        check_conv((1, channels, 20, width), channels, kernel, groups=channels, strides=(2, stride), paddings=pads)


@pytest.mark.parametrize("seed", range(6))
def test_drawn_geometry(seed):
    random = np.random.default_rng(seed)

    def draw(low, high, count):
        return tuple(random.integers(low, high + 1, count).tolist())

    for _ in range(25):
        groups, inputs, outputs = int(random.choice([1, 1, 2, 5])), *draw(1, 20, 2)
        inputs, outputs = (1, 1) if groups == 5 else (inputs, outputs)
        attrs = {"strides": draw(1, 3, 2), "dilations": draw(1, 2, 2), "paddings": draw(0, 5, 4), "groups": groups}
        shape = (2, inputs * groups, *draw(7, 18, 2))
        check_conv(shape, outputs * groups, draw(1, 4, 2), str(random.choice(["NCHW", "NHWC"])), **attrs)


@pytest.mark.parametrize(("channels", "kernel", "stride"), [(1, 3, 1), (3, 3, 2), (3, 7, 2), (4, 5, 1)])
def test_first_layer_reads_planes(channels, kernel, stride):
    for outputs, width in itertools.product((8, 16, 33, 64), (5, 24, 27, 50)):
        check_conv(
            (2, channels, 11, width), outputs, (kernel, kernel), strides=(stride, stride), paddings=(kernel // 2,) * 4
        )


@pytest.mark.parametrize("activation", ["relu", "relu6", "hard_swish", "leaky_relu", "hard_sigmoid", "swish", "gelu"])
@pytest.mark.parametrize(("inputs", "kernel", "groups"), [(20, 1, 1), (48, 3, 1), (36, 3, 36), (3, 3, 1), (12, 2, 2)])
@pytest.mark.parametrize("residual_last", [False, True])
def test_epilogue(activation, inputs, kernel, groups, residual_last):
    x, w, bias, scale = (
        noise(2, inputs, 18, 19),
        noise(36, inputs // groups, kernel, kernel),
        noise(36),
        noise(36, seed=1),
    )
    sums = nhwc(reference.conv2d(x, w, groups=groups)) * scale + bias
    residual, function = noise(*sums.shape), reference.ACTIVATIONS[activation]
    post = (1.0, 0.0) if activation == "relu" else (-1.5, 0.25)
    expected = function(sums if residual_last else sums + residual) * post[0] + post[1] + residual * residual_last
    actual = run_op(
        "conv2d",
        {"Input": x, "Filter": w, "Bias": bias, "WeightScale": scale, "ResidualData": residual},
        "Output",
        groups=groups,
        output_format="NHWC",
        activation=activation,
        post_scale=post[0],
        post_shift=post[1],
        residual_last=residual_last,
    )
    assert_close(actual, expected, 2e-4)


@pytest.mark.parametrize(
    ("gate_shape", "residual_shape"), [((2, 1, 1, 21), (2, 5, 7, 9)), ((1, 1, 1, 21), (2, 1, 1, 9))]
)
def test_input_gate_and_residual_broadcast(gate_shape, residual_shape):
    x, w, gate, residual = noise(2, 5, 7, 21), noise(9, 21, 1, 1), noise(*gate_shape), noise(*residual_shape)
    inputs = {"Input": x, "Filter": w, "InputGate": gate, "ResidualData": residual}
    actual = run_op("conv2d", inputs, "Output", data_format="NHWC", activation="relu")
    assert_close(actual, np.maximum((x * gate).astype(float) @ w[:, :, 0, 0].T + residual, 0))


@pytest.mark.parametrize("seed", range(4))
def test_transposed(seed):
    random = np.random.default_rng(seed)
    for turn in range(25):
        strides, kernel, dilations = (random.integers(1, high, 2).tolist() for high in (4, 5, 3))
        paddings, groups = random.integers(0, 3, 4).tolist(), int(random.choice([1, 1, 3]))
        extra = [int(random.integers(stride)) for stride in strides]
        if turn % 5 == 0:
            kernel, dilations, paddings, extra = strides, [1, 1], [0] * 4, [0, 0]
        inputs, outputs = (1, 1) if groups == 3 and turn % 2 else random.integers(1, 20, 2).tolist()
        x, w = noise(2, inputs * groups, 6, 9), noise(inputs * groups, outputs, *kernel)
        attrs = {
            "strides": strides,
            "paddings": paddings,
            "dilations": dilations,
            "groups": groups,
            "output_padding": extra,
        }
        actual = run_op("conv2d_transpose", {"Input": x, "Filter": w}, "Output", **attrs)
        assert_close(actual, reference.conv2d_transpose(x, w, **attrs))


def test_depthwise_transposed():
    x, w = noise(1, 5, 4, 6), noise(5, 1, 3, 3)
    attrs = {"strides": [2, 2], "paddings": [1] * 4, "dilations": [1, 1], "groups": 5, "output_padding": [0, 0]}
    actual = run_op("depthwise_conv2d_transpose", {"Input": x, "Filter": w}, "Output", **attrs)
    assert_close(actual, reference.conv2d_transpose(x, w, **attrs))


def test_same_padding_and_other_float_types():
    x, w = noise(1, 2, 6, 7).astype("float64"), noise(3, 2, 3, 3).astype("float64")
    actual = run_op("conv2d", {"Input": x, "Filter": w}, "Output", strides=[2, 2], padding_algorithm="SAME")
    assert actual.dtype == np.float64
    assert_close(actual, reference.conv2d(x, w, (2, 2), (0, 1, 1, 1)))


def test_empty_batch():
    assert run_op("conv2d", {"Input": noise(0, 2, 6, 7), "Filter": noise(3, 2, 3, 3)}, "Output").shape == (0, 3, 4, 5)


@pytest.mark.parametrize(
    ("shape", "attrs", "message"),
    [
        ((1, 3, 6, 6), {}, "does not fit 3 channels"),
        ((1, 2, 2, 6), {}, "too small"),
        ((2, 6, 6), {}, "rank 4"),
        ((1, 2, 6, 6), {"strides": [0, 1]}, "strides"),
        ((1, 2, 6, 6), {"paddings": [1, 1, 1]}, "paddings"),
        ((1, 2, 6, 6), {"data_format": "CHWN"}, "data_format"),
        ((1, 2, 6, 6), {"groups": 0}, "groups"),
    ],
)
def test_bad_convolutions_are_refused(shape, attrs, message):
    with pytest.raises(pl.Error, match=f"conv2d.*{message}"):
        run_op("conv2d", {"Input": noise(*shape), "Filter": noise(4, 2, 3, 3)}, "Output", **attrs)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "paddings"),
    [(3, 1, 1, [1] * 4), (3, 1, 6, [6] * 4), (5, 2, 1, [2] * 4), (7, 1, 1, [3] * 4), (3, 2, 2, [3, 1, 0, 4])],
)
def test_taps_that_read_only_padding_at_some_sizes(kernel, stride, dilation, paddings, groups):
    attrs = {"strides": [stride] * 2, "dilations": [dilation] * 2, "paddings": paddings, "groups": groups}
    builder, w = Builder(), noise(20, 6 // groups, kernel, kernel)
    y = builder.op("conv2d", {"Input": builder.input("x", [1, 6, -1, -1]), "Filter": w}, "Output", **attrs)
    predictor = pl.Predictor(builder.program(y))
    for height, width in itertools.product((9, 1, 2, 6), (1, 8, 3)):
        x = noise(1, 6, height, width)
        assert_close(predictor.run([x])[0], reference.conv2d(x, w, **attrs))
