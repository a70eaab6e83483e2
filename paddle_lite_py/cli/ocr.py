"""`paddle-lite-py ocr`."""

import sys
from pathlib import Path

import click

from .images import Batch, draw_option, images_argument, output_option
from .options import device_option, threads_option
from .samples import precision_option

_FORMAT_OF_SUFFIX = {".json": "json", ".jsonl": "json", ".hocr": "hocr", ".html": "hocr", ".pdf": "pdf"}


@click.command()
@images_argument
@click.option("--det", metavar="MODEL", help="The text detector.  [default: PaddlePaddle/PP-OCRv5_mobile_det]")
@click.option("--rec", metavar="MODEL", help="The recogniser.  [default: PaddlePaddle/PP-OCRv5_mobile_rec]")
@click.option("--cls", metavar="MODEL", multiple=True, help="An orientation classifier, for lines or for pages.")
@click.option("--keys", metavar="FILE", help="The recogniser's characters, one to a line, if its folder has no list.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "hocr", "pdf"]),
    help="By default, what the name after -o says, or else text.",
)
@output_option
@draw_option
@threads_option
@device_option
@precision_option
def ocr(
    images: tuple[str, ...],
    det: str | None,
    rec: str | None,
    cls: tuple[str, ...],
    keys: str | None,
    output_format: str | None,
    output: Path | None,
    draw: Path | None,
    threads: int | None,
    device: str,
    precision: str,
) -> None:
    """Read the text of images and PDFs.

    A MODEL is a folder, a .tar or the name of a Hugging Face repository. The FILE - is standard input.
    """
    from ..tasks import OCR
    from ..tasks.text.writers import chunks

    output_format = output_format or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "text")
    if output_format == "pdf" and output is None and sys.stdout.isatty():
        raise click.UsageError("a PDF is not written to a terminal; name a file with -o")
    batch = Batch(images, draw, output, threads)
    batch.protect(det, rec, keys, *cls)
    pages = batch.results(lambda: OCR(det, rec, threads, cls=cls, keys=keys, device=device, precision=precision))
    batch.write(chunks(pages, output_format, name_sources=len(batch.sources) > 1))
