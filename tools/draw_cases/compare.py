"""Runs a drawn case on paddle_lite_py."""

from pathlib import Path

import numpy as np

import paddle_lite_py as pl

TOLERANCE = 1e-4


def mismatch(actual: np.ndarray, expected: np.ndarray) -> str | None:
    """How `actual` differs from Paddle's answer, if it does."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "fc":
        # A sum that cancels is only as exact as its terms, for which the other values stand in.
        sizes = np.abs(expected[np.isfinite(expected)])
        # Paddle uses the lowest number as a marker, which is no such term.
        sizes = sizes[sizes < np.finfo(np.float32).max]
        floor = TOLERANCE * (sizes.mean(dtype=np.float64) if sizes.size else 0) + 1e-6
        wrong = ~np.isclose(actual, expected, TOLERANCE, floor, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {wrong.size} values differ, first {actual[wrong][0]} for {expected[wrong][0]}"


def differences(folder: Path) -> str | None:
    """The first way in which a case's outputs differ, as saved or optimized, on a first run or a repeat."""
    with np.load(folder / "inputs.npz") as inputs, np.load(folder / "outputs.npz") as outputs:
        feeds, expected = dict(inputs), list(outputs.values())
    program = pl.Loader().load(folder)
    for optimize in (False, True):
        variant = "optimized" if optimize else "as saved"
        try:
            predictor = pl.Predictor(program, optimize=optimize)
            runs = [predictor.run({name: feeds[name] for name in predictor.input_names}) for _ in range(2)]
        except pl.Error as error:
            return f"{variant}: {error}"
        for number, results in enumerate(runs, 1):
            for index, pair in enumerate(zip(results, expected, strict=True)):
                if problem := mismatch(*pair):
                    return f"{variant}, run {number}, output {index}: {problem}"
    return None
