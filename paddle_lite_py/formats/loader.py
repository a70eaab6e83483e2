"""Find a model's files and read them into a Program."""

import io
import os
from pathlib import Path

from ..framework import LoDTensor, Program, ProgramDesc, Scope
from ..framework.dataflow import check_blocks
from ..passes import optimize
from . import pdmodel
from .params import read_params, stored_vars

StrPath = str | os.PathLike[str]


class Loader:
    """Reads models."""

    def load(self, model: StrPath, params: StrPath | None = None) -> Program:
        path = Path(model)
        if path.is_dir():
            path = path / "__model__"
        desc = _read_program(path.read_bytes())
        weights = {}
        if params:
            with open(params, "rb") as stream:
                weights = read_params(stream, stored_vars(desc))
        else:
            for var in stored_vars(desc):
                with open(path.parent / var.name, "rb") as stream:
                    weights.update(read_params(stream, [var]))
        return assemble(desc, weights)

    def load_bytes(self, model: bytes, params: bytes = b"") -> Program:
        desc = _read_program(model)
        return assemble(desc, read_params(io.BytesIO(params), stored_vars(desc)))


def _read_program(data: bytes) -> ProgramDesc:
    if data.lstrip().startswith(b"{"):
        from . import pir

        return pir.read_program(data)
    return pdmodel.read_program(data)


def assemble(desc: ProgramDesc, weights: dict[str, LoDTensor]) -> Program:
    check_blocks(desc)
    scope = Scope()
    for name, tensor in weights.items():
        scope.var(name)._value = tensor
    return Program(desc, scope, optimize)
