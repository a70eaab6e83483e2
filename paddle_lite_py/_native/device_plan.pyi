from collections.abc import Container
from typing import final

from .accelerator import Accelerator
from .lowering import Lowering
from .offload import Offload
from .operator import Operator

def lowering_class(operator_class: type[Operator]) -> type[Lowering] | None: ...

@final
class DevicePlan(Offload):
    @property
    def lowerings(self) -> list[Lowering]: ...
    def __init__(self, operators: list[Operator], context: Accelerator) -> None: ...
    def expect_kernels_after(self, names: Container[str]) -> None: ...
