from collections.abc import Container, Iterable
from typing import final

from .cell import Cells
from .context import Context
from .operator import Operator
from .steps import Step

@final
class Segment(Step):
    @property
    def operators(self) -> list[Operator]: ...
    def __init__(
        self, operators: Iterable[Operator], at_plan_time: Container[Operator], cells: Cells, context: Context
    ) -> None: ...
    def offer_to_device(self) -> None: ...
