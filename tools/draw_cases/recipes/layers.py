"""Convolution, pooling, resizing, normalisation and recurrent layers."""

import math
from functools import partial
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn

from ..draw import FLOATS, Draw, Tensor
from ._tables import named

LAYOUTS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def image(d: Draw, rank: int, channels: int, layout: str, least: int = 5, dtype: str = "float32") -> Tensor:
    sizes = d.integers(rank, least, least + (4 if rank == 3 else 14))
    return d.x([d.integer(1, 3), *([*sizes, channels] if layout.endswith("C") else [channels, *sizes])], dtype)


def pick_layout(d: Draw, rank: int) -> str:
    return LAYOUTS[rank][d.flag(0.3)]


def window(d: Draw, rank: int, most: int) -> list[int]:
    return [d.integer(1, most)] * rank if d.flag(0.6) else d.integers(rank, 1, most)


def padding(d: Draw, rank: int, most: int) -> Any:
    return d.pick(0, d.integer(0, most), d.integers(rank, 0, most), d.integers(2 * rank, 0, most), "SAME", "VALID")


def convolution(rank: int, transposed: bool, grouping: str, d: Draw) -> Tensor:
    groups, inner, outer = {
        "dense": (1, d.width(), d.width()),
        "grouped": (d.integer(2, 4), d.integer(1, 9), d.integer(1, 9)),
        "depthwise": (d.width(), 1, d.pick(1, 1, 1, 2)),
    }[grouping]
    layout, dtype = pick_layout(d, rank), "float64" if d.flag(0.08) else "float32"
    kernel, strides = window(d, rank, 3 if rank == 3 else 5), window(d, rank, 3)
    dilations = window(d, rank, 2) if d.flag(0.3) else [1] * rank
    x = image(d, rank, groups * inner, layout, (max(kernel) - 1) * max(dilations) + 3, dtype)
    weight = d.weight([*([groups * inner, outer] if transposed else [groups * outer, inner]), *kernel], dtype)
    bias = d.weight([groups * outer], dtype) if d.flag() else None
    extra = {"output_padding": [d.integer(0, stride - 1) for stride in strides]} if transposed and d.flag() else {}
    convolve = getattr(F, f"conv{rank}d{'_transpose' * transposed}")
    return convolve(
        x, weight, bias, strides, padding(d, rank, 2), dilation=dilations, groups=groups, data_format=layout, **extra
    )


def conv2d_transpose_to_size(d: Draw) -> Tensor:
    sizes, stride = d.integers(2, 2, 7), d.integer(1, 3)
    goal = [(size - 1) * stride + 3 + d.integer(0, stride - 1) for size in sizes]
    return F.conv2d_transpose(d.x([1, 3, *sizes]), d.weight([3, 4, 3, 3]), stride=stride, output_size=d.numbers(goal))


