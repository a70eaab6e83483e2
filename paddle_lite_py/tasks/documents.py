"""The pages of whatever a user gives: files, folders, bytes, PIL images and arrays."""

import io
import itertools
import os
import re
import struct
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from ..framework import Error
from ..framework.errors import naming, os_reason
from .extra import MissingExtra, needs_extra
from .images import MOST_PIXELS, check_size, from_array, viewed

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray

# Not all that Pillow has: some of the others run a program, or have had little testing.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "TIFF")
_SUFFIXES = [".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".pdf", ".bmp", ".gif", ".pbm", ".pgm", ".ppm"]
# Photographs that cannot be read are to be named, not passed over.
_SUFFIXES += [".heic", ".heif", ".avif"]
# What Pillow's decoders raise for a damaged file.
_DAMAGE = (OSError, SyntaxError, ValueError, TypeError, LookupError, EOFError, ArithmeticError, struct.error)
# A PDF's header may follow this many other bytes.
_PDF_HEAD = 1024
_SUBFILE_TYPE, _IS_THUMBNAIL = 254, 1
# Outside this range, a file's dots per inch are a placeholder.
_LEAST_DPI, _MOST_DPI = 50, 2400


@dataclass
class Sheet:
    """One decoded page. `source` is None unless it came from a file, and `dpi` is None if the file does not say."""

    pixels: np.ndarray
    source: str | None = None
    number: int = 1
    dpi: float | None = None


class Document(Protocol):
    page_count: int

    def page(self, index: int) -> tuple[np.ndarray, float | None]:
        """Its pixels, and their dots per inch."""


class _ImageFile:
    """Only a TIFF has pages. Other frames are an animation's, or a camera's depth maps."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self._frames: list[int | Error] = [image.tell()]
        if image.format == "TIFF":
            self._frames = list(_tiff_pages(image)) or self._frames
        self.page_count = len(self._frames)

    def page(self, index: int) -> tuple[np.ndarray, float | None]:
        frame = self._frames[index]
        if isinstance(frame, Error):
            raise frame
        with _decoding():
            self._image.seek(frame)
            return _in_square_pixels(self._image)


def _tiff_pages(image: Any) -> Iterator[int | Error]:
    """The number of each frame that is a page, and an Error where the list of them breaks off."""
    try:
        with _decoding():
            for frame in itertools.count():
                try:
                    image.seek(frame)
                except EOFError:
                    return
                if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _IS_THUMBNAIL:
                    yield frame
    except Error as error:
        yield error


def _in_square_pixels(image: Any) -> tuple[np.ndarray, float | None]:
    width = image.width
    pixels = viewed(image)
    across, down = map(float, image.info.get("dpi", (0, 0)))
    if not (_LEAST_DPI <= across <= _MOST_DPI and _LEAST_DPI <= down <= _MOST_DPI):
        return pixels, None
    # A fax has twice as many dots across as down.
    if image.format == "TIFF" and across != down and pixels.shape[1] == width:
        size = width, max(round(len(pixels) * across / down), 1)
        check_size(*size)
        pixels = cv2.resize(pixels, size)
    return pixels, across


class _InMemory:
    page_count = 1

    def __init__(self, image: Image.Image | np.ndarray) -> None:
        self._image = image

    def page(self, index: int) -> tuple[np.ndarray, float | None]:
        if isinstance(self._image, np.ndarray):
            return from_array(self._image), None
        with _decoding():
            return _in_square_pixels(self._image)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise Error("not a PNG, JPEG, WebP, TIFF, BMP, GIF, PNM or PDF file, or a damaged one") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Error(f"the image is too large: the limit is {MOST_PIXELS:,} pixels") from None
    except MemoryError:
        raise Error("out of memory") from None
    except _DAMAGE as error:
        raise Error(f"the image is damaged or cut short: {error}") from None


@contextmanager
def _document(source: Source) -> Iterator[Document]:
    if isinstance(source, Image.Image | np.ndarray):
        yield _InMemory(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        with _read(io.BytesIO(source)) as document:
            yield document
    elif isinstance(source, str | os.PathLike):
        with (
            open(source, "rb") as stream,
            _read(stream if stream.seekable() else io.BytesIO(stream.read())) as document,
        ):
            yield document
    elif isinstance(source, io.BufferedIOBase | io.RawIOBase):
        with _read(io.BytesIO(source.read())) as document:
            yield document
    else:
        raise Error(f"a {type(source).__name__} is no image; expected a path, bytes, a PIL image or an array")


@contextmanager
def _read(stream: IO[bytes]) -> Iterator[Document]:
    head = stream.read(_PDF_HEAD)
    stream.seek(0)
    if not head:
        raise Error("the file is empty")
    try:
        with _decoding():
            image = Image.open(stream, formats=_FORMATS)
    except Error:
        if b"%PDF-" not in head:
            raise
    else:
        with image:
            yield _ImageFile(image)
        return
    with needs_extra():
        from .pdf_pages import PdfFile

    with closing(PdfFile(stream)) as document:
        yield document


def _path_of(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


@contextmanager
def _named(source: Source) -> Iterator[None]:
    if (path := _path_of(source)) is None:
        yield
    elif not path:
        raise Error("the image's path is empty")
    else:
        with naming(path):
            yield


def expanded(sources: Source | Iterable[Source | Error]) -> Iterator[Source | Error]:
    """Each source, with the files of a folder in its place."""
    is_one = isinstance(sources, str | bytes | bytearray | memoryview | np.ndarray | io.IOBase)
    many: Iterable[Any] = [sources] if is_one or not isinstance(sources, Iterable) else sources
    for source in many:
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            found = list(_files_in(Path(source)))
            yield from found or [Error(f"{os.fspath(source)}: the folder holds no image or PDF")]
        else:
            yield source


def _files_in(folder: Path) -> Iterator[Path | Error]:
    try:
        paths = sorted(folder.iterdir(), key=_natural_order)
    except OSError as error:
        yield Error(f"{folder}: {os_reason(error, folder)}")
        return
    for path in paths:
        if path.name.startswith("."):
            continue
        if os.path.isdir(path):
            # A link may lead back up.
            yield from () if os.path.islink(path) else _files_in(path)
        elif path.suffix.lower() in _SUFFIXES:
            yield path


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """page2 comes before page10."""
    parts = re.split("([0-9]+)", path.name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path.name


def page_count(source: Source | Error) -> int:
    """How many sheets and errors `sheets` will give for it. A pipe can be read only once, so it counts as one."""
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return 1
    try:
        with _named(source), _document(source) as document:
            return document.page_count
    except Error:
        return 1


def only_sheet(source: Source, advice: str) -> Sheet:
    """`advice` is for a user who gave more than one page."""
    with _named(source):
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            raise Error(f"this is a folder; {advice}")
        with _document(source) as document:
            if document.page_count != 1:
                raise Error(f"the file has {document.page_count} pages; {advice}")
            pixels, dpi = document.page(0)
    return Sheet(pixels, _path_of(source), 1, dpi)


def sheets(sources: Iterable[Source | Error]) -> Generator[Sheet | Error, None, None]:
    """Every page, or an Error in the place of a file or a page that cannot be read."""
    for source in sources:
        if isinstance(source, Error):
            yield source
            continue
        try:
            with _named(source), _document(source) as document:
                for index in range(document.page_count):
                    yield _sheet_or_error(document, index, _path_of(source))
        except MissingExtra:
            raise
        except Error as error:
            yield error


def _sheet_or_error(document: Document, index: int, path: str | None) -> Sheet | Error:
    try:
        pixels, dpi = document.page(index)
    except Error as error:
        return located(error, path, index + 1 if document.page_count > 1 else None)
    return Sheet(pixels, path, index + 1, dpi)


def located(error: Error, path: str | None, number: int | None) -> Error:
    parts = [path, f"page {number}" if number else None, str(error)]
    return Error(": ".join(filter(None, parts)))


def one_ahead(items: Generator[Sheet | Error, None, None]) -> Iterator[Sheet | Error]:
    """The same items. While the caller works on one, another thread decodes the next."""
    with closing(items), ThreadPoolExecutor(1) as decoder:
        coming = decoder.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = decoder.submit(next, items, None)
            yield item


def each_result(
    sources: Source | Iterable[Source], work: Callable[[Sheet], Any], on_error: Callable[[Error], object] | None
) -> Iterator[Any]:
    """What `work` gives for each page. An Error goes to `on_error`, or is raised if there is none."""
    for sheet in one_ahead(sheets(expanded(sources))):
        try:
            if isinstance(sheet, Error):
                raise sheet
            try:
                result = work(sheet)
            except Error as error:
                raise located(error, sheet.source, sheet.number if sheet.number > 1 else None) from None
        except Error as error:
            if on_error is None:
                raise
            on_error(error)
        else:
            yield result
