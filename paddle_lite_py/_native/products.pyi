from typing import Any

from .planned import PlannedOperator

class Matmul(PlannedOperator):
    parameters: dict[str, Any]
