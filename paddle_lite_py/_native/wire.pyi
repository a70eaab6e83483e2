from typing import BinaryIO

from ..framework import ProgramDesc

__all__ = ["Malformed", "read_program", "read_tensor_header"]

class Malformed(ValueError): ...

def read_program(stream: BinaryIO, unwanted: frozenset[str] = ...) -> ProgramDesc: ...
def read_tensor_header(data: bytes) -> tuple[int, tuple[int, ...]]: ...
