"""A run of operators on the device: copies in, launches, copies out."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Hashable, Iterator, Mapping, Set
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from .._native.cell import Cells
from .._native.operator import Operator
from .._native.segment import Segment, new_result
from ..framework import Error, LoDTensor, Variable
from ..framework.access import array_in, held_by, hold, lod_of, tensor_of
from .context import DeviceContext, Resident
from .crossings import Need
from .detour import Detour
from .device import check_process
from .launcher import Launcher, seconds
from .lower import Unsupported
from .lower.arithmetic import check_ids
from .plan import Plan, Stage
from .transfers import Located, Output, Transfers

_PLANS_KEPT = 128
# More bytes than this, read while planning, are weights that may change. Each plan would hold a copy of them.
_SHAPE_BYTES = 4096
_NOTHING_TO_HOLD = contextlib.nullcontext()


@contextlib.contextmanager
def _holding(values: Mapping[Variable, LoDTensor]) -> Iterator[None]:
    before = {variable: held_by(variable) for variable in values}
    try:
        for variable, value in values.items():
            hold(variable, value)
        yield
    finally:
        for variable, value in before.items():
            hold(variable, value)


class DeviceSegment:
    """Runs as Segment does, but through the scope. `needs` says where each variable that outlasts it is read."""

    # What a profile shows for one that launched nothing.
    type, method = "view", "opencl"
    outputs: Mapping[str, list[str]] = {}

    def __init__(
        self,
        operators: list[Operator],
        at_plan_time: Set[Operator],
        needs: Mapping[Variable, Need],
        context: DeviceContext,
    ) -> None:
        self._operators, self._needs, self._context = operators, needs, context
        self._at_plan_time = {operator for operator in operators if operator in at_plan_time}
        self._segment = Segment(operators, at_plan_time, Cells(context.constants), context)
        self.reads, self._read_by_plan = self._segment.sources()
        self._plans: dict[Hashable, Transfers | Detour] = {}
        # Inputs for which the same operators have no kernel share a detour.
        self._detours: WeakValueDictionary[frozenset[Operator], Detour] = WeakValueDictionary()
        self.launcher = Launcher(context.programs)

    def run(self) -> None:
        check_process()
        try:
            planned = self.planned()
            if isinstance(planned, Detour):
                planned.run()
            else:
                self._launch(planned)
        except cl.Error as error:
            raise self._context.device.failure(error) from None

    def _launch(self, transfers: Transfers) -> None:
        context = self._context
        arena = context.reserve(transfers.plan.arena_bytes)
        self.launcher.load(transfers.plan.calls, arena)
        if context.profile is None:
            self.copy_in(transfers, arena)
            self.launcher.enqueue(context.queue)
            self._copy_out(transfers, arena)
        else:
            self._run_timed(transfers, arena, context.profile)

    def planned(self) -> Transfers | Detour:
        """The plan for what the scope holds now."""
        key = self._key()
        if key not in self._plans and (self._context.low_memory or self._reads_weights()):
            self._plans.clear()
        planned = self._plans.pop(key, None)
        if planned is None:
            planned = self._detour(frozenset(self._operators)) if key is None else self._make_plan()
        self._plans[key] = planned
        if len(self._plans) > _PLANS_KEPT:
            del self._plans[next(iter(self._plans))]
        return planned

    def _reads_weights(self) -> bool:
        arrays = map(array_in, self._read_by_plan)
        return sum(array.nbytes for array in arrays if array is not None) > _SHAPE_BYTES

    def _key(self) -> Hashable:
        """None if an input is not a tensor of real numbers. The CPU either takes it or says what is wrong."""
        key: list[Hashable] = []
        for variable in self.reads:
            array = array_in(variable)
            if array is None or array.dtype.kind not in "biuf":
                return None
            lod = lod_of(held_by(variable))
            key.append((array.shape, array.dtype, str(lod), self._context.resident(variable) is None))
        key += [self._context.bring_home(variable).tobytes() for variable in self._read_by_plan]
        return tuple(key)

    def _make_plan(self) -> Transfers | Detour:
        steps, escaping = self._segment.outline(self._needs)
        transfers = Transfers(Plan(self._context))
        unsupported = set()
        for operator, arguments, results, weights in steps:
            try:
                with _holding(weights) if weights else _NOTHING_TO_HOLD:
                    transfers.add_operator(operator, arguments, results)
            except Unsupported:
                unsupported.add(operator)
            except ValueError as fault:
                # Weights that do not fit one another. A TypeError is the lowering's own fault, and stays one.
                raise Error(f"operator {operator.type}: {fault}") from fault
        if unsupported:
            return self._detour(frozenset(unsupported))
        for variable, value, lod in escaping:
            transfers.add_output(variable, Located(*value), lod, self._needs[variable])
        transfers.plan.finish()
        return transfers

    def _detour(self, on_cpu: frozenset[Operator]) -> Detour:
        detour = self._detours.get(on_cpu)
        if detour is None:
            detour = Detour(self._operators, self._at_plan_time, on_cpu, self._needs, self._context, DeviceSegment)
            self._detours[on_cpu] = detour
        return detour

    def copy_in(self, transfers: Transfers, arena: cl.Buffer) -> None:
        context = self._context
        for operator, ids, rows in transfers.lookups:
            check_ids(operator, self._on_host(ids), rows)
        for each in transfers.inputs:
            offset, resident = each.staging.byte_offset, context.resident(each.variable)
            if resident is None:
                array = np.ascontiguousarray(array_in(each.variable), each.dtype)
                cl.enqueue_copy(context.queue, arena, array, dst_offset=offset)
            else:
                size = each.tensor.storage.size
                cl.enqueue_copy(context.queue, arena, resident.buffer, byte_count=size, dst_offset=offset)

    def _copy_out(self, transfers: Transfers, arena: cl.Buffer) -> None:
        context = self._context
        results = [(variable, self._on_host(value), lod) for variable, value, lod in transfers.host_outputs]
        for each in transfers.outputs:
            array = each.stand_in
            if each.staging is not None:
                array = new_result(array.shape) if each.need is Need.CALLER else np.empty(array.shape, np.float32)
                cl.enqueue_copy(context.queue, array, arena, src_offset=each.staging.byte_offset)
            if Need.DEVICE in each.need:
                self._leave_on_device(each, array, arena)
            results.append((each.variable, array, each.lod))
        for variable, array, lod in results:
            hold(variable, tensor_of(array, lod))

    def _on_host(self, value: Located) -> np.ndarray:
        if isinstance(value.source, Variable):
            return value.within(self._context.bring_home(value.source))
        return np.empty(value.shape, value.dtype) if value.source is None else value.within(value.source)

    def _leave_on_device(self, output: Output, array: np.ndarray, arena: cl.Buffer) -> None:
        context, tensor = self._context, output.tensor
        size, old = tensor.size * tensor.item_size, context.residents.get(output.variable)
        buffer = old.buffer if old and old.buffer.size >= size else context.device.allocate(size)
        cl.enqueue_copy(context.queue, buffer, arena, byte_count=size, src_offset=tensor.byte_offset)
        context.residents[output.variable] = Resident(buffer, array, None if output.staging is None else array)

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
