from typing import Any

from .planned import PlannedOperator

class Ranking(PlannedOperator):
    parameters: dict[str, Any]

class ArgExtreme(Ranking): ...
class TopK(Ranking): ...
class BestClass(PlannedOperator): ...
