"""What the commands that take images have in common: inputs, progress, failures, pictures and output."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..framework import Error
from ..framework.errors import naming
from .files import protect_inputs, replacing

if TYPE_CHECKING:
    from ..tasks.results import Result

images_argument = click.argument("images", nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
draw_option = click.option(
    "--draw", type=click.Path(path_type=Path), metavar="DIR", help="Also write a picture of each result to this folder."
)
output_option = click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Write to this file, not to standard output."
)

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".gif")
_CLEAR_LINE = "\r\x1b[K"


class Batch:
    """One run over many pages. A page that fails is named on stderr, and the others go on."""

    def __init__(self, images: Iterable[str], draw: Path | None, output: Path | None, threads: int | None) -> None:
        # Here, so that the other commands neither wait for these imports nor need the extra.
        from ..tasks import documents

        _quieten_libraries(threads)
        given = [sys.stdin.buffer if image == "-" else image for image in images]
        self.sources = list(documents.expanded(given))
        self._files = [Path(source) for source in self.sources if isinstance(source, str | Path)]
        self._draw, self._output = draw, None if str(output) == "-" else output
        self._drawn: set[str] = set()
        self._done = self._failed = 0
        self._bar: Any = None
        if self._output:
            protect_inputs([self._output], self._files)
            if self._output.suffix.lower() in IMAGE_SUFFIXES:
                raise click.UsageError(f"{self._output}: -o writes no image; for pictures, give a folder to --draw")

    def protect(self, *models: str | None) -> None:
        """The output may not replace a model, a dictionary, or a file in a model's folder."""
        paths = [Path(model) for model in models if model]
        if self._output:
            protect_inputs([self._output], [*paths, *(file for path in paths for file in path.glob("*"))])

    def results(self, load: Callable[[], Any]) -> Iterator[Any]:
        """`load` gives an OCR or another task. A mistyped name of a file is reported before any model is fetched."""
        missing = [file for file in self._files if not os.path.lexists(file)]
        if len(missing) == len(self.sources):
            for file in missing:
                self._fail(Error(f"{file}: No such file or directory"))
            self._exit_if_failed()
        return self._results(load())

    def _results(self, task: Any) -> Iterator[Any]:
        from ..tasks import documents

        if self._draw:
            with naming(self._draw):
                self._draw.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            if sys.stderr.isatty() and (total := sum(map(documents.page_count, self.sources))) > 1:
                bar: Any = click.progressbar(length=total, label="pages", show_pos=True, file=sys.stderr)
                self._bar = stack.enter_context(bar)
            for result in task.pages(self.sources, on_error=self._fail):
                self._done += 1
                if self._draw:
                    self._save_picture(result, self._draw)
                yield result
                self._advance()
            self._bar = None
        if not self._done:
            # Before an output is finished, so that an earlier file of its name stays.
            self._exit_if_failed()

    def write(self, chunks: Iterable[bytes]) -> None:
        """Write the whole output, then exit with 1 if anything failed."""
        if self._output and os.path.exists(self._output) and not os.path.isfile(self._output):
            # A pipe or a device is written to, never replaced.
            with naming(self._output), self._output.open("wb") as device:
                device.writelines(chunks)
        elif self._output:
            with replacing(self._output) as stream:
                stream.writelines(chunks)
        else:
            for chunk in chunks:
                if sys.stdout.isatty():
                    self._hide_bar()
                click.echo(chunk, nl=False)
        self._exit_if_failed()

    def _fail(self, error: Error) -> None:
        self._failed += 1
        self._hide_bar()
        click.echo(f"Error: {error}", err=True)
        self._advance()

    def _exit_if_failed(self) -> None:
        if self._failed and self._done:
            raise Error(f"{self._failed} of {self._failed + self._done} files and pages could not be read")
        if self._failed:
            raise click.exceptions.Exit(1)

    def _hide_bar(self) -> None:
        if self._bar is not None:
            click.echo(_CLEAR_LINE, nl=False, err=True)

    def _advance(self) -> None:
        if self._bar is not None:
            self._bar.update(1)

    def _save_picture(self, result: Result, folder: Path) -> None:
        from PIL.PngImagePlugin import PngInfo

        from ..tasks.text.writers import json_line

        stem = Path(result.source or "image").stem + (f"-{result.number}" if result.number > 1 else "")
        path, copy = folder / f"{stem}-drawn.png", 1
        while path.name.casefold() in self._drawn or self._is_input(path):
            copy += 1
            path = folder / f"{stem}-drawn-{copy}.png"
        self._drawn.add(path.name.casefold())
        notes = PngInfo()
        notes.add_itxt("Description", json_line(result), zip=True)
        with replacing(path) as stream:
            result.draw().save(stream, "PNG", pnginfo=notes)

    def _is_input(self, path: Path) -> bool:
        # Only a file with such a name can be one, and few have.
        suspects = (file for file in self._files if "-drawn" in file.name.casefold() and os.path.exists(file))
        return os.path.exists(path) and any(map(path.samefile, suspects))


def _quieten_libraries(threads: int | None) -> None:
    """These settings are the whole process's, so only a command may change them."""
    import cv2

    if threads:
        cv2.setNumThreads(threads)
    # What Pillow warns of is either harmless, or followed by an error that names the file.
    warnings.filterwarnings("ignore", module=r"PIL\.")
