from typing import Any

import numpy as np

from .planned import PlannedOperator

class Reduction(PlannedOperator):
    parameters: dict[str, Any]

class Cumsum(PlannedOperator): ...
class AlongAxis(PlannedOperator): ...

class Softmax(AlongAxis):
    parameters: dict[str, Any]

class LogSoftmax(AlongAxis):
    parameters: dict[str, Any]

class LayerNorm(PlannedOperator):
    parameters: dict[str, Any]

def softmax(x: np.ndarray, axis: int) -> np.ndarray: ...
def log_softmax(x: np.ndarray, axis: int) -> np.ndarray: ...
