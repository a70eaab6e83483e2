from collections.abc import Container, Iterable, Sequence
from typing import Any, final

import numpy as np

from ..framework import Variable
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
    def sources(self) -> tuple[list[Variable], list[Variable]]: ...
    def outline(self, escaping: Iterable[Variable]) -> tuple[list[Any], list[Any]]: ...

def new_result(shape: Sequence[int]) -> np.ndarray: ...
def lay_out(buffers: list[tuple[int, float, float]]) -> tuple[list[int], int]: ...
