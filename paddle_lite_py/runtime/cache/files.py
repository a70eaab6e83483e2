"""One file of the cache: written under another name and renamed, and checked whole before any of it is believed."""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
from typing import Any, NamedTuple

from ..._native.caching import checksum
from .encoding import ALIGNMENT, decode, encode

_MAGIC = b"PLPYPREP"
# The magic, the checksum of all that follows it, and the length of the text.
_HEAD = struct.Struct("<8s16sQ")
_CHECKED_FROM = 24
# Kernels may read a little past the end of an array.
_TAIL_BYTES = 4096
UNFINISHED = ".unfinished"


class Mapped(NamedTuple):
    contents: dict[str, Any]
    checksum: str
    mapping: mmap.mmap

    def forget_pages(self) -> None:
        """They no longer count as this process's memory, until it uses them again."""
        if hasattr(mmap, "MADV_DONTNEED"):
            # Refused for locked memory, which then simply stays.
            with contextlib.suppress(OSError):
                self.mapping.madvise(mmap.MADV_DONTNEED)


def write(path: str, contents: dict[str, Any]) -> None:
    """There is no need to wait for the disk: what a power cut damages fails its checksum."""
    text, arrays = encode(contents)
    unfinished = f"{path}.{os.urandom(4).hex()}{UNFINISHED}"
    try:
        with open(unfinished, "x+b") as stream:
            for piece in (_HEAD.pack(_MAGIC, b"", len(text)) + text, *arrays):
                stream.write(piece)  # type: ignore[arg-type]
                stream.write(bytes(-stream.tell() % ALIGNMENT))
            stream.write(bytes(_TAIL_BYTES))
            stream.flush()
            with _map(stream.fileno()) as mapping:
                head = _HEAD.pack(_MAGIC, checksum(memoryview(mapping)[_CHECKED_FROM:]), len(text))
            stream.seek(0)
            stream.write(head)
        os.replace(unfinished, path)
    finally:
        remove(unfinished)


def read(path: str) -> Mapped | None:
    """None if it is missing or damaged."""
    try:
        with open(path, "rb", buffering=0) as stream:
            mapping = _map(stream.fileno())
        magic, expected, text_bytes = _HEAD.unpack_from(mapping)
    except (OSError, ValueError, struct.error):
        return None
    whole = memoryview(mapping)
    if magic != _MAGIC or checksum(whole[_CHECKED_FROM:]) != expected:
        return None
    text_end = _HEAD.size + text_bytes
    contents = decode(mapping[_HEAD.size : text_end], whole[text_end + -text_end % ALIGNMENT :])
    return Mapped(contents, expected.hex(), mapping)


def stated_checksum(path: str) -> str | None:
    """What the file claims, unchecked."""
    try:
        with open(path, "rb") as stream:
            return _HEAD.unpack(stream.read(_HEAD.size))[1].hex()
    except (OSError, struct.error):
        return None


def remove(path: str) -> None:
    """Processes that have it mapped keep their pages."""
    with contextlib.suppress(OSError):
        os.remove(path)


def _map(descriptor: int) -> mmap.mmap:
    if hasattr(mmap, "MAP_POPULATE"):
        # One call costs less than a fault for every few pages.
        return mmap.mmap(descriptor, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
