"""Write a program as the .pdmodel and .pdiparams that Paddle 2.6 loads."""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..framework import Error, LoDTensor, Program, ProgramDesc, Scope
from ..framework.dtypes import code_of
from ..framework.errors import blaming
from .paddle26 import for_paddle26
from .params import stored_vars
from .pdmodel_encoder import encode_program
from .schema import TensorMessage

StrPath = str | os.PathLike[str]


def write_program(desc: ProgramDesc) -> bytes:
    """The contents of a .pdmodel. An Error lists everything in `desc` that Paddle 2.6 cannot do."""
    with blaming("the program is malformed and cannot be saved"):
        return encode_program(for_paddle26(desc))


def write_params(desc: ProgramDesc, scope: Scope) -> bytes:
    """The contents of a .pdiparams."""
    return b"".join(_records(desc, scope))


def output_paths(prefix: StrPath) -> tuple[Path, Path]:
    """The files that `save` writes. In a folder, they get Paddle's usual name."""
    text = os.fspath(prefix)
    if not text:
        raise Error("the path to save to is empty")
    if text.endswith(("/", os.sep)) or os.path.isdir(text):
        text = os.path.join(text, "inference")
    text = text.removesuffix(".pdmodel")
    return Path(f"{text}.pdmodel"), Path(f"{text}.pdiparams")


def save(program: Program, prefix: StrPath, *, overwrite: bool = False) -> list[Path]:
    """Write PREFIX.pdmodel and PREFIX.pdiparams, and return the files written. Both are whole before either appears.

    A model without weights gets no .pdiparams, since Paddle refuses an empty one.
    """
    model_path, params_path = output_paths(prefix)
    desc = program.origin_program
    contents: dict[Path, Iterable[bytes]] = {params_path: _records(desc, program.scope)} if stored_vars(desc) else {}
    # The program goes last, since that is the file by which a model is found.
    contents[model_path] = [write_program(desc)]
    try:
        for path in (model_path, params_path):
            if path.is_dir() or (os.path.lexists(path) and not overwrite):
                raise Error(f"{path} already exists")
        model_path.parent.mkdir(parents=True, exist_ok=True)
        _write_together(contents)
        if params_path not in contents:
            params_path.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {model_path}: {error.strerror or error}") from None
    return list(reversed(contents))


def _write_together(contents: dict[Path, Iterable[bytes]]) -> None:
    drafts = {path: path.with_name(f".{os.urandom(8).hex()}.part") for path in contents}
    try:
        for path, chunks in contents.items():
            with drafts[path].open("xb") as stream:
                stream.writelines(chunks)
                stream.flush()
                os.fsync(stream.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _records(desc: ProgramDesc, scope: Scope) -> Iterator[bytes]:
    for var in stored_vars(desc):
        tensor = getattr(scope.find_var(var.name), "_value", None)
        if not isinstance(tensor, LoDTensor) or tensor._array is None:
            raise Error(f"weight {var.name!r} has no value")
        array = np.asarray(tensor)
        yield struct.pack("<IQ", 0, len(tensor.lod()))
        for level in tensor.lod():
            yield struct.pack(f"<Q{len(level)}Q", 8 * len(level), *level)
        header = TensorMessage(dtype=code_of(array.dtype), dims=array.shape).SerializeToString()
        yield struct.pack("<Ii", 0, len(header)) + header
        yield array.tobytes()
