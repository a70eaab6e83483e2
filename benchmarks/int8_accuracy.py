"""What quantising costs the models of benchmarks.export_trained, on inputs that it was not calibrated on.

It needs the package tokenizers 1.0, and Debian's fortunes for texts.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer, Truncation

import paddle_lite_py as pl
from paddle_lite_py.quantize import quantize

from .lines import FORTUNES

_SAMPLES = 50
_IMAGE_SIZE = 224
_IMAGE_MEAN, _IMAGE_SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_MOST_TOKENS = 64
# The float model is sure of an answer that it gives at least this probability.
_SURE = 0.5


def crops(files: list[Path], count: int) -> list[np.ndarray]:
    draw_from, found = random.Random(0), []
    for at, file in enumerate(files):
        picture = Image.open(file).convert("RGB")
        picture.thumbnail((4 * _IMAGE_SIZE, 4 * _IMAGE_SIZE))
        for _ in range(at, count, len(files)):
            side = round(min(picture.size) * draw_from.uniform(0.5, 1))
            left, top = (draw_from.randint(0, size - side) for size in picture.size)
            crop = picture.resize((_IMAGE_SIZE,) * 2, Image.Resampling.BICUBIC, (left, top, left + side, top + side))
            found.append(((np.asarray(crop, np.float32) / 255 - _IMAGE_MEAN) / _IMAGE_SPREAD).transpose(2, 0, 1)[None])
    return found


def token_ids(folder: Path, topics: tuple[str, ...], count: int) -> list[np.ndarray]:
    editable = Tokenizer.from_file(str(folder / "tokenizer.json"))
    editable.truncation = Truncation(max_length=_MOST_TOKENS)
    tokenizer = editable.compile()
    texts = [text for topic in topics for text in (FORTUNES / topic).read_text(encoding="utf-8").split("\n%\n")]
    chosen = random.Random(0).sample([" ".join(text.split()) for text in texts if len(text) > 60], count)
    return [np.int64([tokenizer.encode(text).ids]) for text in chosen]


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    shifted = logits.reshape(-1, logits.shape[-1]) - logits.max(-1).reshape(-1, 1)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def compare(program: pl.Program, variants: dict[str, pl.Program], inputs: list[np.ndarray]) -> Iterator[str]:
    predictors = {name: pl.Predictor(each, threads=1) for name, each in {"float": program, **variants}.items()}
    rows: dict[str, list[np.ndarray]] = {name: [] for name in predictors}
    surprises: dict[str, list[float]] = {name: [] for name in predictors}
    for x in inputs:
        scores = {name: log_probabilities(each.run(x)[0]) for name, each in predictors.items()}
        exact = scores["float"]
        for name, found in scores.items():
            divergence = (np.exp(exact) * (exact - found)).sum(1)
            rows[name].append(np.stack([found.argmax(1) == exact.argmax(1), exact.max(1) >= np.log(_SURE), divergence]))
            if len(found) > 1:
                surprises[name] += list(-found[np.arange(len(found) - 1), x[0, 1:]])
    for name in predictors:
        same, sure, divergence = np.hstack(rows[name])
        line = f"{name:16} same answer {same.mean():.1%} of {len(same)}"
        line += f", {same[sure > 0].mean():.1%} of the {sure.sum():.0f} sure ones; divergence {divergence.mean():.2g}"
        yield line + (f"; perplexity {np.exp(np.mean(surprises[name])):.2f}" if surprises[name] else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--pictures", nargs="+", type=Path, help="for an image model; every other one calibrates")
    parser.add_argument("--count", type=int, default=200, help="of inputs to compare on")
    args = parser.parse_args()

    program = pl.Loader().load(args.model)
    if args.pictures:
        samples, inputs = crops(args.pictures[::2], _SAMPLES), crops(args.pictures[1::2], args.count)
    else:
        samples = token_ids(args.model, ("people", "science"), _SAMPLES)
        inputs = token_ids(args.model, ("literature", "love", "work", "wisdom"), args.count)
    variants = {"with samples": quantize(program, samples)}
    if not args.pictures:
        variants["without samples"] = quantize(program)
    for line in compare(program, variants, inputs):
        print(line)
    for name, each in {"float": program, **variants}.items():
        print(f"{name:16} {len(each.to_bytes()[1]) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
