from .operator import Operator
from .planned import PlannedOperator

def is_channels_last(operator: Operator, name: str, default: str = "NCHW") -> bool: ...

class ImageOperator(PlannedOperator):
    formats: dict[str, bool]
