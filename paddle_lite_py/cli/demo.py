"""`paddle-lite-py demo`."""

from itertools import groupby
from pathlib import Path

import click
import numpy as np

from ..formats import Loader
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


def _read_image(image: str) -> str:
    from ..tasks.documents import each_result
    from ..tasks.text.ink import BundledReader

    reader = BundledReader(model_folder(), _CLASSES[1:])
    return "\n".join(page.text for page in each_result(image, reader, on_error=None))


@click.command()
@click.argument("image", required=False)
@click.option("--save", metavar="FOLDER", help="Also write the model to this folder, to try things on.")
def demo(image: str | None, save: str | None) -> None:
    """Read IMAGE, or a bundled line of text, with a small bundled model.

    It knows only ASCII in clean print. For anything else, use the ocr command.
    """
    folder = model_folder()
    program = Loader().load(folder)
    if image is None:
        click.echo(read_line(Predictor(program), np.load(folder / "line.npy")))
    else:
        click.echo(_read_image(image))
        click.echo("(The demo's model knows only ASCII in clean print. `paddle-lite-py ocr` reads far more.)", err=True)
    if save:
        program.save(save)
