"""Enqueue a list of kernels with as little work on the host as can be."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from .programs import Programs

# Among a call's arguments, this stands for the arena, which may be replaced by a larger one.
ARENA = object()


class Call(NamedTuple):
    name: str
    items: tuple[int, ...]
    group: tuple[int, ...]
    arguments: list[Any]


class Launcher:
    """Each call has a kernel object of its own, so arguments are set only when the list or the arena changes.

    The objects are slow to make, and are kept from one list to the next.
    """

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._kernels: dict[str, list[cl.Kernel]] = defaultdict(list)
        self._calls: Sequence[Call] | None = None
        self._arena: cl.Buffer | None = None
        self._loaded: list[tuple[cl.Kernel, tuple[int, ...], tuple[int, ...]]] = []

    def load(self, calls: Sequence[Call], arena: cl.Buffer) -> None:
        if calls is self._calls and arena is self._arena:
            return
        self._calls, self._loaded = None, []
        used: Counter[str] = Counter()
        for name, items, group, arguments in calls:
            kernels = self._kernels[name]
            if used[name] == len(kernels):
                kernels.append(self._programs.kernel(name))
            kernel = kernels[used[name]]
            used[name] += 1
            for index, argument in enumerate(arguments):
                kernel.set_arg(index, arena if argument is ARENA else argument)
            self._loaded.append((kernel, items, group))
        self._calls, self._arena = calls, arena

    def enqueue(self, queue: cl.CommandQueue) -> list[cl.Event]:
        enqueue = cl.enqueue_nd_range_kernel
        return [enqueue(queue, kernel, items, group) for kernel, items, group in self._loaded]


def seconds(events: Sequence[cl.Event]) -> float:
    """The time that finished kernels of a timed queue took, by the device's clock."""
    return sum(event.profile.end - event.profile.start for event in events) * 1e-9
