import numpy as np

FORMULAS: dict[str, str]
KINDS: dict[str, int]

def evaluate(x: np.ndarray, kind: int, a: float, b: float, low: float, high: float) -> np.ndarray: ...
