import itertools

import numpy as np
import pytest
import reference
from reference import assert_close, nhwc
from support import Builder, noise, run_op

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling

pytestmark = pytest.mark.usefixtures("isa")

# A kernel, its strides and its dilations, for each form of tile and each way of cutting a kernel into pieces.
WINDOWS = [
    ((3, 3), (1, 1), (1, 1)),
    ((3, 3), (1, 1), (2, 3)),
    ((5, 5), (1, 1), (1, 1)),
    ((5, 5), (1, 1), (3, 2)),
    ((9, 9), (2, 2), (1, 1)),
    ((4, 4), (1, 1), (1, 1)),
    ((7, 7), (1, 1), (1, 1)),
    ((9, 9), (1, 1), (1, 1)),
    ((9, 5), (2, 1), (1, 1)),
    ((1, 3), (1, 1), (1, 1)),
    ((1, 5), (2, 1), (1, 2)),
    ((1, 7), (1, 1), (1, 1)),
    ((3, 1), (1, 1), (1, 1)),
    ((5, 1), (1, 1), (1, 1)),
    ((7, 1), (1, 3), (1, 1)),
]


def attrs_of(kernel, strides=(1, 1), dilations=(1, 1), paddings=None):
    rows, columns = (size // 2 * dilation for size, dilation in zip(kernel, dilations, strict=True))
    return {"strides": list(strides), "dilations": list(dilations), "paddings": paddings or [rows] * 2 + [columns] * 2}


def winograd(x, w, attrs, **settings):
    b = Builder()
    y = b.op("conv2d", {"Input": b.input("x", x.shape), "Filter": w}, "Output", **attrs)
    predictor = pl.Predictor(b.program(y), **settings)
    (events,) = profiling.record(predictor, [x], 1)
    assert [event.kernel for event in events if "conv" in event.types] == ["winograd"]
    return predictor.run([x])[0]


@pytest.mark.parametrize(("kernel", "strides", "dilations"), WINDOWS)
def test_around_tile_edges(kernel, strides, dilations):
    # Every smaller image is a corner of this one, so one reference serves them all.
    attrs = attrs_of(kernel, strides, dilations, [2, 0, 1, 0])
    x, w = noise(1, 61, 30 * strides[0] + 12, 30 * strides[1] + 12), noise(70, 61, *kernel)
    expected = reference.conv2d(x, w, **attrs)
    for cut in range(6):
        actual = winograd(x[:, :, : x.shape[2] - cut * strides[0], : x.shape[3] - (5 - cut) * strides[1]], w, attrs)
        assert_close(actual, expected[:, :, : actual.shape[2], : actual.shape[3]])


@pytest.mark.parametrize("paddings", [[1, 1, 1, 1], [0, 0, 0, 0], [2, 0, 0, 3], [9, 9, 9, 9]])
def test_paddings_and_channels(paddings):
    for (inputs, outputs), kernel in itertools.product(((64, 64), (70, 40), (96, 24)), ((3, 3), (5, 5))):
        x, w = noise(2, inputs, 19, 22), noise(outputs, inputs, *kernel)
        attrs = attrs_of(kernel, paddings=paddings)
        assert_close(winograd(x, w, attrs), reference.conv2d(x, w, **attrs))


@pytest.mark.parametrize("paired", ["0", "1"])
@pytest.mark.parametrize(("inputs", "kernel"), [(257, (3, 3)), (530, (1, 5)), (100, (9, 9))])
def test_depth_is_split_into_blocks(monkeypatch, paired, inputs, kernel):
    monkeypatch.setenv("PADDLE_LITE_PY_PAIRED", paired)
    x, w, attrs = noise(1, inputs, 20, 20), noise(100, inputs, *kernel), attrs_of(kernel)
    assert_close(winograd(x, w, attrs), reference.conv2d(x, w, **attrs))


@pytest.mark.parametrize(("activation", "residual_last"), [("relu", False), ("swish", False), ("relu", True)])
def test_epilogue_of_dilated_tiles(activation, residual_last):
    x, w, bias, attrs = noise(1, 40, 25, 26), noise(36, 40, 5, 5), noise(36), attrs_of((5, 5), dilations=(2, 3))
    sums = nhwc(reference.conv2d(x, w, **attrs)) + bias
    residual, function = noise(*sums.shape), reference.ACTIVATIONS[activation]
    inputs = {"Input": x, "Filter": w, "Bias": bias, "ResidualData": residual}
    attrs.update(output_format="NHWC", activation=activation, residual_last=residual_last)
    expected = function(sums) + residual if residual_last else function(sums + residual)
    assert_close(run_op("conv2d", inputs, "Output", **attrs), expected, 2e-4)


@pytest.mark.parametrize(("kernel", "strides", "dilations"), [WINDOWS[index] for index in (0, 3, 4, 7, 11)])
def test_nan_and_infinity_reach_only_their_own_outputs(kernel, strides, dilations):
    x, w = noise(1, 70, 24 * strides[0], 24 * strides[1]), noise(64, 70, *kernel)
    attrs = attrs_of(kernel, strides, dilations)
    x[0, 0, 0, 0], x[0, 69, 11, 14], x[0, 33, -1, 5] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        expected = reference.conv2d(x, w, **attrs)
    actual, finite = winograd(x, w, attrs), np.isfinite(expected)
    assert np.array_equal(np.isfinite(actual), finite)
    assert_close(actual[finite], expected[finite])


def test_a_chain_of_tiles_does_not_depend_on_threads():
    b = Builder()
    y = b.input("x", (1, 32, 203, 130))
    for kernel, dilations in (((3, 3), (1, 1)), ((1, 1), (1, 1)), ((3, 3), (2, 2)), ((3, 3), (1, 1))):
        y = b.op(
            "conv2d", {"Input": y, "Filter": noise(32, 32, *kernel)}, "Output", **attrs_of(kernel, (1, 1), dilations)
        )
        y = b.op("relu", {"X": y}, "Out")
    program, x = b.program(y), noise(1, 32, 203, 130)
    alone, shared = (pl.Predictor(program, threads=threads) for threads in (1, 2))
    (events,) = profiling.record(shared, [x], 1)
    assert any("winograd+" in event.kernel for event in events)
    assert np.array_equal(alone.run([x])[0], shared.run([x])[0])
