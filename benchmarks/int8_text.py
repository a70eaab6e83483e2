"""Quantise PP-OCR with the command, from 50 samples, and count the other lines that float32 and int8 read right.

The command's own report gives the speed. benchmarks.lines names the fonts and texts that this needs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

import paddle_lite_py as pl
from paddle_lite_py import tasks

from .lines import LINES_ON_PAGE, lines, pages
from .pages import count_right

_SAMPLES = 50
_SEED_OF_SAMPLES, _SEED_OF_TEST = 1, 2
_PAGE_MEAN, _PAGE_SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def detector_input(page: Image.Image) -> np.ndarray:
    blue_first = np.asarray(page, np.float32)[..., ::-1] / 255
    return ((blue_first - _PAGE_MEAN) / _PAGE_SPREAD).transpose(2, 0, 1)[None]


def run_command(model: Path, out: Path, samples: Iterable[np.ndarray]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number, sample in enumerate(samples):
            np.save(f"{folder}/{number:03}.npy", sample)
        options = ["--samples", folder, "--threads", "1", "--force"]
        subprocess.run([sys.executable, "-m", "paddle_lite_py", "quantize", model, out, *options], check=True)


def right_alone(recogniser: Path, keys: Path, count: int) -> int:
    """Each line is given to the recogniser as it was rendered."""
    alphabet = ["", *keys.read_text(encoding="utf-8").splitlines(), " "]
    predictor, right = pl.Predictor(recogniser, threads=1), 0
    for image, text in lines(count, _SEED_OF_TEST):
        best = predictor.run([image])[0][0].argmax(-1)
        right += count_right(["".join(alphabet[index] for index, _ in groupby(best))], [text])
    return right


def on_pages(readers: dict[str, tasks.OCR], count: int) -> dict[str, tuple[int, float]]:
    """For each reader, the lines right and the seconds taken. They take turns."""
    right, seconds = dict.fromkeys(readers, 0), dict.fromkeys(readers, 0.0)
    for page, texts in pages(count // LINES_ON_PAGE, _SEED_OF_TEST):
        for name, ocr in readers.items():
            started = time.perf_counter()
            read = ocr(page).lines
            seconds[name] += time.perf_counter() - started
            right[name] += count_right([line.text for line in read], texts)
    return {name: (right[name], seconds[name]) for name in readers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("recogniser", type=Path)
    parser.add_argument("keys", type=Path, help="ppocr_keys_v1.txt")
    parser.add_argument("out", type=Path, help="a folder for the quantised models")
    parser.add_argument("--lines", type=int, default=500)
    args = parser.parse_args()

    floats = args.detector, args.recogniser
    quantized = args.out / args.detector.name, args.out / args.recogniser.name
    run_command(floats[0], quantized[0], (detector_input(page) for page, _ in pages(_SAMPLES, _SEED_OF_SAMPLES)))
    run_command(floats[1], quantized[1], (image for image, _ in lines(_SAMPLES, _SEED_OF_SAMPLES)))
    pairs = {"float32": floats, "int8": quantized}
    readers = {name: tasks.OCR(*pair, threads=1, keys=args.keys) for name, pair in pairs.items()}
    for name, (right, seconds) in on_pages(readers, args.lines).items():
        alone = right_alone(pairs[name][1], args.keys, args.lines)
        print(f"{name:8} of {args.lines} lines, {alone} right alone, and {right} on pages in {seconds:.2f} s")


if __name__ == "__main__":
    main()
