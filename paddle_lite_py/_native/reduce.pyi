from typing import Any

import numpy as np

from .planned import PlannedOperator

class Reduction(PlannedOperator):
    parameters: dict[str, Any]

class Cumsum(PlannedOperator): ...

class Softmax(PlannedOperator):
    parameters: dict[str, Any]

class LogSoftmax(PlannedOperator): ...

class LayerNorm(PlannedOperator):
    parameters: dict[str, Any]

def softmax(x: np.ndarray, axis: int) -> np.ndarray: ...
def log_softmax(x: np.ndarray, axis: int) -> np.ndarray: ...
