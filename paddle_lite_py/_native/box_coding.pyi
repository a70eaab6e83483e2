import numpy as np

from .planned import PlannedOperator

def decode_boxes(deltas: np.ndarray, anchors: np.ndarray, pixel: int) -> np.ndarray: ...

class BoxCoder(PlannedOperator): ...