def pooling(rank: int, kind: str, d: Draw) -> Tensor:
    layout = pick_layout(d, rank) if rank > 1 else "NCL"
    kernel = window(d, rank, 4)
    options = {"stride": window(d, rank, 3), "padding": padding(d, rank, min(kernel) // 2)}
    options |= {"exclusive": d.flag()} if kind == "avg" else {"return_mask": d.flag(0.2)}
    options |= {"data_format": layout} if rank > 1 else {}
    x = image(d, rank, d.width(), layout, dtype=d.pick(*FLOATS))
    return getattr(F, f"{kind}_pool{rank}d")(x, kernel, ceil_mode=d.flag(0.4), **options)


def adaptive_pooling(rank: int, kind: str, d: Draw) -> Tensor:
    layout = pick_layout(d, rank) if kind == "avg" and rank > 1 else LAYOUTS[rank][0]
    options = {"return_mask": d.flag()} if kind == "max" else {"data_format": layout} if rank > 1 else {}
    size = d.pick(1, d.integer(1, 7), d.integers(rank, 1, 7) if rank > 1 else 2)
    return getattr(F, f"adaptive_{kind}_pool{rank}d")(image(d, rank, d.width(), layout, 2), size, **options)


def interpolation(rank: int, mode: str, d: Draw) -> Tensor:
    layout = pick_layout(d, rank).replace("L", "W")
    scales = [d.pick(2.0, 0.5, 1.0, 3.0, d.real(0.5, 3)) for _ in range(rank)]
    goal = d.pick(
        lambda: {"size": d.numbers(d.integers(rank, 1, 20))},
        lambda: {"size": d.integers(rank, 1, 20)},
        lambda: {"scale_factor": d.pick(scales[0], scales)},
        lambda: {"scale_factor": d.feed(scales, "float32") if d.flag() else 2},
    )()
    options = {"align_corners": mode != "nearest" and d.flag(), "align_mode": d.integer(0, 1), "data_format": layout}
    return F.interpolate(
        image(d, rank, d.width(), layout, d.pick(1, 2, 2), d.pick(*FLOATS)), mode=mode, **goal, **options
    )


def normalize_batch(d: Draw, x: Tensor, channels: int, layout: str = "NCHW", dtype: str = "float32") -> Tensor:
    mean, scale, bias = (d.weight([channels], dtype) for _ in range(3))
    variance = d.weight([channels], dtype, (0.2, 2))
    return F.batch_norm(x, mean, variance, scale, bias, epsilon=d.pick(1e-5, 1e-3), data_format=layout)


def batch_norm(d: Draw) -> Tensor:
    rank, channels, dtype = d.integer(0, 3), d.width(), d.pick(*FLOATS)
    layout = pick_layout(d, rank) if rank else "NC"
    return normalize_batch(d, image(d, rank, channels, layout, 1, dtype), channels, layout, dtype)


def layer_norm(d: Draw) -> Tensor:
    inner, dtype = d.pick([d.width() + 2], [3, *d.shape(1, 2)]), d.pick(*FLOATS)
    scale, bias = (d.weight([math.prod(inner)], dtype) if d.flag(0.7) else None for _ in range(2))
    return F.layer_norm(d.x(d.shape(1, 2) + inner, dtype) + d.pick(0, 5), inner, scale, bias, d.pick(1e-5, 1e-12, 1e-3))


def group_norm(d: Draw) -> Tensor:
    groups, layout = d.integer(1, 4), pick_layout(d, 2)
    channels = groups * d.integer(1, 5)
    scale, bias = (nn.initializer.Normal() if d.flag(0.8) else False for _ in range(2))
    layer = nn.GroupNorm(groups, channels, d.pick(1e-5, 0.1), weight_attr=scale, bias_attr=bias, data_format=layout)
    return layer(image(d, 2, channels, layout))


def instance_norm(d: Draw) -> Tensor:
    channels = d.width()
    scale, bias = (d.weight([channels]), d.weight([channels])) if d.flag(0.7) else (None, None)
    return F.instance_norm(image(d, d.integer(1, 3), channels, "NCHW"), weight=scale, bias=bias, eps=d.pick(1e-5, 0.1))


def prelu(d: Draw) -> Tensor:
    rank, channels = d.integer(1, 3), d.width()
    layout = pick_layout(d, rank)
    return F.prelu(image(d, rank, channels, layout, 1), d.weight([d.pick(1, channels)]), layout)


def linear(d: Draw) -> Tensor:
    inner, outer = d.width(), d.width()
    return F.linear(d.x([*d.shape(0, 3), inner]), d.weight([inner, outer]), d.weight([outer]) if d.flag() else None)


def recurrent(kind: str, d: Draw) -> Tensor:
    batch, steps, inner, time_major = d.integer(1, 4), d.integer(1, 7), d.width(), d.flag()
    layer = getattr(nn, kind)(inner, d.width(), d.integer(1, 2), d.pick("forward", "bidirect"), time_major)
    layer.eval()
    lengths = d.feed([steps, *d.integers(batch - 1, 1, steps)], "int32") if d.flag() else None
    return layer(d.x([steps, batch, inner] if time_major else [batch, steps, inner]), sequence_length=lengths)


def viterbi_decode(d: Draw) -> Tensor:
    batch, steps, tags = d.integer(1, 4), d.integer(2, 7), d.integer(3, 6)
    lengths = d.feed(d.integers(batch, 1, steps), "int64")
    return paddle.text.viterbi_decode(d.x([batch, steps, tags]), d.weight([tags, tags]), lengths, d.flag())


RESIZE_MODES = {"linear": 1, "nearest": 2, "bilinear": 2, "bicubic": 2, "trilinear": 3}

RECIPES = {
    **{
        f"conv{rank}d{'_transpose' * transposed}_{grouping}": partial(convolution, rank, transposed, grouping)
        for rank in LAYOUTS
        for transposed in (False, True)
        for grouping in ("dense", "grouped", "depthwise")
    },
    **{
        f"{prefix}{kind}_pool{rank}d": partial(recipe, rank, kind)
        for prefix, recipe in (("", pooling), ("adaptive_", adaptive_pooling))
        for kind in ("avg", "max")
        for rank in LAYOUTS
    },
    **{f"interpolate_{mode}": partial(interpolation, rank, mode) for mode, rank in RESIZE_MODES.items()},
    "interpolate_nearest_3d": partial(interpolation, 3, "nearest"),
    **{kind.lower(): partial(recurrent, kind) for kind in ("LSTM", "GRU", "SimpleRNN")},
    **named(conv2d_transpose_to_size, batch_norm, layer_norm, group_norm, instance_norm, prelu, linear, viterbi_decode),
    "gather_tree": lambda d: F.gather_tree(d.x(s := d.integers(3, 2, 4), "int64"), d.x(s, "int64", (0, s[2] - 1))),
}
