"""Quantised networks with their answers. Every step is a power of two, so float32 makes no error, even at a tie."""

from typing import NamedTuple

import numpy as np
import reference
from support import Builder

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling


class Value(NamedTuple):
    name: str
    array: np.ndarray


def run_and_name_kernels(program, feeds, **settings):
    predictor = pl.Predictor(program, **settings)
    (events,) = profiling.record(predictor, feeds, 1)
    return predictor.run(feeds), [kernel for event in events for kernel in event.kernel.split("+")]


class ExactNet:
    def __init__(self, seed=0):
        self.builder, self.random, self.feeds = Builder(), np.random.default_rng(seed), []

    def input(self, *shape):
        """Rounded, over the whole range of int8 and beyond."""
        return self.rounded(self.float_input(*shape), 1 / 16)

    def float_input(self, *shape):
        self.feeds.append((self.random.integers(-560, 560, shape) / 64).astype("float32"))
        return Value(self.builder.input(f"x{len(self.feeds)}", shape), self.feeds[-1].astype(float))

    def rounded(self, x, step=None):
        """By default, a step that clips the largest few values."""
        step = step or 2 ** np.floor(np.log2(max(np.abs(x.array).max(), 1e-3) / 127))
        inputs = {"Scale": np.float32([127 * step]), "ZeroPoint": np.zeros(1, "int32")}
        levels = self.builder.op("quantize_linear", {"X": x.name, **inputs}, "Y", quant_axis=-1)
        name = self.builder.op("dequantize_linear", {"X": levels, **inputs}, "Y", quant_axis=-1)
        return Value(name, np.clip(np.rint(x.array / step), -128, 127) * step)

    def weights(self, shape, axis, levels=None):
        levels = self.random.integers(-128, 127, shape) if levels is None else np.broadcast_to(levels, shape)
        steps = 2.0 ** self.random.integers(-9, -7, shape[axis])
        inputs = {"X": levels.astype("int8"), "Scale": np.float32(127 * steps)}
        name = self.builder.op("dequantize_linear", inputs, "Y", quant_axis=axis)
        return Value(name, levels * np.expand_dims(steps, [other for other in range(len(shape)) if other != axis]))

    def conv(self, x, channels, kernel=(1, 1), groups=1, levels=None, **attrs):
        w = self.weights((channels, x.array.shape[1] // groups, *kernel), 0, levels)
        name = self.builder.op("conv2d", {"Input": x.name, "Filter": w.name}, "Output", groups=groups, **attrs)
        return Value(name, reference.conv2d(x.array, w.array, groups=groups, **attrs))

    def depthwise(self, x, kernel=(3, 3), **attrs):
        attrs.setdefault("paddings", [size // 2 for size in kernel for _ in range(2)])
        return self.conv(x, x.array.shape[1], kernel, x.array.shape[1], **attrs)

    def linear(self, x, columns, levels=None):
        w = self.weights((x.array.shape[-1], columns), 1, levels)
        return Value(self.builder.op("matmul_v2", {"X": x.name, "Y": w.name}), x.array @ w.array)

    def per_channel(self, op_type, x, values):
        axis = 1 if x.array.ndim == 4 else x.array.ndim - 1
        values = self.random.choice(values, x.array.shape[axis])
        name = self.builder.op(op_type, {"X": x.name, "Y": np.float32(values)}, axis=axis)
        along = values.reshape(-1, *[1] * (x.array.ndim - axis - 1))
        return Value(name, x.array * along if op_type == "elementwise_mul" else x.array + along)

    def shifted(self, x):
        return self.per_channel("elementwise_add", x, np.arange(-8, 8) / 4)

    def scaled(self, x):
        return self.per_channel("elementwise_mul", x, [0.5, 1, 2, -1])

    def activated(self, x, op_type):
        # With these numbers, each is exact.
        attrs, array = {
            "relu": ({}, np.maximum(x.array, 0)),
            "relu6": ({}, np.clip(x.array, 0, 6)),
            "leaky_relu": ({"alpha": 0.25}, np.where(x.array < 0, x.array / 4, x.array)),
            "abs": ({}, np.abs(x.array)),
            "hard_swish": ({"offset": 2.0, "threshold": 4.0, "scale": 4.0}, x.array * np.clip(x.array + 2, 0, 4) / 4),
        }[op_type]
        return Value(self.builder.op(op_type, {"X": x.name}, **attrs), array)

    def add(self, x, y):
        return Value(self.builder.op("elementwise_add", {"X": x.name, "Y": y.name}), x.array + y.array)

    def multiply(self, x, y):
        return Value(self.builder.op("elementwise_mul", {"X": x.name, "Y": y.name}), x.array * y.array)

    def concat(self, *parts):
        name = self.builder.op("concat", {"X": [part.name for part in parts]}, axis=1)
        return Value(name, np.concatenate([part.array for part in parts], 1))

    def enlarged(self, x):
        attrs = {"scale": [2.0, 2.0], "align_corners": False, "interp_method": "nearest"}
        return Value(self.builder.op("nearest_interp_v2", {"X": x.name}, **attrs), x.array.repeat(2, 2).repeat(2, 3))

    def pooled(self, x, kind, size, stride, pad=0):
        attrs = {"pooling_type": kind, "ksize": [size] * 2, "strides": [stride] * 2, "paddings": [pad] * 2}
        padded = np.pad(x.array, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=np.nan)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]
        array = (np.nanmax if kind == "max" else np.nanmean)(windows, (4, 5))
        return Value(self.builder.op("pool2d", {"X": x.name}, **attrs), array)

    def largest(self, x):
        name = self.builder.op("pool2d", {"X": x.name}, pooling_type="max", global_pooling=True)
        return Value(name, x.array.max((2, 3), keepdims=True))

    def check(self, *outputs, **settings):
        """Holds the results to their answers, to the last bit, and returns the kernels that ran."""
        program = self.builder.program(*(output.name for output in outputs))
        results, kernels = run_and_name_kernels(program, self.feeds, **settings)
        for result, output in zip(results, outputs, strict=True):
            np.testing.assert_array_equal(result, output.array)
        assert "numpy" not in kernels
        return kernels
