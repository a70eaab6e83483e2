"""What the segments of one executor share on a device."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl

from .._native.context import Context
from .._native.operator import Operator
from ..framework import Variable
from ..framework.access import array_in, held_by, lod_of, store
from ..runtime.settings import Settings
from .device import open_device
from .launcher import Launcher
from .programs import programs_for

_LARGEST_HALF = np.finfo(np.float16).max


@dataclass(frozen=True)
class _Sent:
    buffer: cl.Buffer
    nbytes: int


@dataclass
class Resident:
    """A variable's value on the device. It counts while the variable holds `array`, or the copy that is `on_host`.

    `array` is what the engine was given, and may be only a stand-in.
    """

    buffer: cl.Buffer
    array: np.ndarray
    on_host: np.ndarray | None


class DeviceContext(Context):
    """Also serves as the context of the operators that stay on the CPU."""

    def open(self, settings: Settings, placer: type) -> DeviceContext:
        """`placer` is for `bind_blocks`, which asks it for each block's steps."""
        self.placer = placer
        half = settings.precision == "low"
        self.device = open_device(settings.device)
        self.programs = programs_for(self.device, half)
        self.dtype = np.dtype(np.float16 if half else np.float32)
        with self.device.failures():
            self.queue = self.device.queue()
        self.trial_launcher = Launcher(self.programs)
        self._device_arena: cl.Buffer | None = None
        # Operators refer to their context. In a cycle, the device's memory would wait for Python's collector.
        self.filters: WeakKeyDictionary[Operator, Any] = WeakKeyDictionary()
        self.residents: dict[Variable, Resident] = {}
        return self

    @cached_property
    def timed_queue(self) -> cl.CommandQueue:
        return self.device.queue(timed=True)

    def stored(self, array: np.ndarray) -> np.ndarray:
        """`array` in the type of the device's tensors, where half saturates as the `narrow` kernel does."""
        return (np.clip(array, -_LARGEST_HALF, _LARGEST_HALF) if self.programs.half else array).astype(
            self.dtype, copy=False
        )

    def upload(self, tag: Hashable, names: Iterable[str], build: Callable[[], np.ndarray]) -> cl.Buffer:
        """The array that `build` makes of these variables. If they are constants, it goes up once for all clones."""
        key = ("opencl", tag, *names)
        if not all(name in self.constants for name in key[2:]):
            return self.device.upload(self.queue, build())
        if key not in self.prepared:
            buffer = self.device.upload(self.queue, build())
            self.prepared.setdefault(key, _Sent(buffer, buffer.size))
        return cast(_Sent, self.prepared[key]).buffer

    def weights(
        self, operator: Operator, tag: Hashable, slots: Iterable[str], build: Callable[[], np.ndarray]
    ) -> cl.Buffer:
        return self.upload(tag, [name for slot in slots for name in operator.inputs.get(slot, ())], build)

    def reserve(self, size: int) -> cl.Buffer:
        """The arena, of at least `size` bytes. Segments take turns in it."""
        if self._device_arena is None or self._device_arena.size < size:
            self._release_device_arena()
            self._device_arena = self.device.allocate(size, self.dtype.itemsize)
        return self._device_arena

    def _release_device_arena(self) -> None:
        # Launchers hold on to the old one only to see that it has been replaced.
        if self._device_arena is not None:
            self.queue.finish()
            self._device_arena.release()
            self._device_arena = None

    def release_arena(self) -> None:
        super().release_arena()
        with self.device.failures():
            self._release_device_arena()
        self.residents.clear()

    def resident(self, variable: Variable) -> Resident | None:
        found, array = self.residents.get(variable), array_in(variable)
        if found is None or array is None:
            return None
        return found if array is found.array or array is found.on_host else None

    def bring_home(self, variable: Variable) -> np.ndarray:
        """See that the variable holds its real value, not a stand-in, for the rest of this step."""
        found = self.resident(variable)
        if found is not None:
            if found.on_host is None:
                found.on_host = self._download(found)
            store(variable, found.on_host, lod_of(held_by(variable)))
        return cast(np.ndarray, array_in(variable))

    def _download(self, resident: Resident) -> np.ndarray:
        array = np.empty(resident.array.shape, self.dtype)
        with self.device.failures():
            cl.enqueue_copy(self.queue, array, resident.buffer)
        return array.astype(np.float32, copy=False)
