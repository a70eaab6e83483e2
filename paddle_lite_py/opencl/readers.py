"""What a whole program asks of the device, which no one segment can tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .. import ops
from .._native.compiled import CompiledOperator
from .._native.device_plan import lowering_class
from .._native.planned import PlannedOperator
from ..framework import OpDesc, ProgramDesc


def _compiled_ops(program: ProgramDesc) -> Iterator[tuple[OpDesc, type[CompiledOperator]]]:
    for block in program.blocks:
        for op in block.ops:
            operator_class = ops._find(op.type)
            if operator_class is not None and issubclass(operator_class, CompiledOperator):
                yield op, operator_class


def _names_in(op: OpDesc, slots: Iterable[str]) -> list[str]:
    return [name for slot in slots for name in op.input(slot)]


def kernels_between_segments(program: ProgramDesc) -> set[str]:
    """Those of the operators that are steps by themselves."""
    return {kernel for _, operator_class in _compiled_ops(program) for kernel in operator_class.device_kernels}


def read_by_kernels(program: ProgramDesc) -> set[str]:
    """The variables that a kernel could read, perhaps after operators that only pass them on."""
    pending: list[str] = []
    sources: dict[str, list[str]] = defaultdict(list)
    for op, operator_class in _compiled_ops(program):
        slots = set(operator_class.anywhere_slots)
        has_kernel = bool(operator_class.device_kernels)
        if issubclass(operator_class, PlannedOperator):
            has_kernel = lowering_class(operator_class) is not None
            if has_kernel or operator_class.moves_items:
                slots = set(operator_class.data_slots) - set(operator_class.host_slots)
        if has_kernel:
            pending += _names_in(op, slots)
        else:
            for result in op.output_names:
                sources[result] += _names_in(op, slots)
    found = set()
    while pending:
        name = pending.pop()
        found.add(name)
        pending += sources.pop(name, ())
    return found
