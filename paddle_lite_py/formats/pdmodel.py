"""Read the protobuf program of Fluid 1.x and Paddle 2."""

from typing import BinaryIO

from .._native import wire
from ..framework import Error, ProgramDesc
from ..framework.descs import BOOKKEEPING_ATTRS
from .bfloat16 import widen_bfloat16
from .legacy import mark_old_meanings


def read_program(stream: BinaryIO, keeps_notes: bool = True) -> ProgramDesc:
    """Notes, such as the call stack that made each operator, can be nine tenths of a file. Only saving needs them."""
    try:
        program = wire.read_program(stream, frozenset() if keeps_notes else BOOKKEEPING_ATTRS)
    except wire.Malformed:
        raise Error("not a Paddle program, or cut short: it does not parse as a ProgramDesc") from None
    if not program.blocks:
        raise Error("not a Paddle program: it has no blocks")
    mark_old_meanings(program)
    widen_bfloat16(program)
    return program
