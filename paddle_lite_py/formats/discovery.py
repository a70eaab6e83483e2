"""Find the files of a model from the path that a user gives."""

from pathlib import Path, PurePath

from ..framework import Error, VarDesc
from .sniff import FOREIGN, HEAD_SIZE, kind_of

_BARE_NAMES = ("__model__", "model")
# In order of preference, when one prefix has several. Paddle 3 also takes .json before .pdmodel.
_SUFFIXES = (".json", ".pdmodel", ".nb")
_MOST_LISTED = 12


def find_program(path: Path) -> Path:
    """The program file that a file, a folder or a path prefix stands for."""
    if path.is_file():
        return path
    programs = _programs_in(path) if path.is_dir() else []
    if len(programs) > 1:
        raise Error(f"the folder holds several models; pass one of {_listed([p.name for p in programs])}")
    programs += [file for suffix in _SUFFIXES if (file := Path(f"{path}{suffix}")).is_file()]
    if programs:
        return programs[0]
    if path.is_dir():
        raise Error(f"the folder holds no model (*.pdmodel, *.json, *.nb, __model__ or model); {_contents(path)}")
    checkpoint = Path(f"{path}.pdparams")
    if checkpoint.is_file():
        raise Error(f"there is no inference model with this prefix; {checkpoint.name} is {FOREIGN['pickle']}")
    raise Error("not a regular file" if path.exists() else "no such file, folder or path prefix")


def find_params(program: Path, variables: list[VarDesc]) -> Path:
    """The combined params file beside `program`, or its folder if that has a file for each variable."""
    folder = program.parent
    stem = program.stem if program.suffix in _SUFFIXES else program.name
    names = [f"{stem}.pdiparams", *(("__params__", "params") if stem in _BARE_NAMES else ())]
    for name in names:
        if (folder / name).is_file():
            return folder / name
    if any(variable_file(folder, var.name).is_file() for var in variables):
        return folder
    raise Error(
        f"its {len(variables)} weights are missing: there is no {' or '.join(names)} beside it, nor a file for each, "
        f"such as {variables[0].name!r}. If the params file has another name, pass it too; {_contents(folder)}"
    )


def variable_file(folder: Path, name: str) -> Path:
    """Judged by the name alone, because model caches fill a folder with links to files elsewhere."""
    relative = PurePath(name)
    if relative.anchor or ".." in relative.parts or "\0" in name:
        raise Error(f"the name of weight {name!r} does not lead to a file inside the model's folder")
    return folder / relative


def _entries(folder: Path) -> list[Path]:
    # Archives made on macOS put a hidden "._name" beside each file.
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(HEAD_SIZE)


def _is_program(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix == ".json":
        return path.with_suffix(".pdiparams").is_file() or path.stem == "__model__" or b'"base_code"' in _head(path)
    return path.suffix in _SUFFIXES or path.name in _BARE_NAMES


def _programs_in(folder: Path) -> list[Path]:
    found = [path for path in _entries(folder) if _is_program(path)]
    twins = {twin for path in found if path.suffix == ".json" for twin in (path.stem, f"{path.stem}.pdmodel")}
    return [path for path in found if path.name not in twins]


def _listed(names: list[str], separator: str = ", ") -> str:
    more = [f"and {len(names) - _MOST_LISTED} more"] if len(names) > _MOST_LISTED else []
    return separator.join(names[:_MOST_LISTED] + more)


def _remark(path: Path) -> str:
    try:
        if path.is_dir():
            return "holds a model" if _programs_in(path) else ""
        kind = kind_of(_head(path)) if path.is_file() else "unknown"
    except OSError as error:
        return error.strerror or ""
    return FOREIGN.get(kind, "")


def _contents(folder: Path) -> str:
    remarks = {path.name + "/" * path.is_dir(): _remark(path) for path in _entries(folder)}
    names = sorted(remarks, key=lambda name: not remarks[name])
    return "found " + (_listed([f"{name} ({remarks[name]})" if remarks[name] else name for name in names]) or "nothing")
