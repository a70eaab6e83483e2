from .accelerator import Accelerator
from .planned import PlannedOperator

LOWERINGS: dict[type[PlannedOperator], type[Lowering]]

class Lowering:
    def __init__(self, operator: PlannedOperator, context: Accelerator) -> None: ...
    def send_constants(self) -> None: ...
