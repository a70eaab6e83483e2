"""Connect Program to the layers above it. Each is imported when it is first used."""

from pathlib import Path
from typing import Any

from .framework import Program, ProgramDesc, Scope
from .framework.locking import importing


class Services:
    def optimize(self, origin: ProgramDesc, scope: Scope) -> ProgramDesc:
        with importing:
            from . import passes

        return passes.optimize(origin, scope)

    def to_bytes(self, program: Program) -> tuple[bytes, bytes]:
        with importing:
            from .formats import writer

        return writer.write_program(program.origin_program), writer.write_params(program.origin_program, program.scope)

    def save(self, program: Program, prefix: str, overwrite: bool) -> list[Path]:
        with importing:
            from .formats import writer

        return writer.save(program, prefix, overwrite=overwrite)

    def call(self, program: Program, values: tuple[Any, ...], named: dict[str, Any]) -> Any:
        with importing:
            from .express.calls import call

        return call(program, values, named)
