"""The tiled product behind convolutions and fully connected layers: its weights' layout, and its launches."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from ..context import DeviceContext
from ..plan import Launch, Plan, Tensor
from ..programs import Programs
from .registry import IDENTITY, POINT, ceil_div, round_up

_K_STEP = 32
# Row 8 j + 2 t + e of each 32 holds output 8 t + 2 j + e; see conv_mma.cl.
_MMA_ORDER = np.arange(32).reshape(4, 4, 2).swapaxes(0, 1).ravel()


@dataclass(frozen=True)
class Filter:
    """Weights on the device. `depth` and `n` count one group's inputs and outputs."""

    weights: cl.Buffer
    bias: cl.Buffer
    groups: int
    depth: int
    padded_depth: int
    n: int
    padded_k: int
    padded_n: int


def once_if_constant(send: Callable[[DeviceContext, Any], Filter]) -> Callable[[DeviceContext, Any], Filter]:
    """Spares each new shape's plan the work of finding an operator's weights again."""

    @functools.wraps(send)
    def remembered(context: DeviceContext, operator: Any) -> Filter:
        if operator in context.filters:
            return context.filters[operator]
        found = send(context, operator)
        weights = (names for slot, names in operator.inputs.items() if slot not in operator.data_slots)
        if all(name in context.constants for names in weights for name in names):
            context.filters[operator] = found
        return found

    return remembered


def padded_bias(
    context: DeviceContext, operator: Any, groups: int, n: int, padded_n: int, slot: str = "Bias"
) -> cl.Buffer:
    def build() -> np.ndarray:
        padded = np.zeros((groups, padded_n), np.float32)
        if operator.has_input(slot):
            padded[:, :n] = operator.input(slot).reshape(groups, n)
        return padded

    return context.weights(operator, ("bias", groups, n, padded_n), [slot], build)


def scaled(operator: Any, weights: np.ndarray) -> np.ndarray:
    """Float32 weights times WeightScale, where the first axis is the group and the last the group's output."""
    weights = weights.astype(np.float32, copy=False)
    if not operator.has_input("WeightScale"):
        return weights
    return weights * operator.input("WeightScale").astype(np.float32).reshape(
        len(weights), *[1] * (weights.ndim - 2), -1
    )


