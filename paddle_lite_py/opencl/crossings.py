"""Cut a list of operators where the place changes, and find where each stretch's results are needed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from enum import Flag, auto
from typing import NamedTuple

from .._native.operator import Operator
from .._native.reshape import Reshaping
from ..framework import Variable


class Need(Flag):
    """Who reads a variable later. Unless that is the device alone, it is copied to the host."""

    NOBODY = 0
    DEVICE = auto()
    CPU = auto()
    CALLER = auto()


class Stretch(NamedTuple):
    """The operators of one step."""

    operators: list[Operator]
    on_device: bool
    is_segment: bool = True


def moves_no_data(operator: Operator, at_plan_time: Set[Operator]) -> bool:
    return operator in at_plan_time or isinstance(operator, Reshaping)


def cut(operators: Iterable[Operator], on_device: Mapping[Operator, bool]) -> Iterator[Stretch]:
    """Divide a segment. An operator that is not in `on_device` goes with its neighbours."""
    stretch: list[Operator] = []
    current = None
    for operator in operators:
        place = on_device.get(operator, current)
        if current is not None and place != current:
            yield Stretch(stretch, current)
            stretch = []
        stretch.append(operator)
        current = place
    yield Stretch(stretch, bool(current))


def read_by(operator: Operator) -> list[Variable]:
    return [variable for slot in operator.inputs for variable in operator.input_vars(slot)]


def written_by(operator: Operator) -> list[Variable]:
    return [variable for slot in operator.outputs for variable in operator.output_vars(slot)]


def needs_after(
    stretches: Sequence[Stretch], at_plan_time: Set[Operator], at_end: Mapping[Variable, Need]
) -> list[dict[Variable, Need]]:
    """For each stretch, the variables that it writes and that are read later."""
    later = dict(at_end)
    found = []
    for stretch in reversed(stretches):
        written = [variable for operator in stretch.operators for variable in written_by(operator)]
        found.append({variable: later[variable] for variable in written if variable in later})
        for operator in stretch.operators:
            for variable, need in _needs_of(operator, stretch, at_plan_time):
                later[variable] = later.get(variable, Need.NOBODY) | need
    return found[::-1]


def _needs_of(operator: Operator, stretch: Stretch, at_plan_time: Set[Operator]) -> Iterator[tuple[Variable, Need]]:
    if operator.type == "fetch":
        return
    is_launched = stretch.on_device and operator not in at_plan_time
    # A stand-in has a shape, so it serves for those slots too.
    served = (*operator.shape_only, *(getattr(operator, "data_slots", ()) if is_launched else ()))
    for slot in operator.inputs:
        for variable in operator.input_vars(slot):
            yield variable, Need.DEVICE if slot in served else Need.CPU
    if not stretch.is_segment:
        # It may add to what an output holds, or leave it as it is.
        for variable in written_by(operator):
            yield variable, Need.CPU
