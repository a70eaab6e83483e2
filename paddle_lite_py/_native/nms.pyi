import numpy as np

from .operator import Operator

def decode_boxes(deltas: np.ndarray, anchors: np.ndarray, pixel: int) -> np.ndarray: ...
def candidate_proposals(
    scores: np.ndarray,
    deltas: np.ndarray,
    anchors: np.ndarray,
    variances: np.ndarray,
    image: tuple[float, ...],
    limit: int,
    min_size: float,
    pixel: int,
) -> np.ndarray: ...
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

class Nms(Operator): ...
class Detector(Operator): ...
class MulticlassNms(Detector): ...
class MatrixNms(Detector): ...
