"""Expressions, each with the same calculation in NumPy. Both take x [2, 3, 4, 5] in float32 and n [2, 5] in int64."""

import numpy as np
from support import noise

from paddle_lite_py import express as E

X, N = noise(2, 3, 4, 5), np.array([[3, -7, 0, 9, -2], [1, 4, -4, 2, 8]])
FILTER, BIAS, MATRIX, ROW = noise(6, 3, 3, 3), noise(6), noise(5, 7), noise(5)
MEAN, VARIANCE = noise(3), noise(3, seed=1) ** 2 + 0.5


def convolve(x, weight):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weight)


def normalised(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def nhwc(x):
    return E.convert(x, "NHWC")


def channels(vector):
    return vector.reshape(-1, 1, 1)


# These are written alike in both.
ALIKE = {
    "arithmetic": lambda x, n: (2 - x) * x / 3 + ROW - abs(-x),
    "array on the left": lambda x, n: ROW * x,
    "reciprocal and power": lambda x, n: 1 / (x**2 + 1) + 2**x,
    "matmul": lambda x, n: x @ MATRIX,
    "integers": lambda x, n: n * 2 - 1,
    "floor division": lambda x, n: n // 3 + n // -2,
    "division by a tensor": lambda x, n: n // (abs(n) % 3 + 1) + 100 // (n * 2 - 1),
    "remainder": lambda x, n: n % 3 + n % -4,
    "float floor division": lambda x, n: x // 0.3,
    "comparisons": lambda x, n: ((n > 0) & (n <= 4) | ~(n != -7)) ^ (n == 3),
    "more comparisons": lambda x, n: (x < 0.5) & (x >= -0.5),
    "sum": lambda x, n: x.sum((1, -1)),
    "mean": lambda x, n: x.mean(),
    "max and min": lambda x, n: x.max(1, keepdims=True) - x.min(-1, keepdims=True),
    "argmax": lambda x, n: x.argmax(1),
    "flat argmax": lambda x, n: x.argmax(),
    "astype": lambda x, n: (x * 9).astype("int32"),
    "slices": lambda x, n: x[:, 1:, ::2, -3:],
    "integers as indices": lambda x, n: x[-1, :, 2],
    "reversed": lambda x, n: x[::-1, ::-1, 2::-1, 4:0:-2],
    "ellipsis and None": lambda x, n: x[None, 0, ..., None, 1],
    "one item": lambda x, n: n[1, -1],
}
EXAMPLES = {name: (function, function) for name, function in ALIKE.items()} | {
    "true division": (lambda x, n: n / 2, lambda x, n: (n / 2).astype("float32")),
    "integer by float": (lambda x, n: n * 0.5 + x[:, 0, 0], lambda x, n: n.astype("float32") * 0.5 + x[:, 0, 0]),
    "maximum": (lambda x, n: E.minimum(E.maximum(x, ROW), 1), lambda x, n: np.minimum(np.maximum(x, ROW), 1)),
    "where": (lambda x, n: E.where(x[0] > 0, x, -1), lambda x, n: np.where(x[0] > 0, x, np.float32(-1))),
    "add_n": (lambda x, n: E.add_n([x, x, x * x]), lambda x, n: x + x + x * x),
    "conv2d": (
        lambda x, n: E.relu(E.conv2d(x, FILTER, BIAS, padding="same")),
        lambda x, n: np.maximum(convolve(x, FILTER) + channels(BIAS), 0),
    ),
    "conv2d in NHWC": (
        lambda x, n: E.conv2d(nhwc(x), FILTER, BIAS, stride=2, padding=1),
        lambda x, n: (convolve(x, FILTER) + channels(BIAS))[:, :, ::2, ::2].transpose(0, 2, 3, 1),
    ),
    "conv2d_transpose": (
        lambda x, n: E.conv2d_transpose(x, FILTER.swapaxes(0, 1), padding=1),
        lambda x, n: convolve(x, FILTER[..., ::-1, ::-1]),
    ),
    "max_pool2d": (lambda x, n: E.max_pool2d(x, 2), lambda x, n: x[..., :4].reshape(2, 3, 2, 2, 2, 2).max((3, 5))),
    "avg_pool2d": (lambda x, n: E.avg_pool2d(nhwc(x)), lambda x, n: x.mean((2, 3)).reshape(2, 1, 1, 3)),
    "nearest": (lambda x, n: E.resize(x, (8, 10), "nearest"), lambda x, n: x.repeat(2, 2).repeat(2, 3)),
    "bilinear": (lambda x, n: E.resize(x, (2, 5)), lambda x, n: (x[:, :, ::2] + x[:, :, 1::2]) / 2),
    "linear": (lambda x, n: E.linear(x, MATRIX, 1.5), lambda x, n: x @ MATRIX + 1.5),
    "embedding": (lambda x, n: E.embedding(n % 5, MATRIX), lambda x, n: MATRIX[n % 5]),
    "batch_norm": (
        lambda x, n: E.batch_norm(x, MEAN, VARIANCE, BIAS[:3], BIAS[3:]),
        lambda x, n: (x - channels(MEAN)) * channels(BIAS[:3] / np.sqrt(VARIANCE + 1e-5)) + channels(BIAS[3:]),
    ),
    "layer_norm": (lambda x, n: E.layer_norm(x, ROW, -ROW), lambda x, n: normalised(x) * ROW - ROW),
    "softmax": (lambda x, n: E.softmax(x, 1), lambda x, n: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    "clip": (lambda x, n: E.clip(x, 0, 1) + E.relu6(x * 9), lambda x, n: x.clip(0, 1) + (x * 9).clip(0, 6)),
    "sigmoid": (lambda x, n: E.sigmoid(x) + E.silu(x), lambda x, n: (1 + x) / (1 + np.exp(-x))),
    "hard_swish": (lambda x, n: E.hard_swish(x), lambda x, n: x * (x + 3).clip(0, 6) / 6),
    "gelu": (lambda x, n: E.gelu(x) - E.gelu(-x), lambda x, n: x),
    "maths": (lambda x, n: E.log(E.sqrt(E.exp(x))) + E.tanh(x), lambda x, n: x / 2 + np.tanh(x)),
    "top_k": (lambda x, n: E.top_k(x, 2)[1], lambda x, n: np.argsort(-x)[..., :2]),
    "reshape": (lambda x, n: E.reshape(x, [0, -1, 2]), lambda x, n: x.reshape(2, -1, 2)),
    "reshape to a shape": (lambda x, n: E.reshape(E.flatten(x), E.shape(x)), lambda x, n: x),
    "reshape by int64": (lambda x, n: E.reshape(x, E.const(np.array([0, -1]))), lambda x, n: x.reshape(2, -1)),
    "transpose": (lambda x, n: E.transpose(x, [-1, 0, 2, 1]), lambda x, n: x.transpose(3, 0, 2, 1)),
    "concat": (lambda x, n: E.concat([x, -x], 1), lambda x, n: np.concatenate([x, -x], 1)),
    "stack": (lambda x, n: E.stack([n, n + 1], -1), lambda x, n: np.stack([n, n + 1], -1)),
    "split": (
        lambda x, n: E.split(x, [2, -1], 3)[1] + E.split(x, 3, 1)[2][..., :3],
        lambda x, n: x[..., 2:] + x[:, 2:, :, :3],
    ),
    "gather": (lambda x, n: E.gather(x, [2, 0], 1), lambda x, n: x[:, [2, 0]]),
    "pad2d": (
        lambda x, n: E.pad2d(x, (0, 1, 2, 3), 7),
        lambda x, n: np.pad(x, [(0, 0), (0, 0), (0, 1), (2, 3)], constant_values=7),
    ),
    "any operator": (lambda x, n: E.op("cumsum", {"X": x}, axis=2), lambda x, n: x.cumsum(2)),
    "run once": (lambda x, n: x + E.exp(ROW).once(), lambda x, n: x + np.exp(ROW)),
    "packed": (
        lambda x, n: E.convert(x, "NC4HW4") + 1,
        lambda x, n: np.pad(x + 1, [(0, 0), (0, 1), (0, 0), (0, 0)]).transpose(0, 2, 3, 1)[:, None],
    ),
}


def inputs(batch=2):
    return E.input((batch, 3, 4, 5), name="x"), E.input((batch, 5), "int64", name="n")


def assert_matches(actual, name):
    expected = np.asarray(EXAMPLES[name][1](X, N))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, err_msg=name)
