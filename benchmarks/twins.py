"""Time two forms of one model in turn, such as float and quantised, or .pdmodel and JSON."""

import argparse
import statistics
from pathlib import Path

import paddle_lite_py as pl

from .worker import read_inputs, repeat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path, help="a folder that also holds inputs.npz")
    parser.add_argument("second", type=Path)
    args = parser.parse_args()

    arrays = read_inputs(str(args.first / "inputs.npz")).values()
    predictors = [pl.Predictor(folder, threads=1) for folder in (args.first, args.second)]
    rounds = [
        [
            statistics.median(repeat(each.run, dict(zip(each.input_names, arrays, strict=True)), 0.05))
            for each in predictors
        ]
        for _ in range(9)
    ]
    first, second = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    ratio = statistics.median(b / a for a, b in rounds)
    print(f"{args.first.name}: {first:.2f} ms, then {second:.2f} ms; median ratio within a round {ratio:.2f}")


if __name__ == "__main__":
    main()
