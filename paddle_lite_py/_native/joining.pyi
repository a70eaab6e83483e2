from typing import Any

from .planned import PlannedOperator

class Partition(PlannedOperator):
    parameters: dict[str, Any]

class Concat(Partition): ...
class Stack(Partition): ...
class Split(Partition): ...
