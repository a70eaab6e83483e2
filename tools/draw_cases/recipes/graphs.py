"""Several operators together: the patterns that the optimizer rewrites, and control flow."""

import paddle
import paddle.nn.functional as F
from paddle.static import nn as control

from ..draw import Draw, Tensor
from ._tables import named
from .layers import normalize_batch

ACTIVATIONS = (F.relu, F.relu6, F.hardswish, F.hardsigmoid, F.sigmoid, F.silu, F.gelu, F.leaky_relu, paddle.tanh)


def convolve(d: Draw, x: Tensor, channels: int, groups: int = 1) -> Tensor:
    size, inner = d.pick(1, 3, 3, 5), x.shape[1] // groups
    limit = (inner * size * size) ** -0.5
    weight = d.weight([channels, inner, size, size], span=(-limit, limit))
    return F.conv2d(x, weight, d.weight([channels]) if d.flag() else None, padding=size // 2, groups=groups)


def shuffle_by_reshape(x: Tensor) -> Tensor:
    _, channels, height, width = x.shape
    halves = paddle.concat([x, -x], 1).reshape([-1, 2, channels, height, width])
    return halves.transpose([0, 2, 1, 3, 4]).reshape([-1, 2 * channels, height, width])


# Steps from one NCHW tensor to another.
IMAGE_STEPS = (
    lambda d, x: convolve(d, x, d.width()),
    lambda d, x: convolve(d, x, x.shape[1], groups=x.shape[1]),
    lambda d, x: d.pick(*ACTIVATIONS)(normalize_batch(d, convolve(d, x, width := d.width()), width)),
    lambda d, x: d.pick(*ACTIVATIONS)(convolve(d, x, x.shape[1]) + x),
    lambda d, x: F.conv2d_transpose(x, d.weight([x.shape[1], d.width(), 2, 2], span=(-0.3, 0.3)), stride=2),
    lambda d, x: normalize_batch(d, x, x.shape[1]),
    lambda d, x: d.pick(*ACTIVATIONS)(x),
    lambda d, x: x * F.hardsigmoid(convolve(d, F.adaptive_avg_pool2d(x, 1), x.shape[1])),
    lambda d, x: x * paddle.clip(x + 3, 0, 6) / 6,
    lambda d, x: x * F.sigmoid(x),
    lambda d, x: d.weight(d.narrowed(x.shape[1:])) * x + d.weight(d.narrowed(x.shape[1:])),
    lambda d, x: d.weight(d.narrowed(x.shape[1:])) - x,
    lambda d, x: paddle.scale(x, d.real(-2, 2), d.real(), d.flag()),
    lambda d, x: d.pick(F.max_pool2d, F.avg_pool2d)(x, 3, d.integer(1, 2), 1),
    lambda d, x: F.interpolate(x, d.integers(2, 2, 12), mode=d.pick("nearest", "bilinear")),
    lambda d, x: paddle.concat([x, convolve(d, x, x.shape[1])], d.pick(1, 1, 2, -1)),
    lambda d, x: paddle.multiply(*paddle.split(convolve(d, x, 2 * d.width()), 2, 1)),
    lambda d, x: x[:, : d.integer(1, x.shape[1]), :, :: d.integer(1, 2)],
    lambda d, x: x - x.mean(d.pick(1, [2, 3], -1), keepdim=True),
    lambda d, x: F.softmax(x, d.integer(1, 3)),
    lambda d, x: F.prelu(x, d.weight([x.shape[1]])),
    lambda d, x: F.pad(x, d.integers(4, 0, 2)),
    lambda d, x: x.transpose(d.pick([0, 1, 3, 2], [0, 2, 3, 1])),
    lambda d, x: shuffle_by_reshape(x),
)


def spelled_out_layer_norm(d: Draw, x: Tensor) -> Tensor:
    centred = x - x.mean(axis := d.pick(-1, -1, 1), keepdim=True)
    spread = paddle.sqrt(centred.pow(2).mean(axis, keepdim=True) + 0.01)
    return centred / spread * d.weight(x.shape[-1:]) + d.weight(x.shape[-1:])


def project(d: Draw, x: Tensor, width: int) -> Tensor:
    limit = x.shape[-1] ** -0.5
    return F.linear(x, d.weight([x.shape[-1], width], span=(-limit, limit)), d.weight([width]))


def attend(d: Draw, x: Tensor) -> Tensor:
    heads, width = d.integer(1, 3), d.integer(1, 17)
    q, k, v = project(d, x, 3 * heads * width).reshape([0, 0, 3, heads, width]).transpose([2, 0, 3, 1, 4]).unbind()
    scores = paddle.matmul(q * width**-0.5, k, transpose_y=True) if d.flag() else q @ k.transpose([0, 1, 3, 2]) * 0.3
    weights = F.softmax(scores + d.weight([1, 1, 1, x.shape[1]]) if d.flag() else scores)
    return (weights @ v).transpose([0, 2, 1, 3]).flatten(2)


# Steps from one [batch, time, features] tensor to another.
SEQUENCE_STEPS = (
    attend,
    spelled_out_layer_norm,
    lambda d, x: d.pick(*ACTIVATIONS)(project(d, x, d.width())),
    lambda d, x: x + project(d, x, x.shape[-1]) * d.real(),
    lambda d, x: F.layer_norm(x, x.shape[-1], d.weight(x.shape[-1:]), d.weight(x.shape[-1:]), 1e-3),
    lambda d, x: x * (paddle.erf(x / d.pick(2**0.5, 1.3)) + 1) * 0.5,
    lambda d, x: F.dropout(x, 0.2, training=False, mode=d.pick("upscale_in_train", "downscale_in_infer")),
    lambda d, x: x.transpose([0, 2, 1]),
)


def chain(d: Draw, x: Tensor, steps: tuple) -> list[Tensor]:
    """Some values on the way are outputs too, which forbids fusing them away."""
    taps = []
    for _ in range(d.integer(2, 7)):
        x = d.pick(*steps)(d, x)
        taps += [x] * d.flag(0.1)
    return [*taps, x * 2]


def branch(d: Draw) -> Tensor:
    x, weight = d.x(shape := d.shape()), d.weight(shape)
    return control.cond(x.sum() > 0, lambda: [F.relu(x) * weight, x.max()], lambda: [x - weight, x.mean()])


def loop(d: Draw) -> list[Tensor]:
    x, weight, limit = d.feed(d.values([2, 5])), d.weight([5, 5]), d.feed([d.integer(0, 5)], "int64")

    def body(step: Tensor, state: Tensor) -> list[Tensor]:
        return [step + 1, control.cond(state.sum() > 0, lambda: paddle.tanh(state @ weight), lambda: state + x)]

    return control.while_loop(lambda step, _: step < limit, body, [paddle.zeros([1], "int64"), x * 2])


RECIPES = {
    "image": lambda d: chain(d, convolve(d, d.x([d.integer(1, 2), *d.integers(3, 3, 12)]), d.width()), IMAGE_STEPS),
    "sequence": lambda d: chain(d, d.x([d.integer(1, 3), d.width(), d.width()]), SEQUENCE_STEPS),
    **named(branch, loop),
}
