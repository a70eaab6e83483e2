from typing import Any

from .planned import PlannedOperator

MOST_MASKS: int

class Attention(PlannedOperator):
    parameters: dict[str, Any]

class Rotary(PlannedOperator):
    parameters: dict[str, Any]
