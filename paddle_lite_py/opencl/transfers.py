"""Turn a segment's outline into a plan, and work out what has to be copied around it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._native.operator import Operator
from ..framework import LoD, Variable
from ..framework.access import held_by
from .crossings import Need
from .lower import Operands, Unsupported, lower
from .plan import Plan, Stage, Storage, Tensor

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)


class Located(NamedTuple):
    """A value of `Segment.outline`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    at: int
    pitch: int
    root: object
    root_size: int
    source: Variable | np.ndarray | None

    def within(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(-1)[self.at : self.at + math.prod(self.shape)].reshape(self.shape)


@dataclass(slots=True)
class Input:
    """`staging` is where the host's array goes: `tensor` itself, unless a kernel has to convert it."""

    variable: Variable
    tensor: Tensor
    staging: Tensor
    dtype: np.dtype


@dataclass(slots=True)
class Output:
    """`staging` is its float32 form, if the host needs it. `stand_in` has its shape and no data."""

    variable: Variable
    tensor: Tensor
    staging: Tensor | None
    need: Need
    stand_in: np.ndarray
    lod: LoD


class Transfers:
    """A plan, with its inputs, its outputs, and the outputs that the host has without it."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._context = plan, plan.context
        self.inputs: list[Input] = []
        self.outputs: list[Output] = []
        self.host_outputs: list[tuple[Variable, Located, LoD]] = []
        self.lookups: list[tuple[Operator, Located, int]] = []
        self._storages: dict[object, Storage] = {}

    def add_operator(self, operator: Any, arguments: Mapping[str, list[Any]], results: Mapping[str, list[Any]]) -> None:
        if operator.method == "numpy":
            raise Unsupported
        inputs, outputs = self._operands(arguments), self._operands(results)
        if "Ids" in arguments:
            self.lookups.append((operator, Located(*arguments["Ids"][0]), inputs["W"].shape[0]))
        self.plan.stages.append(Stage(operator.type, operator.outputs, operator.flops))
        lower(self.plan, operator, inputs, outputs)
        # The CPU's operator takes or gives something that the kernel knows nothing of.
        if inputs.unused or outputs.unused:
            raise Unsupported

    def add_output(self, variable: Variable, value: Located, lod: LoD, need: Need) -> None:
        if value.source is not None or 0 in value.shape:
            self.host_outputs.append((variable, value, lod))
            return
        plan, tensor = self.plan, self._tensor(value, "")
        to_host, stays = need is not Need.DEVICE, Need.DEVICE in need
        staging = tensor if to_host else None
        if to_host and plan.programs.half:
            staging = plan.temporary(tensor.size, item_size=4)
            plan.stages.append(Stage("widen", {"Out": [variable.name]}))
            plan.launch("widen", -(-tensor.size // 4), x=tensor.reshaped(tensor.size), y=staging, count=tensor.size)
        for each in (tensor if stays else None, staging):
            if each is not None:
                plan.keep(each.storage, math.inf)
        self.outputs.append(Output(variable, tensor, staging, need, np.broadcast_to(np.float32(0), value.shape), lod))

    def _operands(self, slots: Mapping[str, list[Any]]) -> Operands:
        return Operands({slot: [self._tensor(Located(*v), slot) for v in values] for slot, values in slots.items()})

    def _tensor(self, value: Located, slot: str) -> Tensor:
        # Ids are the only integers, and must come from the host, which checks them.
        if value.source is None if slot == "Ids" else value.dtype != _FLOAT32:
            raise Unsupported
        dtype = _INT32 if slot == "Ids" else self._context.dtype
        if value.root not in self._storages:
            self._storages[value.root] = self._storage(value, dtype)
        return Tensor(self._storages[value.root], value.shape, value.at, value.pitch, dtype.itemsize)

    def _storage(self, value: Located, dtype: np.dtype) -> Storage:
        plan, context, source = self.plan, self._context, value.source
        convert: Callable[[np.ndarray], np.ndarray] = _as_ids if dtype == _INT32 else context.stored
        if isinstance(source, np.ndarray):
            return Storage(source.nbytes, plan.table(convert(source)))
        if source is not None and source.name in context.constants:
            return Storage(0, context.upload(dtype, [source.name], lambda: convert(np.asarray(held_by(source)))))
        staging = tensor = plan.temporary(value.root_size, item_size=dtype.itemsize)
        if source is not None and value.root_size:
            if dtype == np.float16 and context.resident(source) is None:
                staging = plan.temporary(tensor.size, item_size=4)
                plan.stages.append(Stage("narrow", {"Out": [source.name]}))
                plan.launch("narrow", -(-tensor.size // 4), x=staging, y=tensor, count=tensor.size)
            plan.keep(staging.storage, -1)
            self.inputs.append(Input(source, tensor, staging, _INT32 if dtype == _INT32 else _FLOAT32))
        return tensor.storage


def _as_ids(array: np.ndarray) -> np.ndarray:
    return array.astype(_INT32)
