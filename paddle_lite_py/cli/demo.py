"""`paddle-lite-py demo`."""

from itertools import groupby
from pathlib import Path

import click
import numpy as np

from ..runtime import Predictor

# Class 0 is CTC's blank, and the others are printable ASCII in order.
_CLASSES = ["", *map(chr, range(32, 127))]


def model_folder() -> Path:
    """A wheel has the model inside the package; a source tree has it in models/."""
    package = Path(__file__).parents[1]
    installed = package / "_demo"
    return installed if installed.is_dir() else package.parent / "models" / "ocr"


def read_line(predictor: Predictor, pixels: np.ndarray) -> str:
    """The text of an 8-bit grey image that is 32 pixels high."""
    (probabilities,) = predictor.run([pixels[None, None] / np.float32(255)])
    return "".join(_CLASSES[best] for best, _ in groupby(probabilities[0].argmax(-1)))


@click.command()
def demo() -> None:
    """Read a bundled image of a line of text with a bundled model."""
    folder = model_folder()
    click.echo(read_line(Predictor(folder), np.load(folder / "line.npy")))
