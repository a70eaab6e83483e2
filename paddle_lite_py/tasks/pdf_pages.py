"""Render the pages of a PDF, one at a time."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO

import numpy as np
import pypdfium2

from ..framework import Error

_DPI, _POINTS_PER_INCH = 200, 72
# A poster, or a scan that was saved at a point to the pixel, is rendered more coarsely.
_MOST_PIXELS = 16_000_000
_LONGEST_SIDE = 30_000
# PDFium keeps what it has read of a file until that is closed.
_PAGES_BEFORE_REOPENING = 8

# PDFium may be used by one thread at a time, even on different documents.
_lock = threading.RLock()


@contextmanager
def _pdfium() -> Iterator[None]:
    with _lock:
        try:
            yield
        except pypdfium2.PdfiumError as error:
            raise Error(f"the PDF cannot be read: {error}") from None


class PdfFile:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        with _pdfium():
            self._open()
            self.page_count = len(self._document)

    def _open(self) -> None:
        self._document = pypdfium2.PdfDocument(self._stream)
        # Without this, what was filled into a form is not drawn.
        self._document.init_forms()

    def page(self, index: int) -> tuple[np.ndarray, float]:
        with _pdfium():
            if index and index % _PAGES_BEFORE_REOPENING == 0:
                self._document.close()
                self._open()
            with closing(self._document[index]) as page:
                width, height = (max(side, 1) for side in page.get_size())
                scale = min(
                    _DPI / _POINTS_PER_INCH,
                    math.sqrt(_MOST_PIXELS / (width * height)),
                    _LONGEST_SIDE / max(width, height),
                )
                with closing(page.render(scale, rev_byteorder=True)) as bitmap:
                    return bitmap.to_numpy()[:, :, :3].copy(), scale * _POINTS_PER_INCH

    def close(self) -> None:
        with _pdfium():
            self._document.close()
