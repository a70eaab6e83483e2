"""The launches that run a segment on inputs of one shape, and the memory that they use."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from .._native.segment import lay_out
from .context import DeviceContext
from .launcher import ARENA, Call, seconds
from .tuning import tunings_for

# The shared allocator aligns to 64 bytes; counting in pairs of bytes makes that a GPU's cache line.
_UNIT = 2
# Seconds that the host spends on a launch, which the device's clock does not show.
_LAUNCH_SECONDS = 3e-6
_TRIALS = 4


@dataclass(slots=True, eq=False)
class Storage:
    """A buffer of its own, or a stretch of the arena from step `first` to step `last`."""

    size: int
    buffer: cl.Buffer | None = None
    first: float = math.inf
    last: float = -math.inf
    offset: int = 0


class Tensor(NamedTuple):
    """Rows of the last axis, `pitch` items apart, from item `at` of a storage on."""

    storage: Storage
    shape: tuple[int, ...]
    at: int
    pitch: int
    item_size: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def columns(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def is_dense(self) -> bool:
        return self.pitch == self.columns

    @property
    def alignment(self) -> int:
        return math.gcd(8, self.at, self.pitch, self.columns)

    @property
    def byte_offset(self) -> int:
        return self.storage.offset + self.at * self.item_size

    def strides(self) -> list[int]:
        outer = [self.pitch * math.prod(self.shape[axis + 1 : -1]) for axis in range(len(self.shape) - 1)]
        return [*outer, 1] if self.shape else []

    def reshaped(self, *shape: int) -> Tensor:
        """Only a dense tensor can change its last dim."""
        columns = shape[-1] if shape else 1
        assert self.is_dense or columns == self.columns
        return Tensor(self.storage, shape, self.at, columns if self.is_dense else self.pitch, self.item_size)

    def narrowed(self, columns: int, start: int = 0) -> Tensor:
        return Tensor(self.storage, (*self.shape[:-1], columns), self.at + start, self.pitch, self.item_size)


class Launch(NamedTuple):
    name: str
    items: tuple[int, ...]
    group: tuple[int, ...]
    arguments: dict[str, Any]


@dataclass(slots=True)
class Choice:
    """Several ways to do one job, which are timed once memory is laid out."""

    problem: str
    options: dict[str, list[Launch]]


@dataclass(slots=True)
class Stage:
    """The work of one operator."""

    type: str
    outputs: dict[str, list[str]]
    flops: float = 0.0
    work: list[Launch | Choice] = field(default_factory=list)
    method: str = ""


class Plan:
    """Lowerings add launches to the last stage, and `finish` turns them into `calls`."""

    def __init__(self, context: DeviceContext) -> None:
        self.context, self.programs = context, context.programs
        self.stages: list[Stage] = []
        self.calls: list[Call] = []
        self.arena_bytes = 0
        self._storages: list[Storage] = []

    @property
    def tunes(self) -> bool:
        """On a CPU, trials would take longer than they could save."""
        return self.context.device.is_gpu

    def storage(self, size: int) -> Storage:
        self._storages.append(Storage(size))
        return self._storages[-1]

    def temporary(self, *shape: int, item_size: int = 0) -> Tensor:
        item_size = item_size or self.context.dtype.itemsize
        return Tensor(self.storage(math.prod(shape) * item_size), shape, 0, shape[-1], item_size)

    def fixed(self, buffer: cl.Buffer, *shape: int) -> Tensor:
        return Tensor(Storage(buffer.size, buffer), shape, 0, shape[-1], self.context.dtype.itemsize)

    def table(self, array: np.ndarray) -> cl.Buffer:
        """A buffer that lasts as long as the plan."""
        return self.context.device.upload(self.context.queue, array)

    def keep(self, storage: Storage, step: float) -> None:
        storage.first, storage.last = min(storage.first, step), max(storage.last, step)

    def call(self, name: str, items: tuple[int, ...], group: tuple[int, ...], **arguments: Any) -> Launch:
        """A launch for the current stage. An argument is a Tensor, a buffer, None, or a field of the struct."""
        for value in arguments.values():
            if type(value) is Tensor:
                self.keep(value.storage, len(self.stages))
        return Launch(name, items, group, arguments)

    def flat_call(self, name: str, items: int, /, **arguments: Any) -> Launch:
        """For a kernel that takes whole work-groups along one axis, and skips the items past the end."""
        group = self.context.device.group_size
        return self.call(name, (-(-items // group) * group,), (group,), **arguments)

    def add(self, *work: Launch | Choice) -> None:
        self.stages[-1].work += work

    def launch(self, name: str, items: int, /, **arguments: Any) -> None:
        self.add(self.flat_call(name, items, **arguments))

    def choose(self, problem: str, options: Sequence[str], launches: Callable[[str], list[Launch]]) -> None:
        """Add the launches of the fastest option. Without tuning, the first is taken."""
        known = tunings_for(self.programs).get(problem) if self.tunes else options[0]
        if known is not None and known in options:
            self.add(*launches(known))
        else:
            self.add(Choice(problem, {option: launches(option) for option in options}))

    def _lay_out(self) -> None:
        used = [storage for storage in self._storages if storage.first <= storage.last]
        offsets, size = lay_out([(-(-storage.size // _UNIT), storage.first, storage.last) for storage in used])
        for storage, offset in zip(used, offsets, strict=True):
            storage.offset = offset * _UNIT
        self.arena_bytes = size * _UNIT

    def finish(self) -> None:
        """Lay memory out, settle the choices, and pack every kernel's arguments."""
        self._lay_out()
        arena = self.context.reserve(self.arena_bytes)
        tuned: dict[str, str] = {}
        for stage in self.stages:
            launches: list[Launch] = []
            for work in stage.work:
                if isinstance(work, Choice) and work.problem not in tuned:
                    tuned[work.problem] = self._fastest(work, arena)
                launches += work.options[tuned[work.problem]] if isinstance(work, Choice) else [work]
            stage.work = [*launches]
            stage.method = "opencl " + ",".join(dict.fromkeys(launch.name for launch in launches))
        if tuned:
            tunings_for(self.programs).add(tuned)
        self.calls = [self._packed(work) for stage in self.stages for work in stage.work if isinstance(work, Launch)]

    def _packed(self, launch: Launch) -> Call:
        memory, fields = dict(launch.arguments), dict(launch.arguments)
        for name, value in launch.arguments.items():
            if type(value) is Tensor:
                memory[name] = value.storage.buffer or ARENA
                fields[name] = value.byte_offset // value.item_size, value.pitch, value.alignment
            elif value is None:
                fields[name] = ()
        return Call(launch.name, launch.items, launch.group, self.programs.arguments(launch.name, memory, fields))

    def _fastest(self, choice: Choice, arena: cl.Buffer) -> str:
        """Trials run on whatever the arena holds, so they must come before the inputs go in."""
        self.context.queue.finish()
        queue, launcher = self.context.timed_queue, self.context.trial_launcher
        trials = {}
        for option, launches in choice.options.items():
            launcher.load([self._packed(launch) for launch in launches], arena)
            trials[option] = [launcher.enqueue(queue) for _ in range(_TRIALS)]
        queue.finish()
        return min(trials, key=lambda option: min(seconds(run) + len(run) * _LAUNCH_SECONDS for run in trials[option]))
