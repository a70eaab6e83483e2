"""Read the protobuf program of Fluid 1.x and Paddle 2."""

from .._native import wire
from ..framework import Error, ProgramDesc
from .bfloat16 import widen_bfloat16
from .legacy import mark_old_meanings


def read_program(data: bytes) -> ProgramDesc:
    try:
        program = wire.read_program(data)
    except wire.Malformed:
        raise Error("not a Paddle program, or cut short: it does not parse as a ProgramDesc") from None
    if not program.blocks:
        raise Error("not a Paddle program: it has no blocks")
    mark_old_meanings(program)
    widen_bfloat16(program)
    return program
