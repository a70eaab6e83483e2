"""Time RapidOCR on a page: rapidocr-paddle on paddle_lite_py, and rapidocr-onnxruntime on ONNX Runtime.

Both are unmodified, with their own PP-OCRv4 models and default settings. Each has a process, and they take turns.
Run it as `python -m benchmarks.rapidocr`.
"""

import argparse
import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

from .pages import count_right, render_page

OURS, PEER = "paddle_lite_py", "onnxruntime"
STAGES = ("det", "cls", "rec")
# ONNX Runtime's workers spin for a while after a run, which would slow the other's turn.
_SETTLE_SECONDS = 0.15

_model_seconds = dict.fromkeys(STAGES, 0.0)


def _timed(stage: str, session: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], Any]:
    def call(batch: np.ndarray) -> Any:
        started = time.perf_counter()
        outputs = session(batch)
        _model_seconds[stage] += time.perf_counter() - started
        return outputs

    return call


@functools.cache
def _reader(engine: str, threads: int) -> Any:
    if engine == OURS:
        import paddle_lite_py as pl
        from paddle_lite_py import compat

        compat.install()
        from rapidocr_paddle import RapidOCR

        with pl.Runtime(threads=threads):
            reader = RapidOCR()
    else:
        from rapidocr_onnxruntime import RapidOCR

        reader = RapidOCR(intra_op_num_threads=threads, inter_op_num_threads=1)
    for stage in STAGES:
        owner = getattr(reader, f"text_{stage}")
        name = next(name for name, value in vars(owner).items() if type(value).__name__.endswith("InferSession"))
        setattr(owner, name, _timed(stage, getattr(owner, name)))
    return reader


def read_page(engine: str, threads: int, pixels: np.ndarray) -> tuple[list[str], dict[str, float]]:
    """The lines read, and the seconds spent in all and in each model's calls."""
    reader = _reader(engine, threads)
    _model_seconds.update(dict.fromkeys(STAGES, 0.0))
    started = time.perf_counter()
    found, _ = reader(pixels)
    total = time.perf_counter() - started
    seconds = {"page": total, **_model_seconds, "rest": total - sum(_model_seconds.values())}
    return [text for _, text, _ in found or []], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--lines", type=int, default=30)
    parser.add_argument("--pages", type=int, default=7, help="Pages to time, all different, after one to warm up.")
    options = parser.parse_args()
    if min(options.threads, options.lines, options.pages) < 1:
        parser.error("every option must be 1 or more")

    timings: dict[str, list[dict[str, float]]] = {OURS: [], PEER: []}
    right = dict.fromkeys(timings, 0)
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {engine: stack.enter_context(ProcessPoolExecutor(1, spawn)) for engine in timings}
        for seed in range(options.pages + 1):
            page, lines = render_page(options.lines, seed)
            for engine in (OURS, PEER) if seed % 2 else (PEER, OURS):
                time.sleep(_SETTLE_SECONDS)
                read, seconds = workers[engine].submit(read_page, engine, options.threads, np.asarray(page)).result()
                if seed:
                    timings[engine].append(seconds)
                    right[engine] += count_right(read, lines)

    parts = list(timings[OURS][0])
    print(f"Median ms a page of {page.width}x{page.height}, {options.threads} threads; rest is RapidOCR's own code")
    print(f"{'':16}{''.join(f'{part:>8}' for part in parts)}  lines right")
    for engine, rows in timings.items():
        medians = "".join(f"{1e3 * statistics.median(row[part] for row in rows):8.0f}" for part in parts)
        print(f"{engine:16}{medians}  {right[engine]} of {options.lines * options.pages}")
    ratios = [peer["page"] / ours["page"] for ours, peer in zip(timings[OURS], timings[PEER], strict=True)]
    print(f"{statistics.median(ratios):.2f} times as fast (pages range from {min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
