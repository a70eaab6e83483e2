"""Replace a model's files as one step, although a file system renames only one at a time.

A save works in a hidden folder beside the model, its journal. It writes the new files there, moves the old ones there,
and moves the new ones out, the program last. That last rename is the step. Until then the loader reads the old model
through the journal, and if the process is killed, the next save puts the old files back first.

Old programs leave first and return last, so a reader that knows nothing of journals finds a whole model or none.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..framework.locking import opened_folder
from .sniff import JOURNAL_SUFFIX, holds_program


class Journal:
    """The save, under way or cut off, of NAME.pdmodel."""

    def __init__(self, path: Path) -> None:
        self._path, self._folder = path, path.parent
        self._stem = path.name[1:].removesuffix(JOURNAL_SUFFIX)
        self._program = f"{self._stem}.pdmodel"
        # "listed" has an empty file for each of "new", and so tells which of those have been moved out.
        self._new, self._listed, self._old = path / "new", path / "listed", path / "old"

    @classmethod
    def of(cls, program: Path) -> "Journal":
        return cls(program.with_name(f".{program.name.removesuffix('.pdmodel')}{JOURNAL_SUFFIX}"))

    def earlier_files(self) -> dict[str, Path | None]:
        """Where the files that an unfinished save has touched are now. None is for a name that had no file."""
        if not self._unfinished():
            return {}
        return {**dict.fromkeys(self._placed()), **self._set_aside()}

    def replace(self, old: list[str], new: Mapping[str, Iterable[bytes]]) -> None:
        """Swap the files named in `old` for `new`, which includes the program. `settle` must follow in any case."""
        others = [name for name in new if name != self._program]
        for folder in (self._path, self._new, self._listed, self._old):
            folder.mkdir()
        for name in others:
            _write(self._new / name, new[name])
            _write(self._listed / name, [])
        _write(self._new / self._program, new[self._program])
        _sync(self._new, self._listed, self._path, self._folder)
        for name in self._programs_first({name: self._folder / name for name in old}):
            os.replace(self._folder / name, self._old / name)
        for name in others:
            os.replace(self._new / name, self._folder / name)
        _sync(self._old, self._folder)
        os.replace(self._new / self._program, self._folder / self._program)
        _sync(self._folder)

    def settle(self) -> None:
        """Undo the save if it is unfinished, and remove the journal. This too may be cut off anywhere."""
        if not self._is_plain_folder():
            return
        if self._unfinished():
            for name in self._placed():
                os.replace(self._folder / name, self._new / name)
            for name in reversed(self._programs_first(self._set_aside())):
                os.replace(self._old / name, self._folder / name)
            _sync(self._folder)
        # First, since without it nothing else in the journal has a meaning.
        (self._new / self._program).unlink(missing_ok=True)
        for folder in (self._new, self._listed, self._old):
            for name in _names_in(folder):
                (folder / name).unlink()
            if folder.exists():
                folder.rmdir()
        self._path.rmdir()

    def _is_plain_folder(self) -> bool:
        """A downloaded folder may hold anything, and a link would let a journal reach files elsewhere."""
        return self._path.is_dir() and not any(map(os.path.islink, (self._path, self._new, self._listed, self._old)))

    def _programs_first(self, files: dict[str, Path]) -> list[str]:
        return sorted(files, key=lambda name: (name != self._program, not holds_program(files[name])))

    def _set_aside(self) -> dict[str, Path]:
        files = {}
        for name in _names_in(self._old):
            file = self._old / name
            # A relative link leads from where it used to be.
            files[name] = self._folder / os.readlink(file) if file.is_symlink() else file
        return files

    def _placed(self) -> list[str]:
        return [name for name in _names_in(self._listed) if not os.path.lexists(self._new / name)]

    def _unfinished(self) -> bool:
        return os.path.lexists(self._new / self._program) and self._is_plain_folder() and not self._superseded()

    def _superseded(self) -> bool:
        """Whether something else has put a model here since the save was cut off."""
        placed = self._placed()
        vacated = [name for name in _names_in(self._old) if name not in placed]
        if placed and holds_program(self._folder / f"{self._stem}.json"):
            return True
        # The program's name is the first to be vacated.
        expected_empty = [self._program, *vacated] if placed or vacated else []
        # Where the file system ignores case, a file that this save has placed answers to a vacated name too.
        others = set(_names_in(self._folder)).difference(placed)
        spellings = {name.casefold() for name in others}
        return any(name.casefold() in spellings and os.path.lexists(self._folder / name) for name in expected_empty)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("xb") as stream:
        stream.writelines(chunks)
        stream.flush()
        os.fsync(stream.fileno())


def _sync(*folders: Path) -> None:
    """Keep renames in order across a power cut, on the systems that can sync a folder."""
    for folder in folders:
        with contextlib.suppress(OSError), opened_folder(folder) as descriptor:
            os.fsync(descriptor)
