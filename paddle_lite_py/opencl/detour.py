"""Another way through a device segment, for inputs that some of its operators have no kernel for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from typing import Protocol

from .._native.block import Block
from .._native.cell import Cells
from .._native.operator import Operator
from .._native.segment import Segment
from ..framework import Variable
from ..framework.access import hold
from .context import DeviceContext
from .crossings import Need, cut, moves_no_data, needs_after, written_by


class Runner(Protocol):
    def run(self) -> None: ...


MakeRunner = Callable[[list[Operator], Set[Operator], Mapping[Variable, Need], DeviceContext], Runner]


class Detour:
    """The operators in `on_cpu` run there, and the stretches between them are given to `for_device`."""

    def __init__(
        self,
        operators: list[Operator],
        at_plan_time: Set[Operator],
        on_cpu: Set[Operator],
        needs: Mapping[Variable, Need],
        context: DeviceContext,
        for_device: MakeRunner,
    ) -> None:
        # An operator belongs to one segment, and the one that these come from goes on serving other inputs.
        twins = {operator: _twin(operator, context) for operator in operators}
        planned = {twins[operator] for operator in at_plan_time}
        on_device = {twin: True for twin in twins.values() if not moves_no_data(twin, planned)}
        on_device.update({twins[operator]: False for operator in on_cpu})
        stretches = list(cut(twins.values(), on_device))
        self._runners: list[Runner] = []
        self._temporary: set[Variable] = set()
        for stretch, kept in zip(stretches, needs_after(stretches, planned, needs), strict=True):
            make_runner = for_device if stretch.on_device else _OnCpu
            self._runners.append(make_runner(stretch.operators, planned, kept, context))
            self._temporary.update(kept.keys() - needs.keys())

    def run(self) -> None:
        try:
            for runner in self._runners:
                runner.run()
        finally:
            for variable in self._temporary:
                hold(variable, None)


def _twin(operator: Operator, context: DeviceContext) -> Operator:
    twin = type(operator)(operator.inputs, operator.outputs, operator.attrs, operator.scope)
    twin._context = context
    return twin


class _OnCpu:
    def __init__(
        self,
        operators: list[Operator],
        at_plan_time: Set[Operator],
        needs: Mapping[Variable, Need],
        context: DeviceContext,
    ) -> None:
        cells = Cells(context.constants)
        segment = Segment(operators, at_plan_time, cells, context)
        temporary = {variable for operator in operators for variable in written_by(operator) if variable not in needs}
        self._block = Block([segment], operators[0].scope, cells, context, temporary)
        self._block.finish()
        self._reads, _ = segment.sources()
        self._context = context

    def run(self) -> None:
        for variable in self._reads:
            self._context.bring_home(variable)
        self._block.run()
