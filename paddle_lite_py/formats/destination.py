"""Where a model is saved, and what has to go so that the same path then loads it."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..framework import Error
from ..framework.errors import check_path, os_reason, printable
from ..framework.locking import exclusive
from .discovery import Folder, listed, stem_of
from .journal import Journal
from .loader import StrPath, weight_files_of
from .sniff import holds_program, is_journal, kind_of_file

# Paddle 2 describes the weights once more in the second file.
_PARAMS_SUFFIXES = (".pdiparams", ".pdiparams.info")


class Destination:
    """A path prefix, a .pdmodel, or a folder, in which the files get Paddle's usual name."""

    def __init__(self, path: StrPath) -> None:
        self._given = text = os.fspath(path)
        if not text:
            raise Error("the path to save to is empty")
        check_path(text)
        self._whole_folder = text.endswith(("/", os.sep)) or os.path.isdir(text)
        prefix = os.path.join(text, "inference") if self._whole_folder else text.removesuffix(".pdmodel")
        self.program, self.params = Path(f"{prefix}.pdmodel"), Path(f"{prefix}.pdiparams")
        self.folder = self.program.parent

    def old_files(self, overwrite: bool) -> list[Path]:
        """The files that a save replaces or removes. Without `overwrite`, those for which it is refused."""
        folder = Folder(self.folder)
        replaced = self._replaced_programs(folder, overwrite)
        return [*map(folder.file, self._in_the_way(folder, replaced)), *self._left_over(folder, replaced)]

    def write(self, contents: Mapping[str, Iterable[bytes]], overwrite: bool) -> None:
        """Put the files in place, all or none."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with exclusive(self.folder):
                for name in filter(is_journal, os.listdir(self.folder)):
                    Journal(self.folder / name).settle()
                self._replace(contents, overwrite)
        except OSError as error:
            raise Error(f"cannot write {self.program}: {os_reason(error, self.folder)}") from None
        # The model is saved, whether or not the folder can be looked at again.
        with contextlib.suppress(OSError, Error):
            self._warn_of_rivals()

    def _warn_of_rivals(self) -> None:
        if self._whole_folder and len(models := Folder(self.folder).models()) > 1:
            words = f"{self.folder} now holds several models ({listed(models)}); load the new one as {self.program}"
            warnings.warn(printable(words), stacklevel=2)

    def _replace(self, contents: Mapping[str, Iterable[bytes]], overwrite: bool) -> None:
        folder = Folder(self.folder)
        replaced = self._replaced_programs(folder, overwrite)
        taken = [name for name in contents if os.path.lexists(self.folder / name)]
        old = list(dict.fromkeys(map(folder.as_listed, self._in_the_way(folder, replaced) + taken)))
        for name in old:
            if (self.folder / name).is_dir():
                raise Error(f"{self.folder / name} already exists, and is a folder")
            if not overwrite:
                raise Error(f"{self.folder / name} already exists; pass overwrite=True to replace it")
        left_over = [path for path in self._left_over(folder, replaced) if path.name not in old]
        journal = Journal.of(self.program)
        try:
            journal.replace(old, contents)
        finally:
            # What cannot be put back or cleared now does no harm, and the next save sees to it.
            with contextlib.suppress(OSError):
                journal.settle()
        for path in left_over:
            with contextlib.suppress(OSError):
                path.unlink()

    def _replaced_programs(self, folder: Folder, overwrite: bool) -> list[str]:
        """A folder's one model gives way, whatever its name. Otherwise the new one goes beside those of other names."""
        return folder.programs() if self._whole_folder and overwrite and len(folder.models()) <= 1 else []

    def _in_the_way(self, folder: Folder, replaced: list[str]) -> list[str]:
        """With `replaced`: the programs that the new one's prefix would load, and the new weights' namesakes."""
        stem = self.program.name.removesuffix(".pdmodel")
        names = folder.spellings(stem, ".json") + folder.spellings(stem, ".pdmodel")
        programs = replaced + [name for name in names if folder.is_program(name) and name not in replaced]
        if not self._whole_folder:
            bare = folder.file(stem)
            if holds_program(bare) and stem_of(stem) == stem and kind_of_file(bare) != "nb":
                programs.append(stem)
            elif bare.is_file() and not self._given.endswith(".pdmodel"):
                raise Error(f"{self._given} is a file, so it would not load the new model; choose another name")
        return programs + [name for suffix in _PARAMS_SUFFIXES for name in folder.spellings(stem, suffix)]

    def _left_over(self, folder: Folder, replaced: list[str]) -> list[Path]:
        """The replaced model's weights, whatever their names. Beside a prefix they stay, as others may share them."""
        files: set[Path] = set()
        for program in replaced:
            files.update(folder.file(name) for name in folder.spellings(stem_of(program), ".pdiparams.info"))
            # A program that cannot be read does not say which files are its own.
            with contextlib.suppress(Error):
                files.update(filter(self._is_own_weights_file, weight_files_of(folder, program)))
        return sorted(files)

    def _is_own_weights_file(self, path: Path) -> bool:
        return path.parent.resolve().is_relative_to(self.folder.resolve()) and kind_of_file(path) == "params"
