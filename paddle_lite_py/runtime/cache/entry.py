"""The files that one prepared model has in a cache's folder."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...framework.errors import printable
from ...framework.locking import exclusive
from . import files

_PROGRAM, _PACKED = ".plprogram", ".plpacked"


def warn_not_cached(folder: str, reason: Exception) -> None:
    words = getattr(reason, "strerror", None) or reason
    warnings.warn(printable(f"cannot keep the prepared model in {folder}: {words}"), RuntimeWarning, stacklevel=2)


class Entry:
    """KEY-PLACE.plprogram has the program and its constants. Each KEY-RANDOM.plpacked has more packed weights.

    `key` stands for all that the files depend on. `place` stands for a model's path and its settings, and has one entry
    at a time, so a model that is edited or a package that is upgraded leaves nothing behind.
    """

    def __init__(self, folder: str, key: str, place: str) -> None:
        self.folder, self._key, self._place = folder, key, place
        # The path and the checksum of the program that was read. Packed weights are valid for that one only.
        self._program_path = self._program_checksum = ""
        self._program: files.Mapped | None = None
        self._packed_paths: set[str] = set()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Writers take turns, so that one writes and the others find its file. Readers never wait."""
        os.makedirs(self.folder, exist_ok=True)
        with exclusive(Path(self.folder)):
            yield

    def read_program(self) -> dict[str, Any] | None:
        for path in self._paths(self._key, _PROGRAM):
            found = files.read(path)
            if found is not None and found.contents.get("key") == self._key:
                self._program_path, self._program_checksum = path, found.checksum
                self._program = found
                self.forget_constants()
                return found.contents
        return None

    def forget_constants(self) -> None:
        """Most are read only to be checked and packed."""
        if self._program is not None:
            self._program.forget_pages()

    def write_program(self, contents: dict[str, Any]) -> None:
        ending = f"-{self._place}{_PROGRAM}"
        outdated = {os.path.basename(path).removesuffix(ending) for path in self._paths("", ending)}
        for key in {self._key, *outdated}:
            for path in self._paths(f"{key}-", _PACKED) + self._paths(f"{key}-", _PROGRAM):
                files.remove(path)
        self._write(self._key + ending, {"key": self._key, **contents})

    def has_program(self) -> bool:
        """Whether the program that was read is still there."""
        return files.stated_checksum(self._program_path) == self._program_checksum

    def read_new_packed(self) -> dict[Any, Any]:
        """The packed weights in the files that have not been read yet."""
        packed: dict[Any, Any] = {}
        for path in self._paths(self._key, _PACKED):
            if path in self._packed_paths:
                continue
            self._packed_paths.add(path)
            found = files.read(path)
            if found is not None and found.contents.get("program") == self._program_checksum:
                packed.update(found.contents["packed"])
            elif self.has_program():
                files.remove(path)
        return packed

    def write_packed(self, packed: dict[Any, Any]) -> None:
        contents = {"program": self._program_checksum, "packed": [list(pair) for pair in packed.items()]}
        self._write(f"{self._key}-{os.urandom(8).hex()}{_PACKED}", contents)

    def _write(self, name: str, contents: dict[str, Any]) -> None:
        # Writers take turns, so these are of processes that were killed.
        for path in self._paths("", files.UNFINISHED):
            if _PROGRAM in os.path.basename(path) or _PACKED in os.path.basename(path):
                files.remove(path)
        files.write(os.path.join(self.folder, name), contents)

    def _paths(self, start: str, ending: str) -> list[str]:
        try:
            names = sorted(os.listdir(self.folder))
        except OSError:
            return []
        return [os.path.join(self.folder, name) for name in names if name.startswith(start) and name.endswith(ending)]
