from typing import final

from .accelerator import Accelerator
from .lowering import Lowering
from .offload import Offload
from .operator import Operator

@final
class DevicePlan(Offload):
    @property
    def lowerings(self) -> list[Lowering]: ...
    def __init__(self, operators: list[Operator], context: Accelerator) -> None: ...
