from collections.abc import Iterable
from typing import Any, final

from ..framework import Variable
from .cell import Cells
from .compiled import DynamicOperator
from .context import Context

class Step: ...

class ScopeStep(Step):
    runner: Any
    def __init__(
        self, runner: Any, reads: Iterable[Variable], writes: Iterable[Variable], cells: Cells, context: Context
    ) -> None: ...

@final
class DynamicStep(Step):
    def __init__(self, operator: DynamicOperator, cells: Cells, context: Context) -> None: ...
