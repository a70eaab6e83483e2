"""`paddle-lite-py predict`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from ..framework.errors import printable
from .images import Batch, draw_option, images_argument, output_option
from .options import device_option, model_argument, threads_option
from .samples import precision_option


@click.command()
@model_argument
@images_argument
@click.option("--threshold", type=float, help="The least score of a box or a class, in place of the model's own.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    help="By default, what the name after -o says, or else text.",
)
@output_option
@draw_option
@threads_option
@device_option
@precision_option
def predict(
    model: str,
    images: tuple[str, ...],
    threshold: float | None,
    output_format: str | None,
    output: Path | None,
    draw: Path | None,
    threads: int | None,
    device: str,
    precision: str,
) -> None:
    """Find the classes, boxes or mask of images.

    MODEL is what PaddleX, PaddleClas, PaddleDetection or PaddleSeg exported, with its YAML: a folder, a .tar or the
    name of a Hugging Face repository. The FILE - is standard input.
    """
    from ..tasks import load
    from ..tasks.text.writers import json_line

    is_json = output_format == "json" or (not output_format and output and output.suffix.lower() in (".json", ".jsonl"))
    batch = Batch(images, draw, output, threads)
    batch.protect(model)
    results = batch.results(lambda: load(model, threads, threshold=threshold, device=device, precision=precision))
    batch.write(map(str.encode, map(json_line, results) if is_json else _listing(results)))


def _listing(results: Iterable[Any]) -> Iterator[str]:
    for result in results:
        title = (result.source or "-") + (f", page {result.number}" if result.number > 1 else "")
        rows = [title, *(f"  {row}" for row in result._rows() or ["nothing found"])]
        yield "".join(f"{printable(row)}\n" for row in rows)
