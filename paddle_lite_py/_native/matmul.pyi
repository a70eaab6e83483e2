from typing import Any

import numpy as np

from .planned import PlannedOperator

def limited_product(x: np.ndarray, y: np.ndarray) -> np.ndarray: ...

class Fc(PlannedOperator):
    parameters: dict[str, Any]
    def matrix(self) -> np.ndarray: ...

class Mul(Fc): ...
