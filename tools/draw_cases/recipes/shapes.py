"""Changing shapes, joining, slicing, padding and creating."""

import math

import numpy as np
import paddle
import paddle.nn.functional as F

from ..draw import EVERY_DTYPE, FLOATS, NUMBERS, RELEASE, Draw, Tensor
from ._tables import named, on_input, resized


def reshape(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    kept = d.integer(0, len(shape))
    rest = [shape[kept:][axis] for axis in d.order(len(shape) - kept)]
    goal = [d.pick(0, size) for size in shape[:kept]] + d.pick(rest, [math.prod(rest)], [1, *rest])
    return paddle.reshape(x, d.numbers(resized(goal, d.axis(goal), -1) if goal and d.flag() else goal))


def squeeze(d: Draw) -> Tensor:
    shape = [d.pick(1, size) for size in d.shape(0, 5)]
    return paddle.squeeze(d.feed(d.values(shape)), d.pick(None, d.axis(shape), d.axes(shape)))


def concat(d: Draw) -> Tensor:
    shape, dtype = d.shape(1, 5), d.pick(*EVERY_DTYPE)
    axis = d.axis(shape)
    parts = [d.x(resized(shape, axis, d.pick(0, 1, 2, 3, 5, d.width())), dtype) for _ in range(d.integer(1, 4))]
    return paddle.concat(parts, d.number(axis))


def split(d: Draw) -> list[Tensor]:
    shape, count = d.shape(1, 5), d.integer(1, 4)
    axis, even = d.axis(shape), d.flag()
    sizes = [d.width()] * count if even else d.integers(count, 1, 9)
    x = d.x(resized(shape, axis, sum(sizes)), d.pick(*EVERY_DTYPE))
    sections = [d.number(size) for size in d.pick(sizes, resized(sizes, d.axis(sizes), -1))]
    return paddle.split(x, count if even else sections, d.number(axis % len(shape)))


def expand(d: Draw) -> list[Tensor]:
    goal, dtype = d.shape(1, 5), d.pick(*EVERY_DTYPE)
    shape = d.narrowed(goal)
    x, padded = d.x(shape, dtype), [0] * (len(goal) - len(shape)) + shape
    kept = [-1 if size == own and d.flag() else size for size, own in zip(goal, padded, strict=True)]
    like = d.feed(d.values(goal, dtype))
    return [paddle.expand(x, d.numbers(kept)), paddle.expand_as(x, like)]


def bound(d: Draw, size: int) -> int:
    return d.pick(d.integer(-size, size), d.integer(-size - 2, size + 2))


def slice_(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    # Before 2.6, Paddle leaves a negative axis whole.
    axes = d.axes(shape, negative=RELEASE >= (2, 6))
    starts = [d.pick(0, bound(d, shape[axis])) for axis in axes]
    ends = [d.pick(2**31 - 1, bound(d, shape[axis])) for axis in axes]
    return paddle.slice(x, axes, d.numbers(starts), d.numbers(ends))


def strided_slice(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    axes = d.axes(shape, negative=False)
    steps = [d.pick(1, 2, 3, -1, -2) for _ in axes]
    starts, ends = [], []
    for size, step in zip((shape[axis] for axis in axes), steps, strict=True):
        # Bounds that cross are left out: Paddle refuses them or reads outside the tensor.
        low, high = sorted(d.order(size + 1)[:2])
        first, beyond = (low, high) if step > 0 else (high - 1, low - 1)
        starts.append(d.pick(first, first - size))
        ends.append(d.pick(beyond, beyond - size if beyond < size else size + 5, (2**31 - 1) * step // abs(step)))
        # 3.0's beta and its release disagree on these, and write the same file. `indexing` draws their open ends.
        if RELEASE == (3, 0) and step < 0 and (ends[-1] == -1 or ends[-1] < -size):
            ends[-1] = 0
    return paddle.strided_slice(x, axes, d.numbers(starts), d.numbers(ends), d.numbers(steps))


def crop(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    offsets = [d.integer(0, size - 1) for size in shape]
    sizes = [d.pick(-1, d.integer(1, size - offset)) for size, offset in zip(shape, offsets, strict=True)]
    return paddle.crop(x, d.numbers(sizes), d.numbers(offsets))


def pad_image(d: Draw) -> Tensor:
    layout = d.pick("NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC")
    x, borders = d.x(d.integers(len(layout), 4, 6), d.pick(*FLOATS)), d.integers(2 * len(layout) - 4, 0, 3)
    mode = d.pick("constant", "reflect", "replicate", "circular")
    return F.pad(x, d.feed(borders, "int32") if d.flag(0.2) else borders, mode, d.real(), layout)


def arange(d: Draw) -> Tensor:
    dtype, sign = d.pick(*NUMBERS), d.pick(1, -1)
    start, length, step = d.integers(3, 1, 20) if "int" in dtype else (d.real(-2, 2), d.real(1, 9), d.real())
    return paddle.arange(*(d.number(value, dtype) for value in (start, start + sign * length, sign * step)), dtype)


def full(d: Draw) -> Tensor:
    dtype = d.pick(*EVERY_DTYPE)
    value = d.pick(d.real(-9, 9), -np.inf, 1e-9) if dtype in FLOATS else d.pick(0, 1, -7, 2**24 + 1)
    return paddle.full(d.numbers(d.any_shape()), d.number(value, dtype), dtype)


ANY_RANK = {
    "reshape": reshape,
    "unsqueeze": lambda d, x, s: paddle.unsqueeze(x, d.numbers(d.integers(d.integer(1, 2), -len(s) - 1, len(s)))),
    "flatten": lambda d, x, s: paddle.flatten(x, *d.pick((0, -1), sorted(d.integers(2, 0, max(len(s) - 1, 0))))),
    "transpose": lambda d, x, s: paddle.transpose(x, d.order(len(s))),
    "stack": lambda d, x, s: paddle.stack([x, paddle.ones_like(x), x][: d.integer(1, 3)], d.axis([*s, 1])),
    "tile": lambda d, x, s: paddle.tile(x, d.numbers(d.integers(d.integer(1, 4), 1, 3))),
    "shape": lambda d, x, s: [paddle.shape(x), paddle.numel(x), paddle.is_empty(x)],
    "full_like": lambda d, x, s: paddle.full_like(x, d.pick(0, 1, d.real(-9, 9)), d.pick(None, *EVERY_DTYPE)),
    "assign": lambda d, x, s: [paddle.assign(x), paddle.assign(d.values(d.shape(0, 3), d.pick(*EVERY_DTYPE)))],
    "broadcast_tensors": lambda d, x, s: paddle.broadcast_tensors([d.x(d.narrowed(s)).astype(x.dtype), x]),
}

WITH_AXES = {
    "slice": slice_,
    "strided_slice": strided_slice,
    "crop": crop,
    "flip": lambda d, x, s: paddle.flip(x, d.axes(s)),
    "roll": lambda d, x, s: paddle.roll(x, d.integers(len(axes := d.axes(s)), -7, 7), axes),
    "roll_flat": lambda d, x, s: paddle.roll(x, d.number(d.integer(-30, 30), "int64")),
    "unbind": lambda d, x, s: d.pick(paddle.unbind, paddle.unstack)(x, d.axis(s)),
    "repeat": lambda d, x, s: paddle.repeat_interleave(x, d.integer(1, 3), d.pick(None, d.axis(s))),
    "repeat_by_tensor": lambda d, x, s: paddle.repeat_interleave(x, d.index([s[axis := d.axis(s)]], 4), axis),
    "pad": lambda d, x, s: F.pad(x, d.integers(2 * len(s), 0, 2), value=d.real()),
    "diag_embed": lambda d, x, s: F.diag_embed(x, d.integer(-2, 2), *d.order(len(s) + 1)[:2]),
    "shape_arithmetic": lambda d, x, s: x.reshape([(size := paddle.shape(x))[-1], -1]).tile([size[0] * 2 - 1, 1]),
}

MATRICES = {
    "triangle": lambda d, x, s: d.pick(paddle.tril, paddle.triu)(x, d.integer(-3, 3)),
    "diagonal": lambda d, x, s: paddle.diagonal(x, d.integer(-2, 2), *d.order(len(s))[:2]),
}

RECIPES = {
    **on_input(EVERY_DTYPE, (0, 4), ANY_RANK, empty=0.08),
    **on_input(NUMBERS, (1, 4), WITH_AXES),
    **on_input(NUMBERS, (2, 4), MATRICES),
    **on_input(NUMBERS, (1, 2), {"diag": lambda d, x, s: paddle.diag(x, d.integer(-2, 2), d.integer(0, 2))}),
    **named(squeeze, concat, split, expand, pad_image, arange, full),
    "meshgrid": lambda d: paddle.meshgrid([d.x(d.shape(0, 1)) for _ in range(d.integer(2, 3))]),
    "eye": lambda d: paddle.eye(d.number(d.integer(1, 5)), d.pick(None, d.integer(1, 5)), d.pick(*NUMBERS)),
    "linspace": lambda d: paddle.linspace(d.real(-9, 9), d.real(-9, 9), d.number(d.integer(1, 12)), d.pick(*NUMBERS)),
    "logspace": lambda d: paddle.logspace(d.real(), d.real(), d.integer(1, 9), d.real(1, 4), d.pick(*FLOATS)),
    "triangle_indices": lambda d: d.pick(paddle.tril_indices, paddle.triu_indices)(
        *d.integers(2, 1, 5), d.integer(-1, 1)
    ),
    "uniform": lambda d: paddle.uniform(
        d.pick(d.any_shape(), [700]), d.pick(*FLOATS), -d.real(), d.real(), d.integer(1, 99)
    ),
    "gaussian": lambda d: paddle.tensor.random.gaussian(
        d.pick(d.any_shape(), [700]), d.real(), d.real(), d.integer(1, 99), d.pick(*FLOATS)
    ),
    "sequence_mask": lambda d: F.sequence_mask(d.index(d.shape(1, 2), 7) + 1, d.pick(None, 8), d.pick(*NUMBERS)),
}
