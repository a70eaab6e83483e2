"""Lay weights out for the kernels, and send them to the device."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyopencl as cl

from ..framework import Variable
from ..framework.access import array_in
from .programs import Programs

# K_UNIT of kernels/arguments.cl.
_K_UNIT = 32
_WIDEST_TILE = 64
# Row 8 j + 2 t + e of each 32 holds output 8 t + 2 j + e; see conv_mma.cl.
_MMA_ORDER = np.arange(32).reshape(4, 4, 2).swapaxes(0, 1).ravel()
_LARGEST_HALF = np.finfo(np.float16).max


@dataclass(frozen=True)
class Filter:
    """`depth` and `n` count one group's inputs and outputs. `buffer` holds the bias, and then the weights."""

    buffer: cl.Buffer
    groups: int
    depth: int
    padded_depth: int
    n: int
    padded_k: int
    padded_n: int
    is_depthwise: bool = False


@dataclass(frozen=True)
class Cells:
    """The weights of a recurrent layer's directions, one after another. Places count floats, and 0 is for none."""

    buffer: cl.Buffer
    floats_of_a_direction: int
    recurrent_n: int
    second_at: int
    peepholes_at: int


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _scaled(operator: Any, weights: np.ndarray) -> np.ndarray:
    """Float32 weights times WeightScale, where the first axis is the group and the last the group's output."""
    weights = weights.astype(np.float32, copy=False)
    if not operator.has_input("WeightScale"):
        return weights
    scale = operator.input("WeightScale").astype(np.float32)
    return weights * scale.reshape(len(weights), *[1] * (weights.ndim - 2), -1)


def _bias_of(operator: Any) -> np.ndarray | None:
    return cast(np.ndarray | None, operator.optional_input("Bias"))


def _padded_bias(bias: np.ndarray | None, groups: int, n: int, padded_n: int) -> np.ndarray:
    padded = np.zeros((groups, padded_n), np.float32)
    if bias is not None:
        padded[:, :n] = bias.reshape(groups, n)
    return padded


def _joined(bias: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As one array of the weights' type."""
    joined = np.empty(bias.nbytes // weights.itemsize + weights.size, weights.dtype)
    joined[: -weights.size] = bias.ravel().view(weights.dtype)
    joined[-weights.size :].reshape(weights.shape)[...] = weights
    return joined


def _bias_row(layer: Any) -> np.ndarray:
    n = layer.matrix.shape[1]
    return np.zeros(n, np.float32) if layer.bias is None else cast(np.ndarray, layer.bias[:n])


def _in_whole_vectors(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)]).astype(np.float32).ravel()


def _parts_of_cell(cell: Any) -> list[np.ndarray]:
    """The recurrent matrix, the second one and the peepholes, as kernels/sequences.cl reads them. Any may be empty."""
    parts = [np.zeros((0, 0))] * 3
    for position, layer in enumerate((cell.recurrent, cell.second)):
        if layer is not None:
            parts[position] = np.vstack([_bias_row(layer), layer.matrix])
    if cell.peepholes is not None:
        parts[2] = cell.peepholes[None]
    return [_in_whole_vectors(part) for part in parts]


