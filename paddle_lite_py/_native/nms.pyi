import numpy as np

def best_scores(scores: np.ndarray, limit: int) -> np.ndarray: ...
def suppress(
    scores: np.ndarray,
    boxes: np.ndarray,
    iou_threshold: float,
    pixel: int,
    eta: float = 1,
    limit: int = -1,
    score_threshold: float = ...,
    class_limit: int = -1,
    background: int = -1,
) -> tuple[np.ndarray, np.ndarray]: ...
def detection_rows(labels: np.ndarray, scores: np.ndarray, boxes: np.ndarray) -> np.ndarray: ...
