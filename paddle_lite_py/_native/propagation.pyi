from .context import Context
from .operator import Operator
from .typed import TensorType

def with_items(
    operator: Operator, results: dict[str, list[TensorType | None]], context: Context
) -> dict[str, list[TensorType | None]]: ...
