"""A run of operators on the device: copies in, launches, copies out."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from .._native.operator import Operator
from .._native.planned import Declined
from .._native.segment import Segment
from ..framework import LoD, LoDTensor, Variable
from .context import DeviceContext, Resident
from .device import check_process
from .lower import LOWERINGS, Operands, Unsupported
from .lower.arithmetic import check_ids
from .plan import Plan, Stage, Storage, Tensor

_PLANS_KEPT = 16
_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)


class _Located(NamedTuple):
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
class _Input:
    """`staging` is where the host's array goes: `tensor` itself, unless a kernel has to convert it."""

    variable: Variable
    tensor: Tensor
    staging: Tensor
    dtype: np.dtype


@dataclass(slots=True)
class _Output:
    """`staging` is its float32 form, if the host needs it. `stand_in` has its shape and no data."""

    variable: Variable
    tensor: Tensor
    staging: Tensor | None
    stays: bool
    stand_in: np.ndarray
    lod: LoD


class _Transfers:
    """Builds a plan from an outline, and records what has to be copied around its launches."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._context = plan, plan.context
        self.inputs: list[_Input] = []
        self.outputs: list[_Output] = []
        self.host_outputs: list[tuple[Variable, _Located, LoD]] = []
        self.lookups: list[tuple[Operator, _Located, int]] = []
        self._storages: dict[object, Storage] = {}

    def add_operator(self, operator: Any, arguments: Mapping[str, list[Any]], results: Mapping[str, list[Any]]) -> None:
        inputs = {slot: [self._tensor(_Located(*v), slot) for v in values] for slot, values in arguments.items()}
        outputs = {slot: [self._tensor(_Located(*v), slot) for v in values] for slot, values in results.items()}
        if "Ids" in arguments:
            self.lookups.append((operator, _Located(*arguments["Ids"][0]), inputs["W"][0].shape[0]))
        self.plan.stages.append(Stage(operator.type, operator.outputs, operator.flops))
        LOWERINGS[operator.type].lower(self.plan, operator, Operands(inputs), Operands(outputs))

    def add_output(self, variable: Variable, value: _Located, lod: LoD, to_host: bool, stays: bool) -> None:
        if value.source is not None or 0 in value.shape:
            self.host_outputs.append((variable, value, lod))
            return
        plan, tensor = self.plan, self._tensor(value, "")
        staging = tensor if to_host else None
        if to_host and plan.programs.half:
            staging = plan.temporary(tensor.size, item_size=4)
            plan.stages.append(Stage("widen", {"Out": [variable.name]}))
            plan.launch("widen", -(-tensor.size // 4), x=tensor.reshaped(tensor.size), y=staging, count=tensor.size)
        for each in (tensor if stays else None, staging):
            if each is not None:
                plan.keep(each.storage, math.inf)
        self.outputs.append(_Output(variable, tensor, staging, stays, np.broadcast_to(np.float32(0), value.shape), lod))

    def _tensor(self, value: _Located, slot: str) -> Tensor:
        # Ids are the only integers, and must come from the host, which checks them.
        if value.source is None if slot == "Ids" else value.dtype != _FLOAT32:
            raise Unsupported
        dtype = _INT32 if slot == "Ids" else self._context.dtype
        if value.root not in self._storages:
            self._storages[value.root] = self._storage(value, dtype)
        return Tensor(self._storages[value.root], value.shape, value.at, value.pitch, dtype.itemsize)

    def _storage(self, value: _Located, dtype: np.dtype) -> Storage:
        plan, context, source = self.plan, self._context, value.source
        convert: Callable[[np.ndarray], np.ndarray] = _as_ids if dtype == _INT32 else context.stored
        if isinstance(source, np.ndarray):
            return Storage(source.nbytes, plan.table(convert(source)))
        if source is not None and source.name in context.constants:
            return Storage(0, context.upload(dtype, [source.name], lambda: convert(np.asarray(source._value))))
        staging = tensor = plan.temporary(value.root_size, item_size=dtype.itemsize)
        if source is not None and value.root_size:
            if dtype == np.float16 and context.resident(source) is None:
                staging = plan.temporary(tensor.size, item_size=4)
                plan.stages.append(Stage("narrow", {"Out": [source.name]}))
                plan.launch("narrow", -(-tensor.size // 4), x=staging, y=tensor, count=tensor.size)
            plan.keep(staging.storage, -1)
            self.inputs.append(_Input(source, tensor, staging, _INT32 if dtype == _INT32 else _FLOAT32))
        return tensor.storage


def _as_ids(array: np.ndarray) -> np.ndarray:
    return array.astype(_INT32)


class DeviceSegment:
    """Runs as Segment does. Of the escaping variables, the host gets `to_host`, and `staying` remain on the device."""

    def __init__(
        self,
        operators: Iterable[Operator],
        at_plan_time: Iterable[Operator],
        to_host: Set[Variable],
        staying: Set[Variable],
        context: DeviceContext,
    ) -> None:
        self._segment = Segment(operators, at_plan_time, {*to_host, *staying}, context.outline_context)
        self._to_host, self._staying, self._context = to_host, staying, context
        data, self._read_by_plan = self._segment.sources()
        self._data = [variable for variable in data if variable.name not in context.constants]
        self._plans: dict[Hashable, _Transfers] = {}

    def run(self) -> None:
        check_process()
        try:
            transfers = self.planned()
            profile = self._context.profile
            started = time.monotonic()
            self.copy_in(transfers)
            if profile is None:
                transfers.plan.enqueue()
            else:
                self._record("upload", [each.variable for each in transfers.inputs], started)
                self._launch_timed(transfers.plan, profile)
                started = time.monotonic()
            self._copy_out(transfers)
            if profile is not None:
                self._record("download", [each.variable for each in transfers.outputs], started)
        except cl.Error as error:
            raise self._context.device.failure(error) from None

    def planned(self) -> _Transfers:
        """The plan for what the scope holds now, bound to the arena."""
        key = self._key()
        transfers = self._plans.pop(key, None) or self._make_plan()
        self._plans[key] = transfers
        if len(self._plans) > _PLANS_KEPT:
            del self._plans[next(iter(self._plans))]
        if transfers.plan.arena is None or transfers.plan.arena is not self._context.device_arena:
            transfers.plan.bind(self._context.reserve(transfers.plan.arena_bytes))
        return transfers

    def _key(self) -> Hashable:
        key: list[Hashable] = []
        for variable in self._read_by_plan:
            self._context.bring_home(variable)
            array = getattr(variable._value, "_array", None)
            key.append(None if array is None else array.tobytes())
        for variable in (*self._data, *self._read_by_plan):
            array = getattr(variable._value, "_array", None)
            if array is None:
                # Planning says what is wrong.
                return None
            lod = variable._value._lod
            key.append((array.shape, array.dtype, lod and str(lod) or None, self._context.resident(variable) is None))
        return tuple(key)

    def _make_plan(self) -> _Transfers:
        steps, escaping = self._segment.outline()
        transfers = _Transfers(Plan(self._context))
        for operator, arguments, results in steps:
            try:
                transfers.add_operator(operator, arguments, results)
            except Unsupported:
                raise Declined(operator) from None
        for variable, value, lod in escaping:
            transfers.add_output(variable, _Located(*value), lod, variable in self._to_host, variable in self._staying)
        transfers.plan.lay_out()
        return transfers

    def copy_in(self, transfers: _Transfers) -> None:
        context, arena = self._context, transfers.plan.arena
        for operator, ids, rows in transfers.lookups:
            check_ids(operator, self._on_host(ids), rows)
        for each in transfers.inputs:
            offset, resident = each.staging.byte_offset, context.resident(each.variable)
            if resident is None:
                array = np.ascontiguousarray(each.variable._value._array, each.dtype)
                cl.enqueue_copy(context.queue, arena, array, dst_offset=offset)
            else:
                size = each.tensor.storage.size
                cl.enqueue_copy(context.queue, arena, resident.buffer, byte_count=size, dst_offset=offset)

    def _copy_out(self, transfers: _Transfers) -> None:
        context, arena = self._context, transfers.plan.arena
        results = [(variable, self._on_host(value), lod) for variable, value, lod in transfers.host_outputs]
        fresh = []
        for each in transfers.outputs:
            array = each.stand_in
            if each.staging is not None:
                array = np.empty(array.shape, _FLOAT32)
                cl.enqueue_copy(context.queue, array, arena, src_offset=each.staging.byte_offset)
                fresh.append(array)
            if each.stays:
                self._leave_on_device(each, array, arena)
            results.append((each.variable, array, each.lod))
        for variable, array, lod in results:
            variable._value = tensor = LoDTensor(array)
            tensor._lod = lod
        context.fresh_arrays = fresh

    def _on_host(self, value: _Located) -> np.ndarray:
        if isinstance(value.source, Variable):
            self._context.bring_home(value.source)
            return value.within(value.source._value._array)
        return np.empty(value.shape, value.dtype) if value.source is None else value.within(value.source)

    def _leave_on_device(self, output: _Output, array: np.ndarray, arena: cl.Buffer | None) -> None:
        context, tensor = self._context, output.tensor
        size, old = tensor.size * tensor.item_size, context.residents.get(output.variable)
        buffer = old.buffer if old and old.buffer.size >= size else context.device.allocate(size)
        cl.enqueue_copy(context.queue, buffer, arena, byte_count=size, src_offset=tensor.byte_offset)
        context.residents[output.variable] = Resident(buffer, array, output.staging is not None)

    def _record(self, name: str, variables: list[Variable], started: float) -> None:
        self._context.queue.finish()
        if variables and self._context.profile is not None:
            stage: Any = Stage(name, {"Out": [variables[0].name]}, method="opencl copy")
            self._context.profile.append(([stage], started, time.monotonic()))

    def _launch_timed(self, plan: Plan, profile: list[Any]) -> None:
        """Record each stage by the device's own clock."""
        queue, started = self._context.timed_queue, time.monotonic()
        stages = [stage for stage in plan.stages if stage.calls]
        events = [[cl.enqueue_nd_range_kernel(queue, *call) for call in stage.calls] for stage in stages]
        queue.finish()
        for stage, own in zip(stages, events, strict=True):
            start = started + (own[0].profile.start - events[0][0].profile.queued) * 1e-9
            profile.append(([stage], start, start + sum(e.profile.end - e.profile.start for e in own) * 1e-9))
