"""Turn sources into programs, by way of the cache.

NVIDIA's compiler takes one program at a time in a process, whatever its threads and contexts. So there, other
processes put some of a first run's programs into the cache while this one compiles the rest.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyopencl as cl

from ..runtime.threads import thread_count
from . import cache
from .device import Device, open_device

_HELPER = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
# The driver starts them one after another, and a fourth made the first result later.
_MOST_PROCESSES = 3
_MOST_SECONDS_TO_WAIT = 30


def _key(device: Device, source: str) -> str:
    return device.identity + source


def compiled(device: Device, source: str) -> cl.Program:
    key = _key(device, source)
    with warnings.catch_warnings():
        # NVIDIA's compiler has remarks even under -w.
        warnings.simplefilter("ignore", cl.CompilerWarning)
        if binary := cache.read(key):
            with contextlib.suppress(cl.Error):
                return cl.Program(device.context, [device.handle], [binary]).build(["-w"])
        program = cl.Program(device.context, source).build(["-w"])
    cache.write(key, program.binaries[0])
    return program


def serve(device_number: str) -> None:
    """A helper's whole life. Its source is the standard input."""
    compiled(open_device(f"opencl:{device_number}"), sys.stdin.buffer.read().decode())


def all_compiled(device: Device, sources: Sequence[str]) -> list[cl.Program]:
    """The first should be the longest, since this process has a head start."""
    missing = [source for source in sources if not cache.holds(_key(device, source))]
    handed_over = missing[1 : _most_processes(device)] if missing else []
    with _helpers_on(device, handed_over):
        own = {source: compiled(device, source) for source in sources if source not in handed_over}
    return [own.get(source) or compiled(device, source) for source in sources]


@contextlib.contextmanager
def _helpers_on(device: Device, sources: Sequence[str]) -> Iterator[None]:
    """They work during the block, and are gone after it. What they fail at is simply not in the cache."""
    helpers: list[subprocess.Popen[bytes]] = []
    try:
        with contextlib.suppress(OSError):
            for source in sources:
                helpers.append(_start_helper(device, source))
        yield
        with contextlib.suppress(subprocess.TimeoutExpired):
            for helper in helpers:
                helper.wait(_MOST_SECONDS_TO_WAIT)
    finally:
        for helper in helpers:
            helper.kill()
            helper.wait()


def _most_processes(device: Device) -> int:
    # In a frozen or an embedding application, the executable is that application.
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    return thread_count(_MOST_PROCESSES) if device.is_nvidia and is_python else 1


def _start_helper(device: Device, source: str) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as given:
        given.write(source.encode())
        given.seek(0)
        command = [sys.executable, "-I", "-c", _HELPER, str(device.number), *sys.path]
        return subprocess.Popen(command, stdin=given, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
