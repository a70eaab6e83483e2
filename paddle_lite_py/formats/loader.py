"""Read a model's files into a Program."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..framework import Error, LoDTensor, Program, ProgramDesc, Scope, VarDesc
from ..framework.access import hold
from ..framework.collector import collector_paused
from ..framework.dataflow import check_blocks
from ..framework.errors import naming
from ..framework.locking import importing
from . import discovery
from .discovery import Folder
from .sniff import FOREIGN, HEAD_SIZE, PROGRAMS, kind_of, kind_of_file

StrPath = str | os.PathLike[str]
Weights = dict[str, LoDTensor]


class Loader:
    """Reads .pdmodel, Paddle 3 JSON and Paddle-Lite .nb models. The format is told by content."""

    def load(self, model: StrPath, params: StrPath | None = None) -> Program:
        """`model` is a folder, a program file, a path prefix, or a tar or zip archive.

        `params` is a combined file or a folder with a file for each weight. By default it is found beside the program.
        """
        return load_with_files(model, params)[0]

    @collector_paused()
    def load_bytes(self, model: bytes, params: bytes = b"") -> Program:
        """Read the contents of a program file and of its combined params file."""
        with naming("model bytes"):
            desc, weights = _read_program(io.BytesIO(model), bool(params))
        if weights is None:
            with naming("params bytes"):
                weights = _read_weights(io.BytesIO(params), _stored_vars(desc))
        with naming("model bytes"):
            return _finish(desc, weights)


class ModelPath:
    """The arguments of `Loader.load`."""

    def __init__(self, model: StrPath, params: StrPath | None = None) -> None:
        self.model, self.params = model, params

    def given(self) -> list[StrPath]:
        return [self.model, self.params] if self.params else [self.model]

    def load(self, keeps_notes: bool = True) -> Program:
        return load_with_files(self.model, self.params, keeps_notes)[0]

    def files(self) -> list[Path]:
        """Those whose contents decide what `load` gives. Empty if that cannot be told without reading the program."""
        if not os.fspath(self.model):
            return []
        with naming(self.model):
            if kind_of_file(Path(self.model)) == "archive":
                return [] if self.params else [Path(self.model)]
            folder, name = discovery.find_program(Path(self.model))
            if kind_of_file(folder.file(name)) == "nb":
                return [] if self.params else [folder.file(name)]
            params = folder.locate(Path(self.params)) if self.params else discovery.combined_params(folder, name)
            return [folder.file(name), params] if params and params.is_file() else []


@collector_paused()
def load_with_files(
    model: StrPath, params: StrPath | None = None, keeps_notes: bool = True
) -> tuple[Program, list[Path]]:
    """`Loader.load`, and the files that it read. A program that will only be run need not keep Paddle's notes."""
    with opened(model, params) as path:
        program, files = _load(path, params, keeps_notes)
    return program, files if path == Path(model) else [Path(model)]


@contextmanager
def opened(model: StrPath, params: StrPath | None) -> Iterator[Path]:
    """`model` itself, or a temporary folder if it is an archive."""
    if not os.fspath(model):
        raise Error("the model's path is empty")
    with naming(model):
        is_archive = kind_of_file(Path(model)) == "archive"
        if is_archive and params:
            raise Error("an archive holds its own weights; pass no params")
    if not is_archive:
        yield Path(model)
        return
    with importing:
        from .archives import unpacked

    with unpacked(Path(model)) as folder:
        yield folder


def weight_files_of(folder: Folder, program: str) -> list[Path]:
    """The files that loading `program` would take its weights from."""
    with naming(folder.file(program)), folder.file(program).open("rb") as stream:
        desc, weights = _read_program(stream, params_given=False)
        return list(_weight_files(folder, program, None, _stored_vars(desc))) if weights is None else []


def _load(model: Path, params: StrPath | None, keeps_notes: bool) -> tuple[Program, list[Path]]:
    with naming(model):
        folder, name = discovery.find_program(model)
    path = folder.file(name)
    with naming(path), path.open("rb") as stream:
        first_seen = _stamp(os.fstat(stream.fileno()))
        desc, weights = _read_program(stream, bool(params), keeps_notes)
        files = _weight_files(folder, name, params, _stored_vars(desc)) if weights is None else {}
    weights = weights or {}
    for file, variables in files.items():
        with naming(file), file.open("rb") as stream:
            weights.update(_read_weights(stream, variables))
    with naming(path):
        # A save takes the program away before the weights, so they may be the next model's only if it has gone.
        if not path.exists() or _stamp(path.stat()) != first_seen or folder.save_has_gone_on():
            raise Error("the model was replaced while it was being read; load it again")
        return _finish(desc, weights), [path, *files]


def _stamp(status: os.stat_result) -> tuple[int, int]:
    # Not the inode number, which some network file systems do not keep.
    return status.st_size, status.st_mtime_ns


def assemble(desc: ProgramDesc, weights: Weights) -> Program:
    check_blocks(desc)
    scope = Scope()
    for name, tensor in weights.items():
        hold(scope.var(name), tensor)
    return Program(desc, scope)


def _kind(stream: BinaryIO) -> str:
    kind = kind_of(stream.read(HEAD_SIZE))
    stream.seek(0)
    if kind in FOREIGN:
        raise Error(f"this is {FOREIGN[kind]}")
    return kind


def _read_program(stream: BinaryIO, params_given: bool, keeps_notes: bool = True) -> tuple[ProgramDesc, Weights | None]:
    """The program, and its weights if the same file holds them."""
    kind = _kind(stream)
    if kind == "empty":
        raise Error("it is empty")
    if kind == "params":
        advice = "are model and params swapped?" if params_given else "pass the program file or its folder"
        raise Error(f"this holds weights, not a program; {advice}")
    if kind == "nb":
        with importing:
            from . import nb

        if params_given:
            raise Error("a Paddle-Lite .nb model holds its own weights; pass no params")
        return nb.read_model(stream.read())
    if kind == "json":
        with importing:
            from . import pir

        return pir.read_program(stream.read()), None
    with importing:
        from . import pdmodel

    return pdmodel.read_program(stream, keeps_notes), None


def _weight_files(
    folder: Folder, program: str, params: StrPath | None, variables: list[VarDesc]
) -> dict[Path, list[VarDesc]]:
    named = folder.locate(Path(params)) if params else None
    # Paddle saves no params file for a model without weights, and callers name one all the same.
    if not variables and not (named and named.is_file()):
        return {}
    source = named or discovery.find_params(folder, program, variables)
    if source.is_dir():
        return {discovery.variable_file(source, var.name): [var] for var in variables}
    return {source: variables}


def _stored_vars(desc: ProgramDesc) -> list[VarDesc]:
    """The readers of weights are imported late, since a start from the cache needs none of them."""
    with importing:
        from .params import stored_vars

    return stored_vars(desc)


def _read_weights(stream: BinaryIO, variables: list[VarDesc]) -> Weights:
    if _kind(stream) in PROGRAMS:
        raise Error("this holds a program, not weights")
    with importing:
        from .params import read_params

    return read_params(stream, variables)


def _finish(desc: ProgramDesc, weights: Weights) -> Program:
    with importing:
        from .packed_weights import unpack_weights

    unpack_weights(desc, weights)
    return assemble(desc, weights)
