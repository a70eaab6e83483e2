"""For each model of the conformance suites, the share of a run that its NumPy operators take."""

import argparse
import importlib
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling

_RUNS = 5


def share(predictor: pl.Predictor, feeds: dict[str, pl.LoDTensor]) -> tuple[float, list[str]]:
    """The part of a run that NumPy operators take, and their types."""
    runs = profiling.record(predictor, feeds, _RUNS)
    in_numpy = [[event for event in run if "numpy" in event.kernel] for run in runs]
    times = []
    for _ in range(_RUNS):
        started = time.perf_counter()
        predictor.run(feeds)
        times.append(time.perf_counter() - started)
    seconds = statistics.median(sum(event.seconds for event in events) for events in in_numpy)
    return seconds / statistics.median(times), sorted({event.types for event in in_numpy[0]})


def load(cases: Any, folder: Path) -> tuple[pl.Predictor, dict[str, pl.LoDTensor]]:
    case, inputs, _ = cases.load(folder)
    program = pl.Loader().load(folder / case["program"], folder / case["params"] if case["params"] else None)
    feeds = {spec["name"]: pl.LoDTensor(x, spec.get("lod", ())) for spec, x in zip(case["inputs"], inputs, strict=True)}
    return pl.Predictor(program, threads=1), feeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", type=Path, help="the folder of the conformance suites")
    suites = parser.parse_args().conformance
    sys.path.insert(0, str(suites))
    cases = importlib.import_module("cases")
    for suite in ("real", "zoo", "today"):
        for folder in cases.unpack(suites / f"{suite}.tar.xz"):
            part, types = share(*load(cases, folder))
            print(f"{folder.name:26} {part:6.2%}  {' '.join(types)}", flush=True)


if __name__ == "__main__":
    main()
