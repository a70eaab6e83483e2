"""PP-OCR's detector on a 3520x2496 page: peak memory, and time per pixel beside that at 640x640."""

import argparse
import statistics

import numpy as np

import paddle_lite_py as pl

from .worker import peak_megabytes, repeat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector")
    predictor = pl.Predictor(parser.parse_args().detector, threads=1)
    images = [np.random.default_rng(0).random((1, 3, *size), np.float32) for size in ((640, 640), (3520, 2496))]
    times: list[list[float]] = [[], []]
    for _ in range(3):
        for image, taken in zip(images, times, strict=True):
            taken += repeat(predictor.run, {predictor.input_names[0]: image}, 1.0)
    small, large = (
        1e9 * statistics.median(taken) / image[0, 0].size for image, taken in zip(images, times, strict=True)
    )
    print(f"ns per pixel: {small:.0f} at 640x640, {large:.0f} on the page ({large / small:.2f} times)")
    print(f"peak memory: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
