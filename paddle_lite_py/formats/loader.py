"""Read a model's files into a Program."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..framework import Error, LoDTensor, Program, ProgramDesc, Scope, VarDesc
from ..framework.dataflow import check_blocks
from ..framework.locking import importing
from . import discovery, pdmodel
from .packed_weights import unpack_weights
from .params import read_params, stored_vars
from .sniff import FOREIGN, HEAD_SIZE, PROGRAMS, kind_of

StrPath = str | os.PathLike[str]
Weights = dict[str, LoDTensor]


class Loader:
    """Reads .pdmodel, Paddle 3 JSON and Paddle-Lite .nb models. The format is told by content."""

    def load(self, model: StrPath, params: StrPath | None = None) -> Program:
        """`model` is a folder, a program file or a path prefix.

        `params` is a combined file or a folder with a file for each weight. By default it is found beside the program.
        """
        return load_with_files(model, params)[0]

    def load_bytes(self, model: bytes, params: bytes = b"") -> Program:
        """Read the contents of a program file and of its combined params file."""
        with _naming("model bytes"):
            desc, weights = _read_program(io.BytesIO(model), bool(params))
        if weights is None:
            with _naming("params bytes"):
                weights = _read_weights(io.BytesIO(params), stored_vars(desc))
        with _naming("model bytes"):
            return _finish(desc, weights)


def load_with_files(model: StrPath, params: StrPath | None = None) -> tuple[Program, list[Path]]:
    """`Loader.load`, and the files that it read."""
    if not os.fspath(model):
        raise Error("the model's path is empty")
    with _naming(model):
        path = discovery.find_program(Path(model))
    with _naming(path), path.open("rb") as stream:
        desc, weights = _read_program(stream, bool(params))
        files = _weight_files(path, params, stored_vars(desc)) if weights is None else {}
    weights = weights or {}
    for file, variables in files.items():
        with _naming(file), file.open("rb") as stream:
            weights.update(_read_weights(stream, variables))
    with _naming(path):
        return _finish(desc, weights), [path, *files]


def assemble(desc: ProgramDesc, weights: Weights) -> Program:
    check_blocks(desc)
    scope = Scope()
    for name, tensor in weights.items():
        scope.var(name)._value = tensor
    return Program(desc, scope)


@contextmanager
def _naming(source: StrPath) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{os.fspath(source)}: {error}") from None
    except MemoryError:
        raise Error(f"{os.fspath(source)}: out of memory") from None
    except OSError as error:
        raise Error(f"{os.fspath(source)}: {error.strerror or error}") from None


def _kind(stream: BinaryIO) -> str:
    kind = kind_of(stream.read(HEAD_SIZE))
    stream.seek(0)
    if kind in FOREIGN:
        raise Error(f"this is {FOREIGN[kind]}")
    return kind


def _read_program(stream: BinaryIO, params_given: bool) -> tuple[ProgramDesc, Weights | None]:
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
    return pdmodel.read_program(stream.read()), None


def _weight_files(program: Path, params: StrPath | None, variables: list[VarDesc]) -> dict[Path, list[VarDesc]]:
    # Paddle saves no params file for a model without weights, and callers name one all the same.
    if not variables and not (params and Path(params).is_file()):
        return {}
    source = Path(params) if params else discovery.find_params(program, variables)
    if source.is_dir():
        return {discovery.variable_file(source, var.name): [var] for var in variables}
    return {source: variables}


def _read_weights(stream: BinaryIO, variables: list[VarDesc]) -> Weights:
    if _kind(stream) in PROGRAMS:
        raise Error("this holds a program, not weights")
    return read_params(stream, variables)


def _finish(desc: ProgramDesc, weights: Weights) -> Program:
    unpack_weights(desc, weights)
    return assemble(desc, weights)
