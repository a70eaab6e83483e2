"""The long runs and the times behind docs/reliability.md. Linux only.

python -m benchmarks.stability [MEASUREMENT ...]
"""

import argparse
import gc
import multiprocessing
import os
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py import inference

from .clone import milliseconds, resident_megabytes

ROOT = Path(__file__).parents[1]
OCR = ROOT / "models" / "ocr"
LINE = np.random.default_rng(0).random((1, 1, 32, 320), np.float32)
_SIZES = (2_000, 20_000)
# Enough to import all that the longer programs use.
_WARM_UP_SIZE = 30
# The programs that the tests use.
sys.path.insert(0, str(ROOT / "tests"))


def _thread_count() -> int:
    return len(os.listdir("/proc/self/task"))


def _ratio(action: Callable[[], object], baseline: Callable[[], object]) -> float:
    """They take turns, so that a busy machine slows both."""
    return statistics.median(milliseconds(action, 3) / milliseconds(baseline, 3) for _ in range(100))


def shapes() -> None:
    """A detector in small, on 10,000 shapes that are all different."""
    from support import noise

    x = E.input((-1, 3, -1, -1))
    y = E.relu(E.conv2d(x, noise(16, 3, 3, 3), stride=2, padding=1))
    y = E.relu(E.conv2d(y, noise(16, 16, 3, 3), padding=1) + y)
    predictor, image = pl.Predictor(E.build(E.sigmoid(E.conv2d(y, noise(1, 16, 1, 1))))), noise(1, 3, 132, 132)
    predictor.run(image)
    before = resident_megabytes()
    for at in np.random.default_rng(0).permutation(10_000):
        predictor.run(image[..., : 32 + at // 100, : 32 + at % 100])
    print(f"10,000 new shapes: {before:.1f} to {resident_megabytes():.1f} MiB")


def reloads() -> None:
    for turn in range(1, 201):
        pl.Predictor(OCR, threads=2).run(LINE)
        if turn in (1, 10, 100, 200):
            print(f"after {turn} loads: {resident_megabytes():.1f} MiB, {_thread_count()} threads")


def shrink() -> None:
    predictor = inference.create_predictor(inference.Config(OCR))
    ratio = _ratio(lambda: (predictor.run([LINE]), predictor.try_shrink_memory()), lambda: predictor.run([LINE]))
    print(f"try_shrink_memory() after each call: {ratio:.3f} times as long")


def threads() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    two, ten = pl.Predictor(OCR, threads=2), pl.Predictor(OCR, threads=10)
    print(f"threads=10 on two cores: {_ratio(lambda: ten.run(LINE), lambda: two.run(LINE)):.3f} times as long")
    started = time.process_time()
    time.sleep(1)
    print(f"CPU time in an idle second: {1000 * (time.process_time() - started):.2f} ms")


def interrupts() -> None:
    from runtime_programs import LONG_OPERATORS, doubling_loop, long_operator, long_product

    def delay(predictor: pl.Predictor, *feeds: object) -> float:
        sent = []
        threading.Timer(0.5, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))).start()
        try:
            while True:
                predictor.run(*feeds)
        except KeyboardInterrupt:
            return 1000 * (time.monotonic() - sent[0])

    signal.signal(signal.SIGINT, signal.default_int_handler)

    def report(name: str, program: pl.Program, *feeds: object) -> None:
        predictor = pl.Predictor(program)
        print(f"Ctrl-C stops {name} within {max(delay(predictor, *feeds) for _ in range(3)):.0f} ms")

    report("an endless loop", doubling_loop(), [0.0], [1 << 62])
    report("a long run", long_product(), np.ones((8192, 512), "float32"))
    for kind in LONG_OPERATORS:
        program, _, feed = long_operator(kind)
        report(f"one long {kind}", program, feed)


def _first_answer_seconds(files: tuple[bytes, ...]) -> tuple[float, float]:
    """CPU time to load, optimize and run once, and the part of it that Python's collector took."""
    marks: list[float] = []
    gc.collect()
    gc.callbacks.append(lambda *_: marks.append(time.process_time()))
    start = time.process_time()
    predictor = pl.Predictor(pl.Loader().load_bytes(*files), threads=1)
    predictor.run(dict.fromkeys(predictor.input_names, np.ones((2, 4), "float32")))
    seconds = time.process_time() - start
    gc.callbacks.pop()
    return seconds, sum(marks[1::2]) - sum(marks[::2])


def _in_new_process(warm_up: tuple[bytes, ...], files: tuple[bytes, ...]) -> tuple[float, float]:
    """In one that has loaded others, a short program finds its memory already mapped, and a long one does not."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        fresh.submit(_first_answer_seconds, warm_up).result()
        return fresh.submit(_first_answer_seconds, files).result()


def _growth(warm_up: tuple[bytes, ...], short: tuple[bytes, ...], long: tuple[bytes, ...]) -> str:
    """The sizes take turns, so that a busy machine slows both."""
    times: list[list[tuple[float, float]]] = [[], []]
    for _ in range(3):
        times[0] += [_in_new_process(warm_up, short) for _ in range(2)]
        times[1].append(_in_new_process(warm_up, long))
        times[0] += [_in_new_process(warm_up, short) for _ in range(2)]
    seconds = np.mean(times[0], axis=0), np.mean(times[1], axis=0)
    per_operator = [each * 1e6 / count for each, count in zip(seconds, _SIZES, strict=True)]
    cells = [f"{whole - collecting:.0f} + {collecting:.0f}" for whole, collecting in per_operator]
    return f"{cells[0]:12}{cells[1]:12}{seconds[1][0] / seconds[0][0]:.1f} times as long"


def sizes() -> None:
    import large_graphs

    print("CPU microseconds for each operator to a first answer, at 2,000 and 20,000: our own + the collector's")
    for graph in large_graphs.GRAPHS:
        texts = [large_graphs.as_json(graph, count) for count in (_WARM_UP_SIZE, *_SIZES)]
        protos = [pl.Loader().load_bytes(text).to_bytes() for text in texts]
        for label, models in ((".pdmodel", protos), ("JSON", [(text,) for text in texts])):
            print(f"{graph.__name__:10}{label:10}{_growth(*models)}")


MEASUREMENTS = {each.__name__: each for each in (shapes, reloads, shrink, threads, interrupts, sizes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="*", help=f"any of {', '.join(MEASUREMENTS)}; by default all")
    names = parser.parse_args().measurements or list(MEASUREMENTS)
    if unknown := set(names) - set(MEASUREMENTS):
        parser.error(f"there is no measurement {min(unknown)!r}")
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            fresh.submit(MEASUREMENTS[name]).result()


if __name__ == "__main__":
    main()
