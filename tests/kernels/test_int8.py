"""The int8 kernels of every instruction set give the exact sums, and keep values a byte each between layers."""

import numpy as np
import pytest
from exact_nets import ExactNet, Value, run_and_name_kernels
from reference import assert_close
from support import noise, run_op

import paddle_lite_py as pl

SIZES = [
    (1, 64, 16),
    (2, 7, 9),
    (3, 50, 33),
    (13, 96, 100),
    (49, 130, 48),
    (33, 1100, 70),
    (300, 72, 24),
    (500, 900, 330),
]
ACTIVATIONS = ["relu", "relu6", "leaky_relu", "abs"]


def products(kernels):
    return [kernel.replace(" amx", "") for kernel in kernels if kernel.startswith(("gemm", "depthwise", "planar"))]


def narrow_results(kernels):
    return sum(kernel.endswith("to int8") for kernel in kernels)


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_matrix_product(isa, rows, depth, columns):
    net = ExactNet()
    kernels = net.check(net.shifted(net.linear(net.input(rows, depth), columns)), threads=2)
    assert products(kernels) == ["gemm int8"]


@pytest.mark.parametrize("level", [-128, 127])
@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_products_do_not_saturate(isa, level, weight):
    net = ExactNet()
    x = net.float_input(2, 32, 5, 9)
    net.feeds[0][...] = x.array[...] = level
    x = net.rounded(x, 1)
    kernels = net.check(net.conv(x, 32, levels=weight), net.depthwise(x, (5, 5), levels=weight))
    assert sorted(products(kernels)) == ["depthwise int8", "gemm int8"]


@pytest.mark.parametrize("largest", [1, 90, 126])
def test_steps_come_from_the_file_whatever_the_largest_weight(largest):
    net = ExactNet()
    levels = net.random.integers(-largest, largest + 1, (24, 16, 1, 1))
    assert products(net.check(net.conv(net.input(1, 16, 4, 4), 24, levels=levels))) == ["gemm int8"]


def test_float_weights_are_not_taken_for_levels():
    net = ExactNet()
    x, w = net.input(4, 32), np.rint(noise(32, 32) * 20)
    kernels = net.check(Value(net.builder.op("matmul_v2", {"X": x.name, "Y": w}), x.array @ w))
    assert products(kernels) == ["gemm"]


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_drawn_geometry(isa, depthwise, seed):
    """The layer under test reads bytes or floats, and writes either, as its channels and its neighbours allow."""
    random = np.random.default_rng(seed)

    def draw(low, high, count=None):
        return random.integers(low, high + 1, count).tolist()

    for turn in range(14):
        net = ExactNet(turn)
        channels, outputs = (4 * draw(3, 40 if depthwise else 20) + (draw(0, 4) == 0) for _ in range(2))
        kernel = [[3, 3], [5, 5], [7, 7] if depthwise else [1, 1], draw(1, 5, 2)][turn % 4]
        attrs = {"strides": draw(1, 2 + (turn > 9), 2), "paddings": draw(0, 4, 4) if turn % 3 else [0] * 4}
        attrs["dilations"] = draw(1, 2, 2) if turn % 5 == 3 else [1, 1]
        x = net.input(2, channels, draw(9, 14), draw(9, 64))
        x = net.rounded(net.conv(x, channels)) if draw(0, 2) else x
        y = net.depthwise(x, kernel, **attrs) if depthwise else net.conv(x, outputs, kernel, **attrs)
        # A range for each channel has no float kernel, so Winograd's method cannot take the layer.
        y = net.rounded(net.scaled(net.activated(net.shifted(y), ACTIVATIONS[turn % 4])))
        kernels = net.check(net.conv(y, 16) if draw(0, 2) else y, threads=draw(1, 2))
        assert all("int8" in kernel for kernel in products(kernels))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (7, 2), (3, 1), (1, 1)])
def test_first_layer(isa, channels, kernel, stride):
    net = ExactNet()
    y = net.conv(net.input(2, channels, 15, 37), 24, (kernel, kernel), strides=[stride] * 2, paddings=[kernel // 2] * 4)
    kernels = net.check(net.conv(net.rounded(net.activated(y, "relu")), 16))
    assert products(kernels) == ["planar int8 to int8", "gemm int8"]


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "hard_swish"])
@pytest.mark.parametrize("channels", [20, 72])
@pytest.mark.parametrize("has_ranges", [False, True])
def test_epilogue(isa, activation, channels, has_ranges):
    net = ExactNet()
    skip = net.rounded(net.conv(net.input(1, 8, 5, 7), channels), 1 / 16)
    # Few bits, so that hard_swish is exact too.
    y = net.conv(net.rounded(skip, 1), channels, levels=64 * net.random.integers(-1, 2, (channels, channels, 1, 1)))
    y = net.activated(net.add(net.shifted(y), skip), activation)
    y = net.rounded(net.shifted(net.scaled(y)) if has_ranges else y)
    kernels = net.check(net.conv(y, 16))
    assert products(kernels) == ["gemm int8 to int8", "gemm int8 to int8", "gemm int8"]


@pytest.mark.parametrize("memory", ["normal", "low"])
@pytest.mark.parametrize("threads", [1, 2])
def test_inverted_residuals_in_a_chain(isa, memory, threads):
    net = ExactNet()
    x = net.rounded(net.conv(net.input(1, 8, 93, 90), 24))
    for stride in (1, 1, 2):
        y = net.rounded(net.activated(net.conv(x, 144), "relu6"))
        y = net.conv(net.rounded(net.activated(net.depthwise(y, strides=[stride] * 2), "relu6")), 24)
        x = net.rounded(net.add(y, x) if stride == 1 else y)
    kernels = net.check(x, memory=memory, threads=threads)
    assert narrow_results(products(kernels)) == 9


