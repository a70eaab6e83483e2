from typing import Any

from .planned import PlannedOperator

class SequenceOperator(PlannedOperator): ...

class SequencePool(SequenceOperator):
    parameters: dict[str, Any]

class SequenceConv(SequenceOperator):
    parameters: dict[str, Any]
