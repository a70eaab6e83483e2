"""bf16 and int8 products. Where the CPU has neither, these hold the float32 path to the same answers."""

import numpy as np
import pytest
import reference
from reference import assert_close
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling

SIZES = [(1, 64, 16), (3, 50, 33), (13, 96, 100), (17, 130, 48), (33, 1100, 70), (300, 72, 24)]
BF16_SETS = ("avx512_bf16", "amx")
INT8_SETS = ("avx512_vnni", *BF16_SETS)


def in_bf16(x):
    """Values that bf16 holds exactly, so that only the order of the sums differs."""
    return (x.view(np.uint32) & 0xFFFF0000).view(np.float32)


def run(program, x, **settings):
    predictor = pl.Predictor(program, **settings)
    (events,) = profiling.record(predictor, [x], 1)
    return predictor.run([x])[0], " ".join(event.kernel for event in events)


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_bf16_fc(isa, rows, depth, columns):
    x, w, bias = in_bf16(noise(rows, depth)), in_bf16(noise(depth, columns)), noise(columns)
    b = Builder()
    y = b.op("fc", {"Input": b.input("x", x.shape), "W": w, "Bias": bias})
    actual, kernels = run(b.program(b.op("gelu", {"X": y})), x, precision="low")
    assert_close(actual, reference.ACTIVATIONS["gelu"](x.astype(float) @ w + bias))
    assert ("bf16" in kernels) == (isa in BF16_SETS)
    assert "bf16" not in run(b.program(y), x)[1]


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("channels", "width"), [(70, 13), (20, 49), (96, 70)])
def test_bf16_convolution(isa, stride, channels, width):
    x, w = in_bf16(noise(2, channels, 11, width)), in_bf16(noise(40, channels, 3, 3))
    b = Builder()
    y = b.op("conv2d", {"Input": b.input("x", x.shape), "Filter": w}, "Output", strides=[stride] * 2, paddings=[1, 1])
    assert_close(run(b.program(y), x, precision="low")[0], reference.conv2d(x, w, (stride, stride), (1, 1, 1, 1)))


def quantized(b, source, scale):
    inputs = {"Scale": np.float32([scale]), "ZeroPoint": np.zeros(1, "int32")}
    levels = b.op("quantize_linear", {"X": source, **inputs}, "Y", quant_axis=-1)
    b.block.vars[-1].dtype = np.dtype("float32")
    return b.op("dequantize_linear", {"X": levels, **inputs}, "Y", quant_axis=-1)


def int8_weights(b, shape, axis):
    levels = np.random.default_rng(0).integers(-127, 128, shape).astype("int8")
    np.moveaxis(levels, axis, 0)[(slice(None),) + (0,) * (len(shape) - 1)] = 127
    scales = np.abs(noise(shape[axis])) + 0.1
    name = b.op("dequantize_linear", {"X": levels, "Scale": scales}, "Y", quant_axis=axis)
    return name, levels * np.expand_dims(scales / 127, [a for a in range(len(shape)) if a != axis]).astype(float)


def off_the_ties(shape, scale):
    """(values, the same rounded), over the whole range of int8 and beyond."""
    levels = np.random.default_rng(1).integers(-140, 140, shape)
    return ((levels + 0.3) * scale / 127).astype("float32"), np.clip(levels, -128, 127) * scale / 127


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_int8_fc_is_exact(isa, rows, depth, columns):
    x, rounded = off_the_ties((rows, depth), 2.5)
    b = Builder()
    source = quantized(b, b.input("x", x.shape), 2.5)
    name, w = int8_weights(b, (depth, columns), 1)
    actual, kernels = run(b.program(b.op("matmul_v2", {"X": source, "Y": name})), x)
    assert_close(actual, rounded @ w, 1e-5)
    assert ("int8" in kernels) == (isa in INT8_SETS)


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize(("channels", "width"), [(70, 13), (36, 49), (96, 70)])
def test_int8_convolution_is_exact(isa, kernel, channels, width):
    x, rounded = off_the_ties((2, channels, 9, width), 0.7)
    b = Builder()
    source = quantized(b, b.input("x", x.shape), 0.7)
    name, w = int8_weights(b, (40, channels, kernel, kernel), 0)
    y = b.op("conv2d", {"Input": source, "Filter": name}, "Output", paddings=[1, 1])
    actual, kernels = run(b.program(b.op("relu", {"X": y})), x)
    assert_close(actual, np.maximum(reference.conv2d(rounded, w, paddings=(1, 1, 1, 1)), 0))
    assert ("int8" in kernels) == (isa in INT8_SETS)


@pytest.mark.parametrize("narrow", ["bf16", "int8"])
@pytest.mark.parametrize("seed", range(4))
def test_drawn_geometry(isa, narrow, seed):
    """Rows are often wide enough for the AMX kernel that reads its taps in place."""
    random = np.random.default_rng(seed)

    def draw(low, high, count):
        return random.integers(low, high + 1, count).tolist()

    for _ in range(8):
        channels = 4 * draw(1, 12, 1)[0] + int(random.random() < 0.2)
        shape, filter_shape = (
            (2, channels, *draw(5, 9, 1), *draw(20, 130, 1)),
            (*draw(12, 70, 1), channels, *draw(1, 5, 2)),
        )
        attrs = {"strides": draw(1, 4, 2), "paddings": draw(0, 5, 4)}
        b = Builder()
        source = b.input("x", shape)
        if narrow == "int8":
            (x, seen), source = off_the_ties(shape, 0.7), quantized(b, source, 0.7)
            weights, w = int8_weights(b, filter_shape, 0)
        else:
            x = seen = in_bf16(noise(*shape))
            weights = w = in_bf16(noise(*filter_shape))
        y = b.op("conv2d", {"Input": source, "Filter": weights}, "Output", **attrs)
        actual, _ = run(b.program(y), x, precision="low", threads=draw(1, 2, 1)[0])
        assert_close(actual, reference.conv2d(seen, w, **attrs))