def send_filter(
    context: DeviceContext,
    operator: Any,
    slot: str,
    tag: object,
    shape: tuple[int, ...],
    weights: Callable[[], np.ndarray],
    bias: str = "Bias",
) -> Filter:
    """`weights()` gives a float32 array of `shape`, which is [group][tap][input][output]."""
    groups, taps, depth, n = shape
    tensor_cores = context.programs.tensor_cores
    padded_depth = round_up(depth, 8 if tensor_cores else 4)
    padded_k, padded_n = round_up(taps * padded_depth, _K_STEP), round_up(n, 128 if tensor_cores and n > 64 else 64)

    def build() -> np.ndarray:
        padded = np.zeros((groups, padded_k, padded_n), context.dtype)
        padded[:, : taps * padded_depth].reshape(groups, taps, padded_depth, -1)[:, :, :depth, :n] = context.stored(
            weights()
        )
        if not tensor_cores:
            return padded
        return padded.reshape(groups, -1, 32, padded_n // 32, 32)[..., _MMA_ORDER].transpose(0, 1, 3, 4, 2)

    buffer = context.weights(operator, (tag, shape), (slot, "WeightScale"), build)
    biases = padded_bias(context, operator, groups, n, padded_n, bias)
    return Filter(buffer, biases, groups, depth, padded_depth, n, padded_k, padded_n)


def channels_last(
    plan: Plan, x: Tensor, is_last: bool, groups: int = 1, padded_depth: int = 0, gate: Tensor | None = None
) -> Tensor:
    """`x` times `gate` as NHWC, copied if need be so that each group is `padded_depth` aligned channels."""
    images, height, width, channels = x.shape if is_last else (x.shape[0], *x.shape[2:], x.shape[1])
    depth = channels // groups
    padded_depth = padded_depth or round_up(depth, 4)
    if not is_last and (channels == 1 or height * width == 1) and x.is_dense:
        x, is_last = x.reshaped(images, height, width, channels), True
    if (
        is_last
        and gate is None
        and depth == padded_depth
        and x.alignment % math.gcd(8, padded_depth, 16 // x.item_size) == 0
    ):
        return x
    strides = x.strides()
    y = plan.temporary(images, height, width, groups * padded_depth)
    plan.launch(
        "repack",
        y.size // 4,
        x=x,
        gate=gate,
        y=y,
        count=y.size // 4,
        pixels=height * width,
        groups=groups,
        depth=depth,
        padded_depth=padded_depth,
        image_stride=strides[0],
        pixel_stride=strides[2] if is_last else 1,
        channel_stride=1 if is_last else strides[1],
    )
    return y


def conv_arguments(
    x: Tensor,
    filter: Filter,
    y: Tensor,
    windows: tuple[tuple[int, ...], ...] = (POINT, POINT),
    residual: Tensor | None = None,
    function: tuple[float, ...] = IDENTITY,
    residual_last: bool = False,
) -> dict[str, Any]:
    """For the kernels that take the Conv struct. The images are NHWC, and `x` comes from `channels_last`."""
    return {
        "x": x,
        "weights": filter.weights,
        "bias": filter.bias,
        "residual": residual and residual.narrowed(filter.n),
        "y": y.narrowed(filter.n),
        "partial": None,
        "m": math.prod(y.shape[:3]),
        "n": filter.n,
        "depth": filter.padded_depth,
        "groups": filter.groups,
        "padded_k": filter.padded_k,
        "padded_n": filter.padded_n,
        "splits": 1,
        "share": filter.padded_k,
        "height": x.shape[1],
        "width": x.shape[2],
        "out_height": y.shape[1],
        "out_width": y.shape[2],
        "rows": windows[0],
        "columns": windows[1],
        "activation": function,
        "residual_last": residual_last,
    }


def multiply(plan: Plan, arguments: dict[str, Any]) -> None:
    """Add the launches of a convolution, with the tile and the split of k that suit it."""
    m, n, k, groups, padded_n = (arguments[name] for name in ("m", "n", "padded_k", "groups", "padded_n"))
    tiles, ends = plan.programs.tiles, [arguments["y"], arguments["residual"]]
    unaligned = plan.programs.tensor_cores and any(end and end.alignment < 8 for end in ends)
    # Sizes within a factor of 1.41 share a tuning, so that a stream of new shapes soon needs no more trials.
    nominal_m = round(2 ** (round(2 * math.log2(m)) / 2))
    options = _options(plan.programs, nominal_m, n, k, groups, padded_n)
    problem = (
        nominal_m,
        n,
        k,
        groups,
        *arguments["rows"][:2],
        *arguments["columns"][:2],
        ends[1] is not None,
        unaligned,
    )
    partial = plan.storage(0)

    def launches(option: str) -> list[Launch]:
        name, splits = options[option]
        tile = tiles[name]
        items = (ceil_div(m, tile.m) * ceil_div(n, tile.n) * tile.threads, groups * splits)
        if splits == 1 and not unaligned:
            return [plan.call(name, items, (tile.threads, 1), **arguments)]
        partial.size = max(partial.size, 4 * splits * m * groups * padded_n)
        sums = Tensor(partial, (padded_n,), 0, padded_n, 4)
        split = arguments | {"partial": sums, "splits": splits, "share": round_up(ceil_div(k, splits), _K_STEP)}
        finish = plan.flat_call("conv_finish", m * groups * ceil_div(n, 4), **split)
        return [plan.call(name, items, (tile.threads, 1), **split), finish]

    plan.choose(" ".join(map(str, map(int, problem))), list(options), launches)


@functools.lru_cache(4096)
def _options(programs: Programs, m: int, n: int, k: int, groups: int, padded_n: int) -> dict[str, tuple[str, int]]:
    """(tile, splits) pairs that are worth a trial. Splitting k pays only while the device is not full."""
    cores, steps = programs.device.cores, k // _K_STEP
    options = {}
    for name, tile in programs.tiles.items():
        blocks = ceil_div(m, tile.m) * ceil_div(n, tile.n) * groups
        for wanted in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32):
            splits = ceil_div(steps, ceil_div(steps, wanted))
            worthwhile = steps >= 2 * splits and blocks * splits * tile.threads <= cores * 1024
            if padded_n % tile.n == 0 and (splits == 1 or worthwhile):
                options[f"{name}/{splits}"] = name, splits
    return options