class Weights:
    """What is made from `constants` alone goes up once, and is kept in `shared` for all clones."""

    def __init__(self, programs: Programs, constants: Set[str], shared: dict[object, object]) -> None:
        self._programs, self._constants, self._shared = programs, constants, shared
        self._dtype = np.dtype(np.float16 if programs.half else np.float32)

    def constant(self, variable: Variable) -> cl.Buffer | None:
        """As it is, if it holds floats."""
        array = array_in(variable)
        if array is None or array.dtype != np.float32 or not 0 < array.nbytes <= self._programs.device.largest_buffer:
            return None
        return self._send("constant", [variable.name], lambda: self._stored(array))

    def vector(self, operator: Any, slot: str) -> cl.Buffer | None:
        if not operator.has_input(slot):
            return None
        return self._from_slots(operator, "vector", [slot], lambda: operator.input(slot).astype(np.float32))

    def coefficients(self, operator: Any) -> tuple[cl.Buffer, cl.Buffer, int]:
        """Factors, shifts, and their number."""

        def send(values: np.ndarray) -> cl.Buffer:
            # They depend on attributes as well as on weights, so they are known by their bytes.
            return self._from_slots(operator, values.tobytes(), operator.weight_slots, lambda: self._stored(values))

        factors, shifts = operator.float_coefficients()
        return send(factors), send(shifts), min(factors.size, shifts.size)

    def matrix(self, operator: Any) -> Filter:
        matrix = operator.matrix()[None, None]
        tag = ("matrix", matrix.strides)
        return self._filter(operator, tag, matrix.shape, lambda: _scaled(operator, matrix), _bias_of(operator))

    def side_by_side(self, operator: Any, layers: Sequence[Any]) -> Filter:
        """One product for layers of a sequence operator that have the same input."""
        bias = np.concatenate([_bias_row(layer) for layer in layers])
        tag, shape = (operator.type, layers[0].tag), (1, 1, len(layers[0].matrix), len(bias))
        return self._filter(operator, tag, shape, lambda: np.hstack([layer.matrix for layer in layers]), bias)

    def cells(self, operator: Any, directions: Sequence[Any]) -> Cells:
        """They stay float32, since an error in them would grow with each step."""
        first = directions[0]

        def build() -> np.ndarray:
            return np.concatenate([part for cell in directions for part in _parts_of_cell(cell)])

        recurrent, second, peepholes = map(len, _parts_of_cell(first))
        tag = (operator.type, first.recurrent.tag, len(directions), peepholes)
        buffer = self._from_slots(operator, tag, operator.weight_slots, build)
        n, total = first.recurrent.matrix.shape[1], recurrent + second + peepholes
        return Cells(buffer, total, n, second and recurrent, peepholes and recurrent + second)

    def convolution(self, operator: Any, groups: int) -> Filter:
        if operator.input("Filter").shape[:2] == (groups, 1):
            return self._depthwise(operator)
        return self._dense(operator, groups)

    def plain_layer(self, operator: Any) -> Filter:
        """A convolution's, but never laid out for tensor cores."""
        return self._dense(operator, 1, is_plain=True)

    def transposed_convolution(self, operator: Any, groups: int) -> tuple[Filter, cl.Buffer]:
        """As a 1x1 convolution that gives each pixel's product with every tap, and the bias that is added later."""
        iohw = operator.input("Filter")
        inputs, outputs, height, width = iohw.shape
        padded = _round_up(outputs, 8)
        shape = (groups, 1, inputs // groups, height * width * padded)

        def weights() -> np.ndarray:
            by_tap = _scaled(operator, iohw.reshape(groups, -1, outputs, height * width).swapaxes(2, 3))
            return np.pad(by_tap, [(0, 0), (0, 0), (0, 0), (0, padded - outputs)]).reshape(shape)

        bias = _padded_bias(_bias_of(operator), groups, outputs, padded)
        sent_bias = self._from_slots(operator, ("bias", *bias.shape), ["Bias"], lambda: bias)
        return self._filter(operator, "transposed", shape, weights, None), sent_bias

    def _dense(self, operator: Any, groups: int, is_plain: bool = False) -> Filter:
        oihw = operator.input("Filter")
        outputs, depth, height, width = oihw.shape
        by_group = oihw.reshape(groups, outputs // groups, depth, height * width).transpose(0, 3, 2, 1)
        bias = _bias_of(operator)
        return self._filter(operator, "conv", by_group.shape, lambda: _scaled(operator, by_group), bias, is_plain)

    def _depthwise(self, operator: Any) -> Filter:
        """Weights are [tap][channel]."""
        oihw = operator.input("Filter")
        channels, taps, padded = len(oihw), oihw[0].size, _round_up(len(oihw), 4)

        def build() -> np.ndarray:
            by_tap = _scaled(operator, oihw.reshape(channels, taps).T[None])[0]
            weights = self._stored(np.pad(by_tap, [(0, 0), (0, padded - channels)]))
            return _joined(_padded_bias(_bias_of(operator), 1, channels, padded), weights)

        sent = self._from_slots(operator, "depthwise", operator.weight_slots, build)
        return Filter(sent, 1, channels, padded, channels, taps, padded, is_depthwise=True)

    def _filter(
        self,
        operator: Any,
        tag: Hashable,
        shape: tuple[int, ...],
        weights: Callable[[], np.ndarray],
        bias: np.ndarray | None,
        is_plain: bool = False,
    ) -> Filter:
        """`weights()` gives a float32 array of `shape`, which is [group][tap][input][output]."""
        groups, taps, depth, n = shape
        for_tensor_cores = self._programs.tensor_cores and not is_plain
        padded_depth = _round_up(depth, 8 if for_tensor_cores else 4)
        padded_k = _round_up(taps * padded_depth, _K_UNIT)
        padded_n = _round_up(n, _WIDEST_TILE)

        def build() -> np.ndarray:
            padded = np.zeros((groups, padded_k, padded_n), self._dtype)
            by_tap = padded[:, : taps * padded_depth].reshape(groups, taps, padded_depth, -1)
            by_tap[:, :, :depth, :n] = self._stored(weights())
            if for_tensor_cores:
                padded = padded.reshape(groups, -1, 32, padded_n // 32, 32)[..., _MMA_ORDER].transpose(0, 1, 3, 4, 2)
            return _joined(_padded_bias(bias, groups, n, padded_n), padded)

        sent = self._from_slots(operator, (tag, shape, for_tensor_cores), operator.weight_slots, build)
        return Filter(sent, groups, depth, padded_depth, n, padded_k, padded_n)

    def _stored(self, array: np.ndarray) -> np.ndarray:
        """In the type of the device's tensors, where half saturates as it does for inputs."""
        if self._programs.half:
            array = np.clip(array, -_LARGEST_HALF, _LARGEST_HALF)
        return array.astype(self._dtype, copy=False)

    def _from_slots(
        self, operator: Any, tag: Hashable, slots: Iterable[str], build: Callable[[], np.ndarray]
    ) -> cl.Buffer:
        return self._send(tag, [name for slot in slots for name in operator.inputs.get(slot, ())], build)

    def _send(self, tag: Hashable, names: list[str], build: Callable[[], np.ndarray]) -> cl.Buffer:
        upload = self._programs.device.upload
        if not all(name in self._constants for name in names):
            return upload(build())
        key = ("opencl", tag, *names)
        if key not in self._shared:
            self._shared.setdefault(key, upload(build()))
        return cast(cl.Buffer, self._shared[key])
