from collections.abc import Container, Iterable
from typing import Any

from ..framework import Variable
from .context import Context
from .operator import Operator

class Segment:
    operators: list[Operator]
    def __init__(
        self,
        operators: Iterable[Operator],
        at_plan_time: Iterable[Operator],
        escaping: Container[Variable],
        context: Context,
    ) -> None: ...
    def run(self) -> None: ...
    def sources(self) -> tuple[list[Variable], list[Variable]]: ...
    def outline(self) -> tuple[list[Any], list[Any]]: ...
