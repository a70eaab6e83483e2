"""Plain float64 NumPy versions of what the kernels compute."""

import math

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "brelu": lambda x: np.clip(x, 0, 24),
    "leaky_relu": lambda x: np.where(x < 0, 0.02 * x, x),
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "swish": lambda x: x / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "tanh": np.tanh,
    "erf": erf,
    "exp": np.exp,
    "square": np.square,
    "abs": np.abs,
}


def assert_close(actual, expected, tolerance=1e-4):
    """Within `tolerance` of each value, or of the typical one."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    finite = np.abs(expected[np.isfinite(expected)])
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * (finite.mean() if finite.size else 0) + 1e-12)


def nhwc(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def conv2d(x, w, strides=(1, 1), paddings=(0, 0, 0, 0), dilations=(1, 1), groups=1):
    x = np.pad(x.astype(float), [(0, 0), (0, 0), paddings[:2], paddings[2:]])
    extent = [(k - 1) * d + 1 for k, d in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, extent, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    grouped = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    y = np.einsum("ngchwyx,gocyx->ngohw", grouped, w.reshape(groups, -1, *w.shape[1:]), optimize=groups == 1)
    return y.reshape(len(x), len(w), *y.shape[3:])


def conv2d_transpose(x, w, strides, paddings, dilations, groups, output_padding):
    images, _, height, width = x.shape
    sizes = zip((height, width), strides, w.shape[2:], dilations, output_padding, strict=True)
    y = np.zeros((images, groups, w.shape[1], *[(n - 1) * s + (k - 1) * d + 1 + e for n, s, k, d, e in sizes]))
    x, w = x.reshape(images, groups, -1, height, width), w.reshape(groups, -1, *w.shape[1:]).astype(float)
    for ky, kx in np.ndindex(w.shape[3:]):
        target = y[..., ky * dilations[0] :: strides[0], kx * dilations[1] :: strides[1]]
        target[..., :height, :width] += np.einsum("ngchw,gco->ngohw", x, w[..., ky, kx])
    y = y.reshape(images, -1, *y.shape[3:])
    return y[..., paddings[0] : y.shape[2] - paddings[1], paddings[2] : y.shape[3] - paddings[3]]


def softmax(x, axis=-1):
    weights = np.exp(x.astype(float) - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)
