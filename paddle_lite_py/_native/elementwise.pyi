from typing import Any

import numpy as np

def batch_norm_coefficients(
    scale: np.ndarray | None, bias: np.ndarray | None, mean: np.ndarray, variance: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]: ...
def uses_batch_statistics(attrs: dict[str, Any]) -> bool: ...
