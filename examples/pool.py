"""Read line images in a multiprocessing pool: python examples/pool.py models/ocr LINE.npy..."""

import multiprocessing
import sys
from itertools import groupby

import numpy as np

import paddle_lite_py as pl

predictor: pl.Predictor


def keep(received: pl.Predictor) -> None:
    """As an initializer's argument, the predictor reaches each worker once, not with every task."""
    global predictor
    predictor = received


def read(path: str) -> str:
    (probabilities,) = predictor.run([np.load(path)[None, None] / np.float32(255)])
    return "".join(chr(31 + best) for best, _ in groupby(probabilities[0].argmax(-1)) if best)


if __name__ == "__main__":
    model, *paths = sys.argv[1:]
    # One thread each, since the pool already has a process for each core.
    with multiprocessing.get_context("spawn").Pool(None, keep, [pl.Predictor(model, threads=1)]) as pool:
        for path, text in zip(paths, pool.imap(read, paths), strict=True):
            print(f"{path}: {text}")
