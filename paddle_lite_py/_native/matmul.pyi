from typing import Any

import numpy as np

from .planned import PlannedOperator

class Fc(PlannedOperator):
    parameters: dict[str, Any]
    def matrix(self) -> np.ndarray: ...

class Mul(Fc): ...

class Matmul(PlannedOperator):
    parameters: dict[str, Any]

class Attention(PlannedOperator):
    parameters: dict[str, Any]
    def permuted(self, array: np.ndarray, name: str) -> np.ndarray: ...
