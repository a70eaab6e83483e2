from typing import Any

import numpy as np

from .planned import PlannedOperator

class Matmul(PlannedOperator):
    parameters: dict[str, Any]

class Attention(PlannedOperator):
    parameters: dict[str, Any]
    def permuted(self, array: np.ndarray, name: str) -> np.ndarray: ...
