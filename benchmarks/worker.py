"""One engine with one model in a process of its own. It answers each line of JSON on stdin with one on stdout."""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from .engines import ENGINES, Inputs, Runner


def read_inputs(path: str) -> Inputs:
    with np.load(path) as arrays:
        return dict(arrays)


def peak_megabytes() -> float:
    # getrusage would count the parent's memory from before exec.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def repeat(run: Runner, inputs: Inputs, seconds: float) -> list[float]:
    run(inputs)
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        started = time.perf_counter()
        run(inputs)
        times.append(time.perf_counter() - started)
    return times


def time_shapes(run: Runner, inputs: Inputs, shapes: list[list[int]]) -> list[float]:
    ((name, array),) = inputs.items()
    times = []
    for shape in shapes:
        resized = {name: np.resize(array, shape)}
        started = time.perf_counter()
        run(resized)
        times.append(time.perf_counter() - started)
    return times


def main() -> None:
    # An engine's own messages must not reach the pipe.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    job = json.loads(sys.argv[1])
    inputs = read_inputs(job["inputs"])
    shapes = {name: list(array.shape) for name, array in inputs.items()} if job["static"] else None
    options = {"cache_dir": job["cache_dir"]} if job.get("cache_dir") else {}
    started = time.perf_counter()
    run = ENGINES[job["engine"]](Path(job["folder"]), job["threads"], job["low_precision"], shapes, **options)
    outputs = run(inputs)
    first_result = time.perf_counter() - started
    np.savez(job["outputs"], *outputs)
    del outputs
    reply: dict[str, Any] = {"first_result": first_result}
    while True:
        print(json.dumps(reply | {"peak_megabytes": peak_megabytes()}), file=replies)
        if not (line := sys.stdin.readline()):
            return
        request = json.loads(line)
        times = (
            time_shapes(run, inputs, request["shapes"])
            if "shapes" in request
            else repeat(run, inputs, request["seconds"])
        )
        reply = {"times": times}


if __name__ == "__main__":
    main()
