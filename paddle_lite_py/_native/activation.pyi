from typing import Any

from .planned import PlannedOperator

ACTIVATION_TYPES: frozenset[str]
EPILOGUE_ATTRS: tuple[str, ...]

class Unary(PlannedOperator):
    parameters: dict[str, Any]
    def form(self) -> tuple[Any, ...]: ...

class Gate(PlannedOperator):
    parameters: dict[str, Any]

class Clip(Unary): ...
class Pow(Unary): ...
class Scale(Unary): ...
class RoundToLevels(Unary): ...
