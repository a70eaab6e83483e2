"""Digests of all that a prepared model depends on."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ..._native.caching import checksum
from ..._native.context import Context
from ..._version import VERSION
from ..settings import Settings
from .encoding import encode

# Small enough to be checked while it is still in the processor's cache.
_CHUNK_BYTES = 256 << 10
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# The folders whose code decides what a prepared model holds.
_DECIDING = ("_native", "formats", "framework", "graph", "ops", "passes", "runtime")


def digest(*values: Any) -> str:
    """Of anything that the cache can store."""
    text, arrays = encode(list(values))
    return checksum(text + b"".join(map(checksum, arrays))).hex()


def digest_of_files(paths: list[Path]) -> str:
    """Of every byte, since a file can change and keep its size and its time."""
    chunk, each_file = memoryview(np.empty(_CHUNK_BYTES, np.uint8).data), []
    for path in paths:
        sums = []
        with open(path, "rb") as stream:
            while size := stream.readinto(chunk):
                sums.append(checksum(chunk[:size]))
        each_file.append(checksum(b"".join(sums)))
    return checksum(b"".join(each_file)).hex()


def circumstances(settings: Settings) -> list[Any]:
    return [settings.device, settings.threads, settings.precision, settings.memory, *Context().packing_traits]


@functools.cache
def build() -> str:
    """Like Python's own cache of byte code, it goes by the sizes and times of the package's files."""
    if getattr(sys, "frozen", False):
        # A frozen program may unpack its files anew for each run.
        stamps = [_stamp("", os.stat(sys.executable))]
    else:
        stamps = [stamp for name in _DECIDING for stamp in _stamps_in(os.path.join(_PACKAGE, name))]
    return digest(VERSION, np.__version__, " ".join(sorted(stamps)))


def _stamps_in(folder: str) -> list[str]:
    stamps = []
    for entry in os.scandir(folder):
        if entry.name.endswith((".py", ".so", ".pyd")):
            stamps.append(_stamp(entry.name, entry.stat()))
        elif entry.is_dir() and entry.name != "__pycache__":
            stamps += _stamps_in(entry.path)
    return stamps


def _stamp(name: str, status: os.stat_result) -> str:
    # Container images keep whole seconds only.
    return f"{name}:{status.st_size}:{int(status.st_mtime)}"