def test_a_sum_of_rounded_values_stays_narrow(isa):
    net = ExactNet()
    x = net.rounded(net.conv(net.input(2, 8, 6, 10), 40))
    y = net.rounded(net.activated(net.add(net.rounded(net.conv(x, 40)), x), "relu"))
    assert narrow_results(net.check(net.conv(y, 16))) == 3


@pytest.mark.parametrize("channels", [12, 80])
@pytest.mark.parametrize(
    ("kind", "size", "stride", "pad"), [("max", 3, 2, 1), ("avg", 2, 2, 0), ("avg", 8, 8, 0), ("max", 8, 8, 0)]
)
def test_pooling_reads_bytes(isa, channels, kind, size, stride, pad):
    net = ExactNet()
    x = net.conv(net.input(2, 8, 8, 8), channels)
    x = net.rounded(x) if kind == "avg" else x
    kernels = net.check(net.conv(net.rounded(net.pooled(x, kind, size, stride, pad)), 16), threads=2)
    assert products(kernels) == ["gemm int8 to int8", "gemm int8"]


@pytest.mark.parametrize("own_steps", [False, True])
def test_concat_is_written_as_bytes(isa, own_steps):
    net = ExactNet()
    x = net.input(2, 8, 6, 10)
    parts = [net.conv(x, channels) for channels in (12, 40, 20)]
    parts = [net.rounded(part, 2.0**-at) for at, part in enumerate(parts)] if own_steps else parts
    joined = net.rounded(net.concat(net.concat(*parts[:2]), parts[2]))
    kernels = net.check(net.conv(net.rounded(net.depthwise(joined)), 16))
    assert narrow_results(products(kernels)) == 4


def test_concat_with_a_part_that_must_stay_float(isa):
    net = ExactNet()
    x = net.input(2, 8, 6, 10)
    parts = [net.rounded(net.conv(x, channels), 1 / 4) for channels in (12, 40)]
    kernels = net.check(net.conv(net.rounded(net.concat(*parts), 1 / 4), 16), parts[0])
    assert products(kernels) == ["gemm int8"] * 3


def test_feature_pyramid_and_gate(isa):
    net = ExactNet()
    fine = net.rounded(net.conv(net.input(2, 8, 8, 12), 24), 1 / 4)
    coarse = net.rounded(net.conv(fine, 24, strides=[2, 2]), 1)
    gated = net.multiply(fine, net.rounded(net.largest(coarse), 16))
    merged = net.rounded(net.shifted(net.scaled(net.add(gated, net.enlarged(coarse)))), 1)
    joined = net.rounded(net.concat(net.enlarged(coarse), merged), 1)
    kernels = net.check(net.conv(joined, 16))
    assert narrow_results(products(kernels)) == 2
    # The blend and the join, before the last product and its transposition.
    assert kernels[-4:-2] == ["to int8", "to int8"]


@pytest.mark.parametrize("rows", [1, 3, 8, 40])
def test_a_few_rows_read_int8_weights_as_they_are(isa, rows):
    net = ExactNet()
    kernels = net.check(net.linear(net.float_input(rows, 70), 100))
    assert products(kernels) == ["gemm int8 weights" if rows <= 8 else "gemm"]


@pytest.mark.parametrize("shape", [(1, 64), (9, 50), (2, 70, 130)])
@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("round_type", [0, 1])
def test_input_scaled_at_run_time(isa, shape, by_rows, round_type):
    net = ExactNet()
    x = net.float_input(*shape)
    # Each row's range makes a step of a power of two, so that many values are ties. One row may be all zero.
    net.feeds[0][..., 0] = 127 / 8
    net.feeds[0] *= 2.0 ** net.random.integers(-2, 2, (*shape[:-1], 1))
    net.feeds[0][..., 4:5, :] = 0
    op_type = "fake_channel_wise_quantize_dequantize_abs_max" if by_rows else "fake_quantize_dequantize_abs_max"
    attrs = {"quant_axis": len(shape) - 2, "round_type": round_type}
    rounded = run_op(op_type, {"X": net.feeds[0]}, **attrs).astype(float)
    y = net.linear(Value(net.builder.op(op_type, {"X": x.name}, **attrs), rounded), 40)
    (actual,), kernels = run_and_name_kernels(net.builder.program(y.name), net.feeds, threads=2)
    assert_close(actual, y.array, 1e-6)
    assert [kernel.replace(" amx", "") for kernel in kernels] == ["gemm int8"]


def test_a_window_too_tall_for_the_kernel_still_has_its_ranges():
    net = ExactNet()
    y = net.rounded(net.scaled(net.activated(net.depthwise(net.input(1, 8, 40, 4), (33, 1)), "relu")))
    np.testing.assert_array_equal(pl.Predictor(net.builder.program(y.name)).run(net.feeds)[0], y.array)


@pytest.mark.parametrize("channels", [17, 20, 24])
@pytest.mark.parametrize(("depth", "kernel", "dilation"), [(96, 1, 1), (68, 1, 1), (8, 3, 1), (16, 3, 2)])
def test_channels_that_fill_half_of_their_last_vector(isa, channels, depth, kernel, dilation):
    net = ExactNet()
    attrs = {"paddings": [kernel // 2] * 4, "dilations": [dilation] * 2}
    y = net.conv(net.input(1, depth, 9, 13), channels, (kernel, kernel), **attrs)
    assert products(net.check(net.rounded(net.scaled(net.activated(y, "relu6"))), threads=2)) == ["gemm int8"]
