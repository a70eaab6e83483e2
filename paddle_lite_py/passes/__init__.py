"""origin_program -> optimize_program. Private."""

from ..framework import ProgramDesc, Scope


def optimize(origin: ProgramDesc, scope: Scope) -> ProgramDesc:
    return origin.copy()
