"""One file of the cache: written under another name and renamed, and checked whole before any of it is believed."""

import contextlib
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from ..._native.caching import checksum
from .encoding import ALIGNMENT, decode, encode

_MAGIC = b"PLPYPREP"
# The magic, the checksum of all that follows it, and the length of the text.
_HEAD = struct.Struct("<8s16sQ")
_CHECKED_FROM = 24
# Kernels may read a little past the end of an array.
_TAIL_BYTES = 4096
# A file that is written in whole huge pages stays in memory as such, and is then far cheaper to map.
_HUGE_PAGE_BYTES = 2 << 20
UNFINISHED = ".unfinished"


class Mapped:
    def __init__(self, contents: dict[str, Any], checksum: str, mapping: mmap.mmap) -> None:
        self.contents, self.checksum, self.mapping = contents, checksum, mapping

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
            pieces = [_HEAD.pack(_MAGIC, b"", len(text)) + text, *(array.reshape(-1).view("u1") for array in arrays)]
            stream.writelines(_in_huge_pages(_padded(pieces)))
            stream.flush()
            with _map(stream.fileno()) as mapping:
                head = _HEAD.pack(_MAGIC, checksum(memoryview(mapping)[_CHECKED_FROM:]), len(text))
            stream.seek(0)
            stream.write(head)
        os.replace(unfinished, path)
    finally:
        remove(unfinished)


def _padded(pieces: Iterable[Any]) -> Iterator[Any]:
    for piece in pieces:
        yield piece
        yield bytes(-len(piece) % ALIGNMENT)
    yield bytes(_TAIL_BYTES)


def _in_huge_pages(pieces: Iterable[Any]) -> Iterator[memoryview]:
    """The same bytes, cut anew. Each part is valid until the next is asked for."""
    page, filled = memoryview(bytearray(_HUGE_PAGE_BYTES)), 0
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            count = min(len(rest), len(page) - filled)
            page[filled : filled + count] = rest[:count]
            rest, filled = rest[count:], filled + count
            if filled == len(page):
                yield page
                filled = 0
    yield page[:filled]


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
