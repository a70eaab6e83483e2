"""Pages as plain text, JSON lines, hOCR or a searchable PDF. Each page is written as it comes."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from ..._version import VERSION
from ...framework import Error
from ...framework.errors import printable
from ..extra import needs_extra
from ..results import Result
from .geometry import part_of
from .page import Line, Page

FORMATS = ("text", "json", "hocr", "pdf")

# Control characters, which would act on a terminal, and whatever else XML or UTF-8 cannot hold.
_NOT_TEXT = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# JSON may leave these as they are, but some readers take them for line ends, and surrogates have no UTF-8.
_ESCAPED_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")

_HOCR_HEAD = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title>OCR</title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="paddle-lite-py {VERSION}"/>
<meta name="ocr-capabilities" content="ocr_page ocr_carea ocr_par ocr_line ocrx_word"/>
</head>
<body>
"""


def write(pages: Iterable[Page], file: IO[bytes], format: str = "text") -> None:
    """Write pages to a binary file as "text", "json", "hocr" or "pdf". Only one page at a time is kept."""
    if format not in FORMATS:
        raise Error(f"format is {format!r}; expected one of {', '.join(FORMATS)}")
    for chunk in chunks([pages] if isinstance(pages, Page) else pages, format):
        file.write(chunk)


def chunks(pages: Iterable[Page], format: str, name_sources: bool = False) -> Iterator[bytes]:
    """The bytes of the output, about a page at a time. `name_sources` heads each file's plain text with its path."""
    if format == "pdf":
        with needs_extra():
            from .searchable_pdf import pdf_chunks

        return pdf_chunks(pages)
    if format == "text":
        return map(str.encode, _plain_text(pages, name_sources))
    return map(str.encode, map(json_line, pages) if format == "json" else _hocr(pages))


def as_text(text: str) -> str:
    return _NOT_TEXT.sub("\ufffd", text)


def json_line(result: Result) -> str:
    line = json.dumps(result.to_dict(), ensure_ascii=False)
    return _ESCAPED_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"


def _plain_text(pages: Iterable[Page], name_sources: bool) -> Iterator[str]:
    source = None
    for index, page in enumerate(pages):
        head = "\f" if index else ""
        if name_sources and (page.source != source or page.number == 1):
            head = "\n" if index else ""
            head += f"==> {printable(page.source or '-')} <==\n"
        source = page.source
        yield head + "".join(f"{as_text(line.text)}\n" for line in page.lines)


def _hocr(pages: Iterable[Page]) -> Iterator[str]:
    yield _HOCR_HEAD
    for index, page in enumerate(pages):
        properties = f"bbox 0 0 {page.size[0]} {page.size[1]}; ppageno {index}"
        if page.source:
            # Readers split the properties at semicolons, and end the name at a quote.
            name = re.sub('[%;"]', lambda found: f"%{ord(found[0]):02X}", as_text(page.source))
            properties = f'image "{name}"; {properties}'
        if dpi := page._sheet.dpi:
            properties += f"; scan_res {round(dpi)} {round(dpi)}"
        parts = [f'<div class="ocr_page" id="page_{index + 1}" title="{html.escape(properties)}">\n']
        if page.lines:
            area = _bbox(np.concatenate([line.box for line in page.lines]))
            parts.append(f'<div class="ocr_carea" title="{area}"><p class="ocr_par" title="{area}">\n')
            parts += [_hocr_line(line, f"line_{index + 1}_{at + 1}") for at, line in enumerate(page.lines)]
            parts.append("</p></div>\n")
        yield "".join(parts) + "</div>\n"
    yield "</body>\n</html>\n"


def _hocr_line(line: Line, identifier: str) -> str:
    box, words = np.array(line.box), []
    for text, start, end in line._words or [(line.text, 0, 1)]:
        properties = f"{_bbox(part_of(box, start, end))}; x_wconf {round(100 * line.score)}"
        words.append(f'<span class="ocrx_word" title="{properties}">{html.escape(as_text(text))}</span>')
    return f'<span class="ocr_line" id="{identifier}" title="{_bbox(box)}">{" ".join(words)}</span>\n'


def _bbox(corners: np.ndarray) -> str:
    left, top = np.floor(corners.min(0)).tolist()
    right, bottom = np.ceil(corners.max(0)).tolist()
    return f"bbox {left:.0f} {top:.0f} {right:.0f} {bottom:.0f}"
