from typing import Any

from .planned import PlannedOperator

class GroupNorm(PlannedOperator):
    parameters: dict[str, Any]
