"""Decide which operators of a block run on the device, and which variables have to cross."""

from __future__ import annotations

import bisect
import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass

from .. import ops
from .._native.operator import Operator
from .._native.planned import PlannedOperator
from .._native.reshape import Reshaping
from ..framework import ProgramDesc, Scope, Variable
from ..framework.errors import FAULTS
from ..runtime.schedule import Scheduler, Step
from .context import DeviceContext
from .lower import LOWERINGS
from .segment import DeviceSegment

_IMAGE_OPERATORS = frozenset({"buffer_to_image", "image_to_buffer"})
# In place of an operator's position: the caller, or the block around this one.
_OUTSIDE = -1


@dataclass
class _BringHome:
    """Goes before an operator that was expected to run on the device, and turned out not to."""

    variables: list[Variable]
    context: DeviceContext

    def run(self) -> None:
        for variable in self.variables:
            self.context.bring_home(variable)


class DeviceScheduler(Scheduler):
    """A product always runs on the device. A light operator follows its inputs, as a copy would cost more than it does.

    The model's own inputs count as being on the device, and an operator that moves no data goes with its neighbours.
    """

    def __init__(
        self,
        program: ProgramDesc,
        index: int,
        operators: list[Operator],
        scope: Scope,
        context: DeviceContext,
        kept: Set[str],
        not_tensors: Set[str],
    ) -> None:
        super().__init__(program, index, operators, scope, context, kept, not_tensors)
        self._device, self._descs = context, program.blocks[index].ops
        self._declined: set[int] = set()
        self._twins: dict[int, Operator] = {}
        self._positions = {operator: position for position, operator in enumerate(operators)}
        # By position, the operators whose results each takes as data, and those that take its own.
        self._sources: list[set[int]] = []
        self._followers: dict[int, list[int]] = defaultdict(list)
        self._readers: dict[str, list[int]] = defaultdict(list)
        self._trace_data()
        # Whether each operator runs on the device, or None if either will do; and those whose results are there.
        self._places: list[bool | None] = [None] * len(operators)
        self._on_device = {_OUTSIDE}
        for position in range(len(operators)):
            self._place(position)
        self._in_device_step = [False] * len(operators)
        self._prepare()
        # A block among several may well have nothing for the device, and image operators use it by themselves.
        self._is_whole_model = len(program.blocks) == 1 and _IMAGE_OPERATORS.isdisjoint(op.type for op in operators)
        self._warn_if_idle()

    def _warn_if_idle(self) -> None:
        if self._is_whole_model and not any(self._places):
            warnings.warn("no operator of this model runs on the OpenCL device; the CPU runs them all", stacklevel=1)

    def _has_kernel(self, position: int) -> bool:
        operator = self._operators[position]
        return (
            operator.type in LOWERINGS
            and isinstance(operator, PlannedOperator)
            and operator.plannable
            and position not in self._declined
            and self._touches_only_tensors(position)
        )

    def _trace_data(self) -> None:
        writers: dict[str, int] = {}
        for position, (reads, writes) in enumerate(zip(self._reads, self._writes, strict=True)):
            data = set(self._data_reads(position)) - self._context.constants
            self._sources.append({writers.get(name, _OUTSIDE) for name in data})
            for source in self._sources[position]:
                self._followers[source].append(position)
            for name in reads:
                self._readers[name].append(position)
            writers.update(dict.fromkeys(writes, position))

    def _place(self, position: int) -> None:
        operator = self._operators[position]
        follows = not self._on_device.isdisjoint(self._sources[position])
        if operator in self._from_shapes:
            place, leaves_on_device = None, False
        elif isinstance(operator, Reshaping) and position not in self._declined:
            place, leaves_on_device = None, follows
        else:
            place = self._has_kernel(position) and (follows or LOWERINGS[operator.type].heavy)
            leaves_on_device = place or operator.type == "feed"
        self._places[position] = place
        (self._on_device.add if leaves_on_device else self._on_device.discard)(position)

    def _data_reads(self, position: int) -> list[str]:
        operator = self._operators[position]
        return [name for slot in getattr(operator, "data_slots", ()) for name in operator.inputs.get(slot, ())]

    def _prepare(self) -> None:
        """Build every program that any shape could need, and send the weights."""
        placed = [(at, self._operators[at]) for at, place in enumerate(self._places) if place]
        programs = {name for _, operator in placed for name in ("movement", *LOWERINGS[operator.type].programs)}
        self._device.programs.require(programs)
        for position, operator in placed:
            weights = set(self._reads[position]).difference(self._data_reads(position))
            send = LOWERINGS[operator.type].send_weights
            if send and weights <= self._context.constants:
                # Weights that make no sense are left for the plan, whose message says why.
                with self._device.device.failures(), contextlib.suppress(*FAULTS):
                    send(self._device, operator)

    def exclude(self, operator: Operator) -> None:
        position = self._positions[operator]
        if operator is self._operators[position]:
            super().exclude(operator)
        self._declined.add(position)
        # Results only ever move to the host, so each operator is passed through once, however many decline.
        affected, device_lost_one = [position], False
        while affected:
            at = affected.pop()
            device_lost_one |= bool(self._places[at])
            was_on_device = at in self._on_device
            self._place(at)
            if was_on_device and at not in self._on_device:
                affected += self._followers[at]
        if device_lost_one:
            self._warn_if_idle()

    def steps(self, begin: int, end: int) -> list[Step]:
        pieces = [
            (*piece, is_segment)
            for first, last, is_segment in self._spans(begin, end)
            for piece in (self._by_place(first, last) if is_segment else [(first, last, False)])
        ]
        for start, stop, on_device, _ in pieces:
            self._in_device_step[start:stop] = [on_device] * (stop - start)
        steps = []
        for start, stop, on_device, is_segment in pieces:
            if not on_device and self._declined:
                names = {name for position in range(start, stop) for name in self._reads[position]}
                steps.append(Step(_BringHome(self._variables(names), self._device), start, start, []))
            steps.append(self._device_step(start, stop) if on_device else self._step(start, stop, is_segment))
        return steps

    def _by_place(self, begin: int, end: int) -> Iterator[tuple[int, int, bool]]:
        current = None
        for position in range(begin, end):
            place = self._places[position]
            if None not in (place, current) and place != current:
                yield begin, position, bool(current)
                begin = position
            current = current if place is None else place
        yield begin, end, bool(current)

    def _variables(self, names: Set[str]) -> list[Variable]:
        return [variable for name in names if (variable := self._scope.find_var(name))]

    def _needs_host(self, position: int, name: str) -> bool:
        operator = self._operators[position]
        served = operator.shape_only
        if self._in_device_step[position] and operator not in self._from_shapes:
            served = getattr(operator, "data_slots", ())
        # A sub-block's reads are in no slot.
        return bool(operator._blocks) or any(
            name in names for slot, names in operator.inputs.items() if slot not in served
        )

    def _device_step(self, begin: int, end: int) -> Step:
        escaping, finished = self._lifetimes(begin, end, True)
        to_host = escaping - self._temporary
        staying: set[str] = set()
        for name in escaping:
            readers = self._readers[name]
            for position in readers[bisect.bisect_left(readers, end) :]:
                (to_host if self._needs_host(position, name) else staying).add(name)
        operators = []
        for position, operator in enumerate(self._operators[begin:end], begin):
            # A second instance plans for the device, so that the first can still take over on the CPU.
            if operator not in self._from_shapes and position not in self._twins:
                twin = ops.create(self._descs[position], self._scope)
                self._positions[twin] = position
                self._twins[position] = twin
            operators.append(self._twins.get(position, operator))
        segment = DeviceSegment(
            operators,
            self._from_shapes.intersection(operators),
            set(self._variables(to_host)),
            set(self._variables(staying)),
            self._device,
        )
        return Step(segment, begin, end, finished)
