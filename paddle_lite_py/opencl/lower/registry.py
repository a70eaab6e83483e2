"""The table of lowerings, and the forms that their arguments take."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._native.block import is_plannable
from ..._native.formulas import KINDS
from ..._native.operator import Operator
from ..context import DeviceContext
from ..plan import Plan, Tensor


class Unsupported(Exception):
    """There is no kernel for these inputs, so the operator runs on the CPU whenever it meets them."""


class Operands:
    """An operator's inputs or outputs, by slot."""

    def __init__(self, slots: Mapping[str, list[Tensor]]) -> None:
        self._slots = slots
        self.unused = {slot for slot, tensors in slots.items() if tensors}

    def all(self, slot: str) -> list[Tensor]:
        self.unused.discard(slot)
        return self._slots.get(slot, [])

    def __getitem__(self, slot: str) -> Tensor:
        return self.all(slot)[0]

    def get(self, slot: str) -> Tensor | None:
        return next(iter(self.all(slot)), None)

    def dense(self, slot: str) -> Tensor:
        if not self[slot].is_dense:
            raise Unsupported
        return self[slot]


# It takes a plan, the operator, its inputs and its outputs, and then a keyword for each of its parameters.
Lower = Callable[..., None]
# One of an operator's structs, or a struct within it.
Struct = Mapping[str, Any]


@dataclass(frozen=True)
class Lowering:
    """`heavy` work is worth a copy to the device. `programs` are those that it needs besides "movement"."""

    lower: Lower
    programs: tuple[str, ...]
    heavy: bool
    send_weights: Callable[[DeviceContext, Any], object] | None


_LOWERINGS: dict[type, Lowering] = {}


def lowers(
    base: type[Operator],
    programs: tuple[str, ...] = (),
    heavy: bool = False,
    send_weights: Callable[[DeviceContext, Any], object] | None = None,
) -> Callable[[Lower], Lower]:
    """Use a function for every operator whose class derives from `base`."""

    def add(function: Lower) -> Lower:
        _LOWERINGS[base] = Lowering(function, programs, heavy, send_weights)
        return function

    return add


def lowering_of(operator: Operator) -> Lowering | None:
    if not is_plannable(operator):
        return None
    # Only the CPU's int8 kernels have these.
    if operator.input_vars("PostScale") or operator.input_vars("PostShift") or "input_range" in operator.attrs:
        return None
    return next((_LOWERINGS[base] for base in type(operator).__mro__ if base in _LOWERINGS), None)


def lower(plan: Plan, operator: Operator, inputs: Operands, outputs: Operands) -> None:
    """Each field of each struct is passed by name, so that one which a lowering has not heard of is a TypeError."""
    lowering = lowering_of(operator)
    if lowering is None:
        raise Unsupported
    lowering.lower(plan, operator, inputs, outputs, **_parameters(operator))


def _parameters(operator: Operator) -> Struct:
    parameters = getattr(operator, "parameters", {})
    if isinstance(parameters, list):
        parameters = {"structs": parameters}
    if hasattr(operator, "formats"):
        parameters["formats"] = Formats(**operator.formats)
    return parameters


class Formats(NamedTuple):
    input_channels_last: bool
    result_channels_last: bool


class Window(NamedTuple):
    kernel: int
    stride: int
    dilation: int
    pad: int


class Loop(NamedTuple):
    """`strides` has a list for the result, and one for each input."""

    rank: int
    dims: list[int]
    strides: list[list[int]]


IDENTITY = (KINDS["kIdentity"], 1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
POINT = Window(1, 1, 1, 0)


def packed_activation(
    *, kind: int, a: float, b: float, low: float, high: float, scale: float, shift: float, levels: Struct
) -> tuple[float, ...]:
    """The Activation of common.cl."""
    return kind, a, b, low, high, scale, shift, *_packed_levels(**levels)


def _packed_levels(*, factor: float, low: float, high: float, step: float) -> tuple[float, ...]:
    return factor, low, high, step


def packed_finish(*, activation: Struct, residual_last: bool) -> tuple[tuple[float, ...], bool]:
    return packed_activation(**activation), residual_last


def extents(*, rank: int, dims: list[int]) -> tuple[int, ...]:
    return tuple(dims[:rank])


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def round_up(count: int, step: int) -> int:
    return ceil_div(count, step) * step
