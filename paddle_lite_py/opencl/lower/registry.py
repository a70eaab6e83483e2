"""The table of lowerings, and the forms that their arguments take."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ... import _native, ops
from ..._native.operator import registry
from ..context import DeviceContext
from ..plan import Plan, Tensor


class Unsupported(Exception):
    """There is no kernel for these inputs, so the operator runs on the CPU."""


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


Lower = Callable[[Plan, Any, Operands, Operands], None]


@dataclass(frozen=True)
class Lowering:
    """`heavy` work is worth a copy to the device. `programs` are those that it needs besides "movement"."""

    lower: Lower
    programs: tuple[str, ...]
    heavy: bool
    send_weights: Callable[[DeviceContext, Any], object] | None


LOWERINGS: dict[str, Lowering] = {}


def lowers(
    base: str,
    programs: tuple[str, ...] = (),
    heavy: bool = False,
    send_weights: Callable[[DeviceContext, Any], object] | None = None,
) -> Callable[[Lower], Lower]:
    """Use a function for every operator type whose class derives from `base`, given as "module.Class" of pyx/."""
    module, name = base.split(".")
    op_types = ops.types()
    base_class = getattr(importlib.import_module(f"{_native.__name__}.{module}"), name)

    def add(lower: Lower) -> Lower:
        for op_type in op_types:
            if issubclass(registry[op_type], base_class):
                LOWERINGS[op_type] = Lowering(lower, programs, heavy, send_weights)
        return lower

    return add


_ACTIVATION_FIELDS, _ACTIVATION_KINDS = ("kind", "a", "b", "low", "high", "scale", "shift"), 19
_LEVELS_FIELDS = ("factor", "low", "high", "step")
IDENTITY = (0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
POINT = (1, 1, 1, 0)


def activation(fields: Mapping[str, Any]) -> tuple[float, ...]:
    """The CPU's struct, which must not have gained a field or a kind that common.cl lacks."""
    if fields.keys() != {*_ACTIVATION_FIELDS, "levels"} or fields["kind"] >= _ACTIVATION_KINDS:
        raise Unsupported
    return *(fields[name] for name in _ACTIVATION_FIELDS), *(fields["levels"][name] for name in _LEVELS_FIELDS)


def window(fields: Mapping[str, int]) -> tuple[int, int, int, int]:
    return fields["kernel"], fields["stride"], fields["dilation"], fields["pad"]


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def round_up(count: int, step: int) -> int:
    return ceil_div(count, step) * step
