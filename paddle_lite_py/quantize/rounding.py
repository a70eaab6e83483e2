"""Round weights to int8."""

import numpy as np

TOP = 127

# Columns are rounded a block at a time, so that most of the work is matrix products.
_BLOCK = 64
# Of the mean variance. It keeps inputs that nearly repeat each other from asking for huge corrections.
_DAMPING = 0.01
# With more inputs than this, each run of so many is compensated apart, since the work grows with the cube.
_MOST_INPUTS = 1024
# The correlation that is assumed between neighbouring pixels.
_NEIGHBOURS = 0.7


def steps_of(rows: np.ndarray) -> np.ndarray:
    """For each row, the step that makes its largest weight the top level."""
    peaks = np.abs(rows).max(1)
    return np.where(peaks > TOP * np.finfo(np.float32).tiny, peaks / TOP, 1).astype(np.float32)


def nearest(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels, and the step of each row."""
    steps = steps_of(rows)
    return np.rint(rows / steps[:, None]).astype(np.int8), steps


def compensated_by_inputs(exact: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Levels for `exact`, [rows, channels] in steps, whose errors cancel as far as `inputs` vary together."""
    levels = np.empty(exact.shape, np.int8)
    for start in range(0, exact.shape[1], _MOST_INPUTS):
        part = slice(start, start + _MOST_INPUTS)
        centred = inputs[:, part] - inputs[:, part].mean(0)
        centred /= max(np.abs(centred).max(), np.finfo(np.float32).tiny)
        covariance = (centred.T @ centred).astype(np.float64)
        # Few rows show correlations that are not there.
        trust = len(centred) / (len(centred) + len(covariance))
        levels[:, part] = _compensated(exact[:, part], trust * covariance + (1 - trust) * np.diag(np.diag(covariance)))
    return levels


def compensated_by_taps(exact: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """The same for the filters of a depthwise convolution, whose inputs are neighbouring pixels."""
    taps = np.indices(window).reshape(len(window), -1).T
    distances = np.abs(taps[:, None] - taps[None]).sum(2)
    return _compensated(exact, _NEIGHBOURS**distances)


def _compensated(exact: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Round one column after another, and move each one's error to the columns left, as least squares would."""
    variances = np.diag(covariance)
    # The inputs that matter most go first, while there are many left to make up for them.
    order = np.argsort(-variances, kind="stable")
    damped = covariance[np.ix_(order, order)] + np.eye(len(order)) * (_DAMPING * variances.mean() or 1)
    # With damped = U U', U upper triangular, a column makes up for earlier errors in proportion to its column of U.
    upper = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    shares = np.ascontiguousarray((upper / np.diag(upper)).T, np.float32)
    columns = np.ascontiguousarray(exact.T[order], np.float32)
    errors, levels = np.zeros_like(columns), np.empty(columns.shape, np.int8)
    for start in range(0, len(columns), _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = columns[block] + shares[block, :start] @ errors[:start]
        for at, column in enumerate(wanted, start):
            level = np.clip(np.rint(column + shares[at, start:at] @ errors[start:at]), -TOP, TOP)
            levels[order[at]], errors[at] = level, columns[at] - level
    return levels.T
