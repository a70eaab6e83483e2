"""Time models with loops beside the peers that can run them, and how a decoder's step grows with its length."""

import argparse
import statistics
from pathlib import Path

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling

from .compare import latency, ratio, workers
from .engines import ENGINES, OURS
from .worker import read_inputs, repeat

# A step's time is that of the `_STEPS_AVERAGED` steps that end at it.
_LENGTHS, _STEPS_AVERAGED = (100, 500, 1000), 50


def peers_that_run(folder: Path) -> list[str]:
    found = []
    for peer in list(ENGINES)[1:]:
        try:
            with workers(folder, [OURS, peer], 1):
                found.append(peer)
        except ValueError:
            # Its process ended without an answer.
            print(f"{folder.name}: {peer} cannot run it")
    return found


def compare(folders: list[Path], rounds: int) -> None:
    ratios = []
    for folder in folders:
        if peers := peers_that_run(folder):
            figures = latency(folder, [OURS, *peers], rounds, 1)
            ratios.append(ratio(figures))
            row = "  ".join(f"{engine} {value:6.2f} ms" for engine, value in figures.items())
            print(f"{folder.name:18} {row}  ratio {ratios[-1]:.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


def step_times(translator: Path) -> None:
    predictor, inputs = pl.Predictor(translator, threads=1), read_inputs(str(translator / "inputs.npz"))

    def seconds(steps: int) -> np.ndarray:
        """In all, and in attention."""
        feeds = inputs | {"steps": np.array([steps])}
        runs = profiling.record(predictor, feeds, 9)
        attention = min(sum(event.seconds for event in run if event.types == "attention") for run in runs)
        return np.array([min(repeat(predictor.run, feeds, 1.0)), attention])

    for length in _LENGTHS:
        total, attention = 1e6 * (seconds(length) - seconds(length - _STEPS_AVERAGED)) / _STEPS_AVERAGED
        print(f"step {length:4}: {total:5.1f} µs; attention {attention:5.1f}, the rest {total - attention:5.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="folders as benchmarks.prepare makes them")
    parser.add_argument("--steps", type=Path, help="the folder that export_translator.py wrote")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    compare([folder.absolute() for folder in args.models], args.rounds)
    if args.steps:
        step_times(args.steps)


if __name__ == "__main__":
    main()
