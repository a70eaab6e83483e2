"""Find the files of a model from the path that a user gives."""

import os
from functools import cached_property
from pathlib import Path, PurePath

from ..framework import Error, VarDesc
from ..framework.errors import broken_link
from ..framework.locking import importing
from .sniff import FOREIGN, holds_program, is_journal, kind_of_file

_BARE_NAMES = ("__model__", "model")
# In order of preference, when one prefix has several. Paddle 3 also takes .json before .pdmodel.
_SUFFIXES = (".json", ".pdmodel", ".nb")
_MOST_LISTED = 12


class Folder:
    """The files of a folder by name. Those that an unfinished save has moved appear as they were before it."""

    def __init__(self, path: Path, moved: dict[str, Path | None] | None = None) -> None:
        self.path = path
        self._moved = self._moved_files() if moved is None else moved

    @cached_property
    def _listing(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            # Files can be opened by name in a folder that may not be listed.
            return []

    def _moved_files(self) -> dict[str, Path | None]:
        moved = {}
        for name in filter(is_journal, self._listing):
            with importing:
                from .journal import Journal

            moved.update(Journal(self.path / name).earlier_files())
        return moved

    def save_has_gone_on(self) -> bool:
        return bool(self._moved) and Folder(self.path)._moved != self._moved

    def names(self) -> list[str]:
        present = (name for name in {*self._listing, *self._moved} if self._moved.get(name, name))
        # Archives made on macOS put a hidden "._name" beside each file.
        return sorted(name for name in present if not name.startswith("."))

    def file(self, name: str) -> Path:
        return self._moved.get(name) or self.path / name

    def locate(self, path: Path) -> Path:
        """Where a file that the user names is now."""
        if path.name in self._moved and os.path.realpath(path.parent) == os.path.realpath(self.path):
            # A file that the save added is not the old model's.
            return self._moved[path.name] or Path(os.devnull)
        return path

    def has(self, name: str) -> bool:
        """A broken link counts, so that opening it gives the reason."""
        if name in self._moved:
            return self._moved[name] is not None
        path = self.path / name
        return os.path.isfile(path) or (os.path.islink(path) and not os.path.exists(path))

    def as_listed(self, name: str) -> str:
        """The one spelling of an existing file's name, where the file system ignores case."""
        if name in self._listing:
            return name
        return next((entry for entry in self._listing if entry.casefold() == name.casefold()), name)

    def spellings(self, stem: str, suffix: str) -> list[str]:
        """The files called `stem` and `suffix`, with the suffix in any case, lower case first."""
        known = {*self._listing, *self._moved}
        names = [name for name in known if name.startswith(stem) and name[len(stem) :].lower() == suffix]
        return [name for name in sorted(names, reverse=True) or [stem + suffix] if self.has(name)]

    def is_program(self, name: str) -> bool:
        """Only Paddle uses the names *.pdmodel and __model__. Other files have to look like a program."""
        if _suffix(name) == ".pdmodel" or name == "__model__":
            return self.has(name)
        return (_suffix(name) in _SUFFIXES or name in _BARE_NAMES) and holds_program(self.file(name))

    def programs(self) -> list[str]:
        return [name for name in self.names() if self.is_program(name)]

    def models(self) -> list[str]:
        """One program for each model: those that differ only in format or in the suffix's case are the same model."""
        chosen: dict[str, str] = {}
        # The last one wins: JSON, and else the spelling in lower case.
        for name in sorted(self.programs(), key=lambda name: _suffix(name) == ".json"):
            chosen[name if _suffix(name) == ".nb" else stem_of(name)] = name
        return sorted(chosen.values())


def stem_of(program: str) -> str:
    return PurePath(program).stem if _suffix(program) in _SUFFIXES else program


def find_program(path: Path) -> tuple[Folder, str]:
    """The program that a file, a folder or a path prefix stands for, as its folder and its name."""
    if path.is_file():
        # A program that is in its place has its weights in theirs, so the folder need not be listed.
        return Folder(path.parent, moved={}), path.name
    inside = Folder(path, moved=None if path.is_dir() else {})
    if models := inside.models():
        if len(models) > 1:
            raise Error(f"the folder holds several models; pass one of {listed(models)}")
        return inside, models[0]
    beside = Folder(path.parent)
    if beside.has(path.name):
        return beside, path.name
    prefixed = [name for suffix in _SUFFIXES for name in beside.spellings(path.name, suffix)]
    if programs := [name for name in prefixed if beside.is_program(name)]:
        return beside, programs[0]
    # Failing those, reading a file that is only named like a program tells what is wrong with it.
    if suspects := [name for name in inside.names() if _is_named_like_a_program(inside, name)]:
        return inside, suspects[0]
    if prefixed:
        return beside, prefixed[0]
    raise Error(_why_there_is_none(path))


def combined_params(folder: Folder, program: str) -> Path | None:
    found = folder.spellings(stem_of(program), ".pdiparams") + list(filter(folder.has, _bare_params(program)))
    return folder.file(found[0]) if found else None


def _bare_params(program: str) -> tuple[str, ...]:
    return ("__params__", "params") if stem_of(program) in _BARE_NAMES else ()


def find_params(folder: Folder, program: str, variables: list[VarDesc]) -> Path:
    """The combined params file beside `program`, or the folder if that has a file for each variable."""
    if combined := combined_params(folder, program):
        return combined
    if any(os.path.lexists(variable_file(folder.path, var.name)) for var in variables):
        return folder.path
    expected = [f"{stem_of(program)}.pdiparams", *_bare_params(program)]
    raise Error(
        f"its {len(variables)} weights are missing: there is no {' or '.join(expected)} beside it, "
        f"nor a file for each, such as {variables[0].name!r}. If the params file has another name, pass it too; "
        f"{_contents(folder)}"
    )


def variable_file(folder: Path, name: str) -> Path:
    """Judged by the name alone, because model caches fill a folder with links to files elsewhere."""
    relative = PurePath(name)
    if relative.anchor or ".." in relative.parts or "\0" in name:
        raise Error(f"the name of weight {name!r} does not lead to a file inside the model's folder")
    return folder / relative


def listed(names: list[str]) -> str:
    more = [f"and {len(names) - _MOST_LISTED} more"] if len(names) > _MOST_LISTED else []
    return ", ".join(names[:_MOST_LISTED] + more)


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _is_named_like_a_program(folder: Folder, name: str) -> bool:
    if _suffix(name) == ".json":
        stem = stem_of(name)
        return folder.has(name) and (stem == "__model__" or bool(folder.spellings(stem, ".pdiparams")))
    return (_suffix(name) in _SUFFIXES or name in _BARE_NAMES) and folder.has(name)


def _why_there_is_none(path: Path) -> str:
    if path.is_dir():
        # Raises if the folder may not be read.
        os.listdir(path)
        return f"the folder holds no model (*.pdmodel, *.json, *.nb, __model__ or model); {_contents(Folder(path))}"
    checkpoint = Path(f"{path}.pdparams")
    if checkpoint.is_file():
        return f"there is no inference model with this prefix; {checkpoint.name} is {FOREIGN['pickle']}"
    return "not a regular file" if path.exists() else broken_link(path) or "no such file, folder or path prefix"


def _remark(path: Path) -> str:
    try:
        if path.is_dir():
            return "holds a model" if Folder(path).models() else ""
        return broken_link(path) or FOREIGN.get(kind_of_file(path), "")
    except OSError as error:
        return error.strerror or ""


def _contents(folder: Folder) -> str:
    remarks = {name + "/" * folder.file(name).is_dir(): _remark(folder.file(name)) for name in folder.names()}
    names = sorted(remarks, key=lambda name: not remarks[name])
    return "found " + (listed([f"{name} ({remarks[name]})" if remarks[name] else name for name in names]) or "nothing")
