"""Decide from the typed graph which operators run on the device, and make the steps of a block."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Set

import numpy as np

from .._native.operator import Operator
from .._native.slicing import StridedView
from .._native.steps import ScopeStep, Step
from ..framework import BlockDesc, ProgramDesc, Scope, Variable, dataflow
from ..framework.errors import FAULTS
from ..graph.inference import ProgramTypes
from ..runtime.schedule import Scheduler, Span
from .context import DeviceContext
from .crossings import Need, Stretch, cut, moves_no_data, needs_after, read_by, written_by
from .lower import lowering_of
from .segment import DeviceSegment

_IMAGE_OPERATORS = frozenset({"buffer_to_image", "image_to_buffer"})


class Placer:
    """A product always runs on the device. A light operator follows its inputs, as a copy would cost more than it does.

    A block's own inputs count as being on the device, and an operator that moves no data goes with its neighbours.
    """

    def __init__(self, program: ProgramDesc, scope: Scope, context: DeviceContext) -> None:
        self._program, self._context = program, context
        self._types = ProgramTypes(program, scope)
        self._dtypes = {name: given.dtype for name, given in self._types.given.items()}
        for index in dataflow.reachable_blocks(program):
            for op in program.blocks[index].ops:
                self._dtypes.update({name: result.dtype for name, result in self._types.of(op).results.items()})

    def steps(self, block: BlockDesc, scheduler: Scheduler, kept: Set[str]) -> Iterator[tuple[Step, list[Operator]]]:
        """As `scheduler.steps`. Of the block's own variables, those in `kept` outlast a run."""
        spans, at_plan_time, context = list(scheduler.spans()), scheduler.from_shapes, self._context
        operators = [operator for span in spans for operator in span.operators]
        on_device = self._place(spans, at_plan_time)
        self._prepare([operator for operator, place in on_device.items() if place])
        if not any(on_device.values()) and self._should_use_device(block):
            warnings.warn("no operator of this model runs on the OpenCL device; the CPU runs them all", stacklevel=1)
        stretches: list[Stretch] = []
        for span in spans:
            stretches += cut(span.operators, on_device) if span.is_segment else [Stretch(span.operators, False, False)]
        at_end = self._needed_elsewhere(block, operators, kept)
        for stretch, needs in zip(stretches, needs_after(stretches, at_plan_time, at_end), strict=True):
            if stretch.on_device:
                segment = DeviceSegment(stretch.operators, at_plan_time, needs, context)
                step: Step = ScopeStep(segment, segment.reads, needs, scheduler.cells, context, keeps_stand_ins=True)
            else:
                step = scheduler.step(Span(stretch.operators, stretch.is_segment))
            yield step, stretch.operators

    def _should_use_device(self, block: BlockDesc) -> bool:
        """A block among several may well have nothing for it, and image operators use it by themselves."""
        return len(self._program.blocks) == 1 and _IMAGE_OPERATORS.isdisjoint(op.type for op in block.ops)

    def _place(self, spans: list[Span], at_plan_time: Set[Operator]) -> dict[Operator, bool]:
        """Whether each operator runs on the device. One that may run on either side is left out."""
        on_device = {}
        on_host = set(self._context.constants)
        for span in spans:
            for operator in span.operators:
                follows = operator not in at_plan_time and not on_host.issuperset(_data_names(operator))
                if span.is_segment and self._goes_either_way(operator, at_plan_time):
                    leaves_on_device = follows
                else:
                    lowering = lowering_of(operator) if span.is_segment and self._is_float32(operator) else None
                    on_device[operator] = lowering is not None and (follows or lowering.heavy)
                    leaves_on_device = on_device[operator] or operator.type == "feed"
                results = [variable.name for variable in written_by(operator)]
                if leaves_on_device:
                    on_host.difference_update(results)
                else:
                    on_host.update(results)
        return on_device

    def _goes_either_way(self, operator: Operator, at_plan_time: Set[Operator]) -> bool:
        # A slice of ids is most often a view, which should not cut a network in two.
        is_view_of_ids = isinstance(operator, StridedView) and not self._is_float32(operator)
        return is_view_of_ids or moves_no_data(operator, at_plan_time)

    def _is_float32(self, operator: Operator) -> bool:
        """Where the type is not known, a plan will tell."""
        names = [name for name in _data_names(operator) if name not in operator.inputs.get("Ids", ())]
        names += [variable.name for variable in written_by(operator)]
        dtypes = map(self._dtypes.get, names)
        return all(dtype is None or dtype == np.float32 for dtype in dtypes)

    def _prepare(self, placed: list[Operator]) -> None:
        """Build every program that any shape could need, and send the weights."""
        context = self._context
        lowerings = {operator: lowering for operator in placed if (lowering := lowering_of(operator))}
        context.programs.require({name for each in lowerings.values() for name in ("movement", *each.programs)})
        for operator, lowering in lowerings.items():
            weights = {variable.name for variable in read_by(operator)}.difference(_data_names(operator))
            if lowering.send_weights and weights <= context.constants:
                # Weights that make no sense are left for the plan, whose message says why.
                with context.device.failures(), contextlib.suppress(*FAULTS):
                    lowering.send_weights(context, operator)

    def _needed_elsewhere(self, block: BlockDesc, operators: list[Operator], kept: Set[str]) -> dict[Variable, Need]:
        """What the caller, another block or the next run of this one may read. It all passes through the host."""
        own = {var.name for var in block.vars if not var.persistable}
        shared: set[str] = set()
        written: dict[str, Variable] = {}
        for op, operator in zip(block.ops, operators, strict=True):
            shared.update(name for name in op.input_names if name not in written)
            if dataflow.sub_blocks(op):
                shared.update(dataflow.inner_reads(self._program, op), dataflow.outer_writes(self._program, op))
            written.update({variable.name: variable for variable in written_by(operator)})
        needs = {}
        for name, variable in written.items():
            if name in shared or name not in own:
                needs[variable] = Need.CPU
            elif name in kept:
                needs[variable] = Need.CALLER if block is self._program.blocks[0] else Need.CPU
        return needs


def _data_names(operator: Operator) -> list[str]:
    return [name for slot in getattr(operator, "data_slots", ()) for name in operator.inputs.get(slot, ())]
