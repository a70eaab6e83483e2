from typing import ClassVar

from .operator import Operator

MAX_TENSOR_BYTES: int

class Declined(Exception): ...

class PlannedOperator(Operator):
    data_slots: ClassVar[tuple[str, ...]]
    plannable: bool
    flops: float
    method: str
    def release(self) -> None: ...
