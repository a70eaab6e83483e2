from collections.abc import Container, Iterable
from typing import final

from ..framework import Scope, Variable
from .cell import Cells
from .compiled import CompiledOperator, ControlOperator
from .context import Context
from .operator import Operator
from .steps import ScopeStep, Step

@final
class Block:
    scope: Scope
    steps: list[Step]
    def __init__(
        self,
        steps: Iterable[Step],
        scope: Scope,
        cells: Cells,
        context: Context,
        temporary: Container[Variable] | None = None,
        arrays: Iterable[Variable] = (),
    ) -> None: ...
    def run_once_per_loop(self, step: Step, body: Block) -> None: ...
    def finish(self) -> None: ...
    def abandon_if_torn(self) -> bool: ...
    def run(self) -> None: ...

@final
class ControlStep(Step):
    def __init__(self, operator: ControlOperator, cells: Cells, context: Context) -> None: ...

@final
class OperatorStep(ScopeStep):
    def __init__(self, operator: Operator, cells: Cells, context: Context) -> None: ...

def is_plannable(operator: Operator) -> bool: ...
def step_for(operator: Operator, cells: Cells, context: Context) -> Step: ...
def block_of_one(operator: CompiledOperator, context: Context) -> Block: ...
