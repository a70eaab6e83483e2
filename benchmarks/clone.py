"""What a clone costs, in time and in resident memory, and what `memory="low"` saves. Linux only.

python -m benchmarks.clone MODEL --shape 1 3 224 224
"""

import argparse
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import paddle_lite_py as pl

from .worker import peak_megabytes


def resident_megabytes() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def milliseconds(action: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def measure(model: str, shape: list[int], memory: str, clones: int) -> dict[str, float]:
    image = np.random.default_rng(0).standard_normal(shape, np.float32)
    empty = resident_megabytes()
    parent = pl.Predictor(model, threads=1, memory=memory)
    figures = {"run_init, ms": milliseconds(lambda: parent.run_init({parent.input_names[0]: shape}))}
    figures["first run after it, ms"] = milliseconds(lambda: parent.run(image))
    figures["later run, ms"] = milliseconds(lambda: parent.run(image), 9)
    figures["packed weights, MiB"] = parent.prepared_bytes / 2**20
    figures["one predictor, resident MiB"] = (alone := resident_megabytes()) - empty
    figures["one predictor, peak MiB"] = peak_megabytes() - empty
    figures["clone(), ms"] = milliseconds(parent.clone, 99)
    twins = [parent.clone() for _ in range(clones)]
    unused = iter(twins)
    figures["a clone's first run, ms"] = milliseconds(lambda: next(unused).run(image), clones)
    figures["each clone after a run, resident MiB"] = (resident_megabytes() - alone) / clones
    with ThreadPoolExecutor(2) as pool:
        pair = (parent, twins[0])
        figures["parent and clone at once, ms"] = milliseconds(lambda: list(pool.map(lambda p: p.run(image), pair)), 9)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="one with a single float32 input")
    parser.add_argument("--shape", type=int, nargs="+", default=[1, 3, 224, 224])
    parser.add_argument("--clones", type=int, default=8)
    args = parser.parse_args()
    columns = []
    for memory in ("normal", "low"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            columns.append(fresh.submit(measure, args.model, args.shape, memory, args.clones).result())
    print(f"{'memory':40}{'normal':>10}{'low':>10}")
    for label in columns[0]:
        print(f"{label:40}" + "".join(f"{column[label]:10.2f}" for column in columns))


if __name__ == "__main__":
    main()
