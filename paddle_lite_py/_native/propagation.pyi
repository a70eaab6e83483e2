from collections.abc import Callable, Mapping
from typing import final

from ..framework import Error, OpDesc, VarDesc
from .operator import Operator
from .typed import TensorType

@final
class Typed:
    results: dict[str, TensorType]
    error: Error | None
    operator: Operator | None
    runs_blocks: bool
    before: dict[str, TensorType]
    def __init__(self, results: dict[str, TensorType], before: dict[str, TensorType] | None = None) -> None: ...

@final
class Rules:
    def apply(
        self, op: OpDesc, type_of: Callable[[str], TensorType], written: list[str], declared: Mapping[str, VarDesc]
    ) -> Typed: ...

def unknown_type(var: VarDesc | None) -> TensorType: ...
