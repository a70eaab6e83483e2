from typing import Any

from .planned import PlannedOperator

class RoiOperator(PlannedOperator): ...

class RoiAlign(RoiOperator):
    parameters: dict[str, Any]

class RoiPool(RoiOperator): ...
class PsroiPool(RoiOperator): ...
