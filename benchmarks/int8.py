"""Time int8 models beside ONNX Runtime and OpenVINO: a process each, rounds in turn.

Each peer is tried on our quantised model and on its own quantisations of the float one, and keeps the fastest.
The ratio is the better peer's time divided by ours. An error is relative to the float model's first output.
"""

import argparse
import json
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .compare import Figures, Worker, _in_turn, ratio
from .engines import OURS

_TRIAL_ROUNDS, _ROUND = 2, {"seconds": 0.15}


def _milliseconds(started: dict[str, Worker], rounds: int, threads: int) -> Figures:
    times = _in_turn(started, [_ROUND] * rounds, threads)
    return {name: 1e3 * statistics.median(map(statistics.median, each)) for name, each in times.items()}


def _error(outputs: Path, float_outputs: Path) -> float:
    with np.load(outputs) as found, np.load(float_outputs) as wanted:
        return float(np.linalg.norm(found["arr_0"] - wanted["arr_0"]) / np.linalg.norm(wanted["arr_0"]))


def latency(ours: Path, rounds: int, threads: int) -> Figures:
    peers = ours.parent / "peers" / ours.name
    folders = {OURS: ours} | {folder.name: folder for folder in sorted(peers.glob("*-*"))}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        started, errors = {}, {}
        for name, folder in folders.items():
            outputs = Path(scratch, f"{name}.npz")
            job = {"engine": name.partition("-")[0], "folder": str(folder), "threads": threads, "static": True}
            job |= {"low_precision": False, "inputs": str(ours / "inputs.npz"), "outputs": str(outputs)}
            try:
                started[name] = Worker(job)
            except json.JSONDecodeError:
                if name == OURS:
                    raise
                print(f"  {name:24} does not run")
                continue
            stack.enter_context(started[name].process)
            errors[name] = _error(outputs, peers / "float_outputs.npz")
        trial = _milliseconds(started, _TRIAL_ROUNDS, threads)
        fastest: dict[str, str] = {}
        for name in sorted(trial, key=trial.__getitem__):
            print(f"  {name:24} {trial[name]:8.2f} ms in the trial, error {errors[name]:.1%}")
            fastest.setdefault(name.partition("-")[0], name)
        return _milliseconds({name: started[name] for name in started if name in fastest.values()}, rounds, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="the folders OUT/NAME of benchmarks.prepare_int8")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    ratios = []
    for folder in args.models:
        figures = latency(folder.absolute(), args.rounds, args.threads)
        ratios.append(ratio(figures))
        row = "  ".join(f"{name} {value:.2f}" for name, value in figures.items())
        print(f"{folder.name:22} {row}  ratio {ratios[-1]:.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
