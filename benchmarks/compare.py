"""Time paddle_lite_py, ONNX Runtime and OpenVINO in one run: a process each, rounds in turn, outputs checked.

Each ratio is the better peer's figure divided by ours, so above 1 we are ahead.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .engines import ENGINES, OURS

Figures = dict[str, float]

# ONNX Runtime's workers spin for a while after a run, which would slow the next engine's round.
_SETTLE_SECONDS = 0.15
# The sizes that OCR brings: pages in steps of 32, and lines of any width.
_OCR_SHAPES = {
    "ppocr_v4_det": [[1, 3, height, width] for height in range(352, 768, 32) for width in range(352, 768, 32)],
    "ppocr_v4_rec": [[1, 3, 48, width] for width in range(160, 800)],
}


class Worker:
    def __init__(self, job: dict[str, Any]) -> None:
        """The engine is one of ENGINES, or the folder of another checkout of ours."""
        checkout = None if job["engine"] in ENGINES else job["engine"]
        command = [sys.executable, "-m", "benchmarks.worker", json.dumps(job | {"engine": OURS} if checkout else job)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=checkout)
        self.reply = self._read()
        self.first_result: float = self.reply["first_result"]

    def _read(self) -> dict[str, Any]:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def times(self, **request: Any) -> list[float]:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        self.reply = self._read()
        return self.reply["times"]


@contextmanager
def workers(
    folder: Path,
    engines: list[str],
    threads: int,
    low_precision: bool = False,
    static: bool = True,
    cache_dir: str | None = None,
) -> Iterator[dict[str, Worker]]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        started = {}
        outputs = {engine: f"{scratch}/{position}.npz" for position, engine in enumerate(engines)}
        for engine in engines:
            job = {"engine": engine, "folder": str(folder), "threads": threads, "low_precision": low_precision}
            job |= {"static": static, "inputs": str(folder / "inputs.npz"), "outputs": outputs[engine]}
            started[engine] = Worker(job | {"cache_dir": cache_dir} if engine == OURS else job)
            stack.enter_context(started[engine].process)
        for engine in engines[1:]:
            _check_outputs(engine, outputs[OURS], outputs[engine], 0.1 if low_precision else 1e-3)
        yield started


def _check_outputs(engine: str, path: str, other_path: str, tolerance: float) -> None:
    with np.load(path) as outputs, np.load(other_path) as others:
        for name, output in outputs.items():
            error = np.abs(output - others[name].astype(np.float64)).mean() / (np.abs(output).mean() + 1e-12)
            if not error < tolerance:
                raise SystemExit(f"{engine} differs from {OURS}: relative error {error:.2g}")


def _in_turn(started: dict[str, Worker], requests: list[dict[str, Any]], threads: int) -> dict[str, list[list[float]]]:
    rounds: dict[str, list[list[float]]] = {engine: [] for engine in started}
    for request in requests:
        for engine, worker in started.items():
            rounds[engine].append(worker.times(**request))
            time.sleep(_SETTLE_SECONDS * (threads > 1))
    return rounds


def latency(folder: Path, engines: list[str], rounds: int, threads: int, low_precision: bool = False) -> Figures:
    """Milliseconds: the median of the rounds' medians."""
    with workers(folder, engines, threads, low_precision) as started:
        times = _in_turn(started, [{"seconds": 0.2}] * rounds, threads)
    return {engine: 1e3 * statistics.median(map(statistics.median, each)) for engine, each in times.items()}


def new_shapes(folder: Path, engines: list[str], rounds: int) -> Figures:
    """Milliseconds: the mean over shapes that no engine has seen before."""
    shapes = random.Random(0).sample(_OCR_SHAPES[folder.name], min(6 * rounds, len(_OCR_SHAPES[folder.name])))
    with workers(folder, engines, 1, static=False) as started:
        times = _in_turn(started, [{"shapes": shapes[start::rounds]} for start in range(rounds)], 1)
    return {engine: 1e3 * sum(map(sum, each)) / len(shapes) for engine, each in times.items()}


def start_and_memory(
    folder: Path, engines: list[str], rounds: int, cache_dir: str | None = None
) -> tuple[Figures, Figures]:
    """Milliseconds from import to the first result (the rounds' median), and peak megabytes after further runs."""
    starts: dict[str, list[float]] = {engine: [] for engine in engines}
    for _ in range(rounds):
        with workers(folder, engines, 1, cache_dir=cache_dir) as started:
            _in_turn(started, [{"seconds": 0}], 1)
            for engine, worker in started.items():
                starts[engine].append(1e3 * worker.first_result)
            memory = {engine: worker.reply["peak_megabytes"] for engine, worker in started.items()}
    return {engine: statistics.median(each) for engine, each in starts.items()}, memory


def warm_start(folder: Path, engines: list[str], rounds: int) -> Figures:
    """As the start above, but ours has a `cache_dir` that an earlier process has filled."""
    with tempfile.TemporaryDirectory() as cache_dir:
        with workers(folder, [OURS], 1, cache_dir=cache_dir):
            pass
        return start_and_memory(folder, engines, rounds, cache_dir)[0]


def ratio(figures: Figures) -> float:
    return min(value for engine, value in figures.items() if engine != OURS) / figures[OURS]


def measure(folder: Path, args: argparse.Namespace) -> Iterator[tuple[str, Figures]]:
    for threads in args.threads if "latency" in args.measures else ():
        yield (
            f"float32, {threads} thread{'s' * (threads > 1)} (ms)",
            latency(folder, args.engines, args.rounds, threads),
        )
    if "shapes" in args.measures and folder.name in _OCR_SHAPES:
        yield "a new shape on every call (ms)", new_shapes(folder, args.engines, args.rounds)
    if "low" in args.measures:
        engines = [OURS, args.baseline or "openvino"]
        yield "low precision, 1 thread (ms)", latency(folder, engines, args.rounds, 1, low_precision=True)
    if "start" in args.measures:
        start, memory = start_and_memory(folder, args.engines, args.rounds)
        yield "import, load, first result (ms)", start
        yield "peak memory (MB)", memory
    if "warm" in args.measures:
        yield "the same start, warm cache (ms)", warm_start(folder, args.engines, args.rounds)


def main() -> None:
    measures = ["latency", "shapes", "low", "start", "warm"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="folders made by benchmarks.prepare")
    parser.add_argument("--measures", nargs="+", choices=measures, default=measures)
    parser.add_argument("--peers", nargs="+", choices=list(ENGINES)[1:], default=list(ENGINES)[1:])
    parser.add_argument("--baseline", help="another checkout, built in place, to time instead of the peers")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()
    args.engines = [OURS, args.baseline] if args.baseline else [OURS, *args.peers]

    results: dict[str, dict[str, Figures]] = {}
    for folder in args.models:
        for title, figures in measure(folder.absolute(), args):
            results.setdefault(title, {})[folder.name] = figures
            row = "  ".join(f"{engine} {value:8.2f}" for engine, value in figures.items())
            print(f"{folder.name:22} {title:32} {row}  ratio {ratio(figures):.2f}", flush=True)
    for title, models in results.items():
        ratios = [ratio(figures) for figures in models.values()]
        print(f"{title:32} geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
