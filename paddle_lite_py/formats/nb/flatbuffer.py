"""Just enough of FlatBuffers to read tables by field number, with every access checked."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from ...framework import Error

# Offsets may share a target, so a small buffer could otherwise unfold into a huge tree.
_MOST_READS_PER_BYTE = 16


class Buffer:
    """Bytes that are read by position. It also serves for the plain headers around a FlatBuffer."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._allowance = _MOST_READS_PER_BYTE * len(data)

    def __len__(self) -> int:
        return len(self._data)

    def slice(self, start: int, size: int) -> memoryview:
        if start < 0 or size < 0 or start + size > len(self._data):
            raise Error(f"cut short or damaged: bytes {start} to {start + size} are needed, of {len(self._data)}")
        self._allowance -= size
        if self._allowance < 0:
            raise Error("damaged: its tables refer to the same bytes over and over")
        return self._data[start : start + size]

    def number(self, layout: str, position: int) -> Any:
        return struct.unpack(layout, self.slice(position, struct.calcsize(layout)))[0]

    def follow(self, position: int) -> int:
        return position + self.number("<I", position)

    def text(self, position: int) -> str:
        return str(self.slice(position + 4, self.number("<I", position)), "utf-8", "surrogateescape")

    def root(self) -> Table:
        return Table(self, self.follow(0))


class Table:
    """A field that is absent reads as zero or empty."""

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self._position = buffer, position
        self._vtable = position - buffer.number("<i", position)
        self._field_count = buffer.number("<H", self._vtable) // 2 - 2

    def _find(self, field: int) -> int | None:
        offset = self._buffer.number("<H", self._vtable + 4 + 2 * field) if field < self._field_count else 0
        return self._position + offset if offset else None

    def _target(self, field: int) -> int | None:
        position = self._find(field)
        return None if position is None else self._buffer.follow(position)

    def _items(self, field: int) -> list[int]:
        offsets = self.array(field, "<u4").tolist()
        first = (self._target(field) or 0) + 4
        return [first + 4 * index + offset for index, offset in enumerate(offsets)]

    def number(self, field: int, layout: str) -> Any:
        position = self._find(field)
        if position is None:
            return struct.unpack_from(layout, bytes(8))[0]
        return self._buffer.number(layout, position)

    def array(self, field: int, dtype: str) -> np.ndarray:
        """A view of a vector of numbers. It is read-only, and may not be aligned."""
        start = self._target(field)
        if start is None:
            return np.empty(0, dtype)
        size = self._buffer.number("<I", start) * np.dtype(dtype).itemsize
        return np.frombuffer(self._buffer.slice(start + 4, size), dtype)

    def text(self, field: int) -> str:
        start = self._target(field)
        return "" if start is None else self._buffer.text(start)

    def texts(self, field: int) -> list[str]:
        return [self._buffer.text(start) for start in self._items(field)]

    def table(self, field: int) -> Table | None:
        start = self._target(field)
        return None if start is None else Table(self._buffer, start)

    def tables(self, field: int) -> list[Table]:
        return [Table(self._buffer, start) for start in self._items(field)]
