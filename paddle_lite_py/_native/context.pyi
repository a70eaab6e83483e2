from collections.abc import Set

from typing_extensions import Self

from ..framework import ProgramDesc
from .offload import Offload
from .operator import Operator

class Context:
    thread_count: int
    constants: Set[str]
    prepared: dict[object, object]
    profile: list[tuple[list[Operator], float, float]] | None
    instruction_set: str
    low_memory: bool
    pairs_products: bool
    arena_bytes: int
    def __new__(
        cls,
        threads: int = 1,
        constants: Set[str] = ...,
        twin: Context | None = None,
        low_precision: bool = False,
        low_memory: bool = False,
    ) -> Self: ...
    @property
    def arithmetic(self) -> str: ...
    @property
    def packing_traits(self) -> list[str | int]: ...
    def release_arena(self) -> None: ...
    def offload(self, operators: list[Operator]) -> Offload | None: ...
    def finish_binding(self, program: ProgramDesc) -> None: ...

def instruction_sets() -> list[str]: ...
