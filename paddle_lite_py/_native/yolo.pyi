from typing import Any

from .planned import PlannedOperator

class YoloBox(PlannedOperator):
    parameters: dict[str, Any]
