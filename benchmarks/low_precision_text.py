"""What precision="low" costs PP-OCRv4, as text read from rendered lines, clean and degraded."""

import argparse
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

import paddle_lite_py as pl

from .pages import count_right, render_page

_TEXT_THRESHOLD = 0.3


def as_input(image: Image.Image) -> np.ndarray:
    return (np.asarray(image, np.float32) / 127.5 - 1).transpose(2, 0, 1)[None]


def line_image(seed: int, shrink: int) -> tuple[np.ndarray, str]:
    page, (text,) = render_page(1, seed)
    left, top, right, bottom = page.point(lambda value: 255 - value).getbbox() or (0, 0, 1, 1)
    line = page.crop((left - 6, top - 6, right + 6, bottom + 6))
    size = (round(line.width * 48 / line.height), 48)
    return as_input(line.reduce(shrink).resize(size, Image.Resampling.BILINEAR)), text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector")
    parser.add_argument("recogniser")
    parser.add_argument("keys", type=Path, help="ppocr_keys_v1.txt")
    parser.add_argument("--lines", type=int, default=200)
    args = parser.parse_args()

    alphabet = ["", *args.keys.read_text(encoding="utf-8").splitlines(), " "]
    recognisers = [pl.Predictor(args.recogniser, precision=precision) for precision in ("normal", "low")]
    for shrink in (1, 3):
        images, truth = zip(*(line_image(seed, shrink) for seed in range(args.lines)), strict=True)
        normal, low = (
            ["".join(alphabet[best] for best, _ in groupby(each.run([x])[0][0].argmax(-1))) for x in images]
            for each in recognisers
        )
        changed = sum(a != b for a, b in zip(normal, low, strict=True))
        right = [count_right(read, list(truth)) for read in (normal, low)]
        print(f"1/{shrink} size, {args.lines} lines: {right[0]} right, {right[1]} at low precision, {changed} changed")

    page = as_input(render_page()[0].crop((0, 0, 960, 1312)))
    masks = [pl.Predictor(args.detector, precision=p).run([page])[0] > _TEXT_THRESHOLD for p in ("normal", "low")]
    print(f"detector: {(masks[0] != masks[1]).sum()} pixels change sides, against {masks[0].sum()} of text")


if __name__ == "__main__":
    main()
