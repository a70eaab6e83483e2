"""A run of operators on the device: copies in, launches, copies out."""

from __future__ import annotations

import itertools
import time
from collections.abc import Hashable, Iterable, Set
from typing import Any

import numpy as np
import pyopencl as cl

from .._native.operator import Operator
from .._native.planned import Declined
from .._native.segment import Segment
from ..framework import LoDTensor, Variable
from ..framework.errors import blaming
from .context import DeviceContext, Resident
from .device import check_process
from .launcher import Launcher, seconds
from .lower import Unsupported
from .lower.arithmetic import check_ids
from .plan import Plan, Stage
from .transfers import Located, Output, Transfers

_PLANS_KEPT = 128
# More bytes than this, read while planning, are weights that may change. Each plan would hold a copy of them.
_SHAPE_BYTES = 4096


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
        self._plans: dict[Hashable, Transfers] = {}
        self.launcher = Launcher(context.programs)

    def run(self) -> None:
        check_process()
        context = self._context
        try:
            transfers = self.planned()
            arena = context.reserve(transfers.plan.arena_bytes)
            self.launcher.load(transfers.plan.calls, arena)
            if context.profile is None:
                self.copy_in(transfers, arena)
                self.launcher.enqueue(context.queue)
                self._copy_out(transfers, arena)
            else:
                self._run_timed(transfers, arena, context.profile)
        except cl.Error as error:
            raise context.device.failure(error) from None

    def planned(self) -> Transfers:
        """The plan for what the scope holds now."""
        key = self._key()
        if key not in self._plans and (self._context.low_memory or self._reads_weights()):
            self._plans.clear()
        transfers = self._plans[key] = self._plans.pop(key) if key in self._plans else self._make_plan()
        if len(self._plans) > _PLANS_KEPT:
            del self._plans[next(iter(self._plans))]
        return transfers

    def _reads_weights(self) -> bool:
        arrays = [getattr(variable._value, "_array", None) for variable in self._read_by_plan]
        return sum(array.nbytes for array in arrays if array is not None) > _SHAPE_BYTES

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
            key.append((array.shape, array.dtype, str(lod), self._context.resident(variable) is None))
        return tuple(key)

    def _make_plan(self) -> Transfers:
        steps, escaping = self._segment.outline()
        transfers = Transfers(Plan(self._context))
        for operator, arguments, results in steps:
            try:
                with blaming(f"operator {operator.type}"):
                    transfers.add_operator(operator, arguments, results)
            except Unsupported:
                raise Declined(operator) from None
        for variable, value, lod in escaping:
            transfers.add_output(variable, Located(*value), lod, variable in self._to_host, variable in self._staying)
        transfers.plan.finish()
        return transfers

    def copy_in(self, transfers: Transfers, arena: cl.Buffer) -> None:
        context = self._context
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

    def _copy_out(self, transfers: Transfers, arena: cl.Buffer) -> None:
        context = self._context
        results = [(variable, self._on_host(value), lod) for variable, value, lod in transfers.host_outputs]
        fresh = []
        for each in transfers.outputs:
            array = each.stand_in
            if each.staging is not None:
                array = np.empty(array.shape, np.float32)
                cl.enqueue_copy(context.queue, array, arena, src_offset=each.staging.byte_offset)
                fresh.append(array)
            if each.stays:
                self._leave_on_device(each, array, arena)
            results.append((each.variable, array, each.lod))
        for variable, array, lod in results:
            variable._value = tensor = LoDTensor(array)
            tensor._lod = lod
        context.fresh_arrays = fresh

    def _on_host(self, value: Located) -> np.ndarray:
        if isinstance(value.source, Variable):
            self._context.bring_home(value.source)
            return value.within(value.source._value._array)
        return np.empty(value.shape, value.dtype) if value.source is None else value.within(value.source)

    def _leave_on_device(self, output: Output, array: np.ndarray, arena: cl.Buffer) -> None:
        context, tensor = self._context, output.tensor
        size, old = tensor.size * tensor.item_size, context.residents.get(output.variable)
        buffer = old.buffer if old and old.buffer.size >= size else context.device.allocate(size)
        cl.enqueue_copy(context.queue, buffer, arena, byte_count=size, src_offset=tensor.byte_offset)
        context.residents[output.variable] = Resident(buffer, array, output.staging is not None)

    def _run_timed(self, transfers: Transfers, arena: cl.Buffer, profile: list[Any]) -> None:
        """Record copies by the host's clock, and each stage by the device's."""
        context = self._context

        def record_copy(name: str, variables: list[Variable], started: float) -> float:
            context.queue.finish()
            if variables:
                stage = Stage(name, {"Out": [",".join(variable.name for variable in variables)]}, method="opencl copy")
                profile.append(([stage], started, time.monotonic()))
            return time.monotonic()

        started = time.monotonic()
        self.copy_in(transfers, arena)
        sent = [each.variable for each in transfers.inputs if context.resident(each.variable) is None]
        started = record_copy("upload", sent, started)
        events = self.launcher.enqueue(context.timed_queue)
        context.timed_queue.finish()
        remaining = iter(events)
        for stage in transfers.plan.stages:
            if own := list(itertools.islice(remaining, len(stage.work))):
                start = started + (own[0].profile.start - events[0].profile.queued) * 1e-9
                profile.append(([stage], start, start + seconds(own)))
        started = time.monotonic()
        self._copy_out(transfers, arena)
        record_copy("download", [each.variable for each in transfers.outputs if each.staging], started)
