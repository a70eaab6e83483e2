from typing import Any

import numpy as np

from .planned import PlannedOperator

def sample_planes(images: np.ndarray, points: np.ndarray) -> np.ndarray: ...

class GridSampler(PlannedOperator):
    parameters: dict[str, Any]
