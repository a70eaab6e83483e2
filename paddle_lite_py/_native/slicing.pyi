from typing import Any

from .planned import PlannedOperator

class StridedView(PlannedOperator):
    parameters: dict[str, Any]

class Transpose2(StridedView): ...
class ShufflePixels(StridedView): ...

class Roll(PlannedOperator):
    parameters: list[dict[str, Any]]

class Broadcast(StridedView): ...
class ExpandV2(Broadcast): ...
class Slice(StridedView): ...

class LookupTableV2(PlannedOperator):
    parameters: dict[str, Any]
