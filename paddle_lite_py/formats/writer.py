"""Write a program as the .pdmodel and .pdiparams that Paddle 2.6 loads."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ..framework import Error, Program, ProgramDesc, Scope
from ..framework.access import array_of, held_by
from ..framework.dtypes import code_of
from ..framework.errors import blaming
from .destination import Destination
from .loader import StrPath
from .paddle26 import for_paddle26
from .params import stored_vars
from .pdmodel_encoder import encode_program
from .schema import TensorMessage


def write_program(desc: ProgramDesc) -> bytes:
    """The contents of a .pdmodel. An Error lists everything in `desc` that Paddle 2.6 cannot do."""
    with blaming("the program is malformed and cannot be saved"):
        return encode_program(for_paddle26(desc))


def write_params(desc: ProgramDesc, scope: Scope) -> bytes:
    """The contents of a .pdiparams."""
    return b"".join(_records(desc, scope))


def save(
    program: Program, prefix: StrPath, *, overwrite: bool = False, companions: Mapping[str, bytes] | None = None
) -> list[Path]:
    """Write PREFIX.pdmodel, PREFIX.pdiparams and any `companions` beside them, and return the files written.

    A model without weights gets no .pdiparams, since Paddle refuses an empty one.
    """
    destination = Destination(prefix)
    desc = program.origin_program
    contents: dict[str, Iterable[bytes]] = {destination.program.name: [write_program(desc)]}
    if stored_vars(desc):
        contents[destination.params.name] = _records(desc, program.scope)
    for name, data in (companions or {}).items():
        contents[name] = [data]
    destination.write(contents, overwrite)
    return [destination.folder / name for name in contents]


def _records(desc: ProgramDesc, scope: Scope) -> Iterator[bytes]:
    for var in stored_vars(desc):
        tensor = held_by(scope.find_var(var.name))
        if array_of(tensor) is None:
            raise Error(f"weight {var.name!r} has no value")
        array = np.asarray(tensor)
        yield struct.pack("<IQ", 0, len(tensor.lod()))
        for level in tensor.lod():
            yield struct.pack(f"<Q{len(level)}Q", 8 * len(level), *level)
        header = TensorMessage(dtype=code_of(array.dtype), dims=array.shape).SerializeToString()
        yield struct.pack("<Ii", 0, len(header)) + header
        yield array.tobytes()
