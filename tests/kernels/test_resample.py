import itertools

import numpy as np
import pytest
from reference import assert_close, nhwc
from support import noise, run_op

import paddle_lite_py as pl

pytestmark = pytest.mark.usefixtures("isa")
CHANNELS = (1, 3, 16, 37)


def both_formats(op_type, x, expected, format_attr, **attrs):
    assert_close(run_op(op_type, {"X": x}, **attrs), expected)
    assert_close(run_op(op_type, {"X": nhwc(x)}, **{format_attr: "NHWC"}, **attrs), nhwc(expected))


@pytest.mark.parametrize(("kind", "exclusive"), [("max", True), ("avg", True), ("avg", False)])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [(2, 2, 0), (3, 2, 1), (3, 1, 1), (5, 3, 2)])
def test_pool(kind, exclusive, kernel, stride, pad):
    for channels in CHANNELS:
        x = noise(2, channels, 9, 12)
        padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=np.nan if exclusive else 0)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]
        expected = (np.nanmax if kind == "max" else np.nanmean)(windows, (4, 5))
        attrs = {"ksize": [kernel] * 2, "strides": [stride] * 2, "paddings": [pad] * 2, "exclusive": exclusive}
        both_formats("pool2d", x, expected, "data_format", pooling_type=kind, **attrs)


def test_ceil_mode_keeps_the_partial_window():
    x = np.arange(15, dtype="float32").reshape(1, 1, 3, 5)
    actual = run_op("pool2d", {"X": x}, pooling_type="avg", ksize=[2, 2], strides=[2, 2], ceil_mode=True)
    assert actual[0, 0].tolist() == [[3, 5, 6.5], [10.5, 12.5, 14]]


@pytest.mark.parametrize(("kind", "function"), [("max", np.max), ("avg", np.mean)])
def test_adaptive_and_global_pool(kind, function):
    for channels in CHANNELS:
        x = noise(2, channels, 5, 700)
        both_formats(
            "pool2d", x, function(x, (2, 3), keepdims=True), "data_format", pooling_type=kind, global_pooling=True
        )
        rows = [
            function(x[:, :, begin:end].reshape(2, channels, -1, 7, 100), (2, 4)) for begin, end in ((0, 3), (2, 5))
        ]
        both_formats("pool2d", x, np.stack(rows, 2), "data_format", pooling_type=kind, adaptive=True, ksize=[2, 7])


def resize_matrix(method, size, count, align_corners):
    at = np.linspace(0, size - 1, count) if align_corners else (np.arange(count) + 0.5) * size / count - 0.5
    matrix = np.zeros((count, size))
    for row, position in enumerate(at):
        for tap in range(int(np.floor(position)) - 1, int(np.floor(position)) + 3):
            t = abs(position - tap)
            cubic = 1.25 * t**3 - 2.25 * t**2 + 1 if t <= 1 else -0.75 * (t**3 - 5 * t**2 + 8 * t - 4)
            matrix[row, np.clip(tap, 0, size - 1)] += cubic if method == "bicubic" else max(1 - t, 0)
    return matrix


@pytest.mark.parametrize(("method", "align_corners"), list(itertools.product(["bilinear", "bicubic"], [False, True])))
@pytest.mark.parametrize("version", ["", "_v2"])
def test_interpolation(method, align_corners, version):
    for channels in CHANNELS:
        x = noise(2, channels, 5, 12)
        expected = resize_matrix(method, 5, 11, align_corners) @ x @ resize_matrix(method, 12, 7, align_corners).T
        attrs = {"out_h": 11, "out_w": 7, "align_corners": align_corners, "align_mode": 0}
        both_formats(f"{method}_interp{version}", x, expected, "data_layout", **attrs)


@pytest.mark.parametrize("op_type", ["nearest_interp", "nearest_interp_v2"])
def test_nearest_by_scale_or_size(op_type):
    for channels in CHANNELS:
        x = noise(2, channels, 3, 5)
        expected = x.repeat(2, 2).repeat(2, 3)
        both_formats(op_type, x, expected, "data_layout", scale=2.0, align_corners=False)
        assert_close(run_op(op_type, {"X": x, "OutSize": np.int32([6, 10])}, align_corners=False), expected)


@pytest.mark.parametrize("version", ["", "_v2"])
def test_one_and_three_spatial_axes(version):
    x, grow = noise(2, 3, 4, 4, 4), resize_matrix("bilinear", 4, 7, True)
    assert_close(run_op(f"linear_interp{version}", {"X": x[0, 0]}, out_w=7), x[0, 0] @ grow.T)
    expected = np.einsum("ncdhw,id,jh,kw->ncijk", x, grow, grow, grow)
    assert_close(run_op(f"trilinear_interp{version}", {"X": x}, out_d=7, out_h=7, out_w=7), expected)


def test_resize_needs_a_size():
    with pytest.raises(pl.Error, match="cannot resize"):
        run_op("bilinear_interp_v2", {"X": noise(1, 1, 2, 2)})


@pytest.mark.parametrize("images", [1, 2])
def test_blend(images):
    for channels in CHANNELS:
        x, gate, addend = noise(2, 4, 12, channels), noise(images, 1, 1, channels), noise(2, 2, 3, channels)
        actual = run_op(
            "blend", {"X": x, "Gate": gate, "Addend": addend}, gate_offset=1.0, repeat=[2, 4], activation="relu"
        )
        assert_close(actual, np.maximum(x * (gate + 1) + addend.repeat(2, 1).repeat(4, 2), 0))
