"""Time models with loops beside the peers that can run them, and how a decoder's step grows with its length."""

import argparse
import statistics
from pathlib import Path

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling

from .compare import latency, ratio, workers
from .engines import ENGINES, OURS
from .worker import read_inputs

# A step's time is that of the `_STEPS_AVERAGED` steps that end at it.
_LENGTHS, _STEPS_AVERAGED = (100, 500, 1000), 50
_RUNS = 15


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
    """From the times of a profile, which adds the same small cost to every step."""
    predictor, inputs = pl.Predictor(translator, threads=1), read_inputs(str(translator / "inputs.npz"))
    runs = profiling.record(predictor, inputs | {"steps": np.array([max(_LENGTHS) + 1])}, _RUNS)
    fastest = np.min([_steps_of(run) for run in runs], axis=0)
    for length in _LENGTHS:
        total, attention = 1e6 * fastest[length - _STEPS_AVERAGED : length].mean(0)
        print(f"step {length:4}: {total:5.1f} µs; attention {attention:5.1f}, the rest {total - attention:5.1f}")


def _steps_of(run: list[profiling.Event]) -> list[tuple[float, float]]:
    """For each step after the first, its seconds in all and in attention. A step ends by choosing a word."""
    steps, ended, attention = [], None, 0.0
    for event in run:
        attention += event.seconds if event.types == "attention" else 0
        if event.types == "arg_max":
            steps += [] if ended is None else [(event.start - ended, attention)]
            ended, attention = event.start, 0.0
    return steps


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
