"""A PDF that shows each page's image, with its text lying invisibly over it.

PDF libraries build a whole document in memory. This writes each page at once, and keeps only the offsets.
"""

import io
import zlib
from collections.abc import Iterable, Iterator

import numpy as np
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image

from ...framework import Error
from .geometry import heights, lengths, part_of
from .page import Line, Page

_POINTS_PER_INCH, _ASSUMED_DPI = 72, 200
# The format's limits: a side in points, a side of a JPEG, the entries in one block of a character map, and codes.
_LONGEST_SIDE, _LONGEST_JPEG_SIDE, _MAP_BLOCK, _MOST_CODES = 14400, 65500, 100, 65535
_JPEG_QUALITY = 85
# The font's one glyph, in thousandths of its size.
_EM, _ADVANCE, _ASCENT, _DESCENT = 1000, 500, 800, -200
# These objects are written last, when the pages and their characters are known.
_CATALOG, _PAGES, _FONT = 1, 2, 3


def pdf_chunks(pages: Iterable[Page]) -> Iterator[bytes]:
    document = _Document()
    for page in pages:
        document.add_page(page)
        yield document.take()
    document.finish()
    yield document.take()


class _Document:
    def __init__(self) -> None:
        self._pending = bytearray(b"%PDF-1.5\n%\xe2\xe3\xcf\xd3\n")
        self._taken = 0
        self._offsets = dict.fromkeys((_CATALOG, _PAGES, _FONT), 0)
        self._pages: list[int] = []
        self._codes: dict[str, int] = {}

    def take(self) -> bytes:
        chunk = bytes(self._pending)
        self._taken += len(chunk)
        self._pending.clear()
        return chunk

    def _add(self, entries: str, stream: bytes | None = None, number: int = 0) -> int:
        """Write a dictionary, with its stream if it has one, and return the object's number."""
        number = number or len(self._offsets) + 1
        self._offsets[number] = self._taken + len(self._pending)
        if stream is None:
            self._pending += f"{number} 0 obj\n<< {entries} >>\nendobj\n".encode()
        else:
            self._pending += f"{number} 0 obj\n<< {entries} /Length {len(stream)} >>\nstream\n".encode()
            self._pending += stream + b"\nendstream\nendobj\n"
        return number

    def _add_deflated(self, stream: bytes, entries: str = "") -> int:
        return self._add(f"{entries} /Filter /FlateDecode", zlib.compress(stream))

    def add_page(self, page: Page) -> None:
        width, height = page.size
        scale = min(_POINTS_PER_INCH / (page._sheet.dpi or _ASSUMED_DPI), _LONGEST_SIDE / max(page.size))
        image = self._add_image(page._sheet.pixels)
        # From here on the unit is a pixel. Rendering mode 3 is invisible.
        operations = [f"{scale:.6f} 0 0 {scale:.6f} 0 0 cm", f"q {width} 0 0 {height} 0 0 cm /Scan Do Q", "BT 3 Tr"]
        for line in page.lines:
            operations += self._text_operations(line, height)
        content = self._add_deflated("\n".join([*operations, "ET"]).encode())
        resources = f"/XObject << /Scan {image} 0 R >> /Font << /Blank {_FONT} 0 R >>"
        entries = f"/Type /Page /Parent {_PAGES} 0 R /MediaBox [0 0 {width * scale:.3f} {height * scale:.3f}]"
        self._pages.append(self._add(f"{entries} /Resources << {resources} >> /Contents {content} 0 R"))

    def _add_image(self, pixels: np.ndarray) -> int:
        red = pixels[:, :, 0]
        is_grey = np.array_equal(red, pixels[:, :, 1]) and np.array_equal(red, pixels[:, :, 2])
        entries = f"/Type /XObject /Subtype /Image /Width {red.shape[1]} /Height {red.shape[0]}"
        entries += f" /ColorSpace /Device{'Gray' if is_grey else 'RGB'} /BitsPerComponent"
        if is_grey and ((red == 0) | (red == 255)).all():
            return self._add_deflated(np.packbits(red, axis=1).tobytes(), f"{entries} 1")
        values = red if is_grey else pixels
        if max(red.shape) > _LONGEST_JPEG_SIDE:
            return self._add_deflated(values.tobytes(), f"{entries} 8")
        jpeg = io.BytesIO()
        Image.fromarray(values).save(jpeg, "JPEG", quality=_JPEG_QUALITY)
        return self._add(f"{entries} 8 /Filter /DCTDecode", jpeg.getvalue())

    def _text_operations(self, line: Line, page_height: int) -> Iterator[str]:
        """Each word is stretched over its part of the line, so that a search marks the right place."""
        box = np.array(line.box) * (1, -1) + (0, page_height)
        size, length = heights(box), lengths(box)
        if not size or not length:
            return
        cos, sin = (box[1] - box[0]) / length
        yield f"/Blank {size:.2f} Tf"
        words = line._words or [(line.text, 0, 1)]
        for index, (text, start, end) in enumerate(words):
            text += " " * (index < len(words) - 1)
            top_left, _, _, bottom_left = part_of(box, start, end)
            x, y = bottom_left + (top_left - bottom_left) * -_DESCENT / _EM
            stretch = (end - start) * length / (max(len(text), 1) * size * _ADVANCE / _EM)
            # As hexadecimal codes, nothing in the text can be taken for an operation.
            codes = "".join(f"{self._code_of(character):04X}" for character in text)
            yield f"{cos:.5f} {sin:.5f} {-sin:.5f} {cos:.5f} {x:.2f} {y:.2f} Tm {100 * stretch:.2f} Tz <{codes}> Tj"

    def _code_of(self, character: str) -> int:
        code = self._codes.setdefault(character, len(self._codes) + 1)
        if code > _MOST_CODES:
            raise Error(f"a PDF's font holds at most {_MOST_CODES:,} different characters")
        return code

    def _add_font(self) -> None:
        program = _blank_font()
        file = self._add_deflated(program, f"/Length1 {len(program)}")
        descriptor = self._add(
            f"/Type /FontDescriptor /FontName /Blank /Flags 5 /FontBBox [0 {_DESCENT} {_ADVANCE} {_ASCENT}] "
            f"/ItalicAngle 0 /Ascent {_ASCENT} /Descent {_DESCENT} /CapHeight {_ASCENT} /StemV 80 /FontFile2 {file} 0 R"
        )
        glyphs = self._add_deflated(b"\0\1" * (len(self._codes) + 1))
        descendant = self._add(
            f"/Type /Font /Subtype /CIDFontType2 /BaseFont /Blank /DW {_ADVANCE} /CIDToGIDMap {glyphs} 0 R "
            "/CIDSystemInfo << /Registry (Adobe) /Ordering (Identity) /Supplement 0 >> "
            f"/FontDescriptor {descriptor} 0 R"
        )
        to_unicode = self._add_deflated(_character_map(self._codes))
        entries = "/Type /Font /Subtype /Type0 /BaseFont /Blank /Encoding /Identity-H"
        self._add(f"{entries} /DescendantFonts [{descendant} 0 R] /ToUnicode {to_unicode} 0 R", number=_FONT)

    def finish(self) -> None:
        if not self._pages:
            raise Error("there is no page to write, and a PDF needs one")
        self._add_font()
        kids = " ".join(f"{number} 0 R" for number in self._pages)
        self._add(f"/Type /Pages /Kids [{kids}] /Count {len(self._pages)}", number=_PAGES)
        self._add(f"/Type /Catalog /Pages {_PAGES} 0 R", number=_CATALOG)
        start, size = self._taken + len(self._pending), len(self._offsets) + 1
        table = "".join(f"{self._offsets[number]:010} 00000 n \n" for number in range(1, size))
        self._pending += f"xref\n0 {size}\n0000000000 65535 f \n{table}".encode()
        self._pending += f"trailer\n<< /Size {size} /Root {_CATALOG} 0 R >>\nstartxref\n{start}\n%%EOF\n".encode()


def _blank_font() -> bytes:
    """A TrueType font with one glyph for every character. It is a box, by which viewers measure a selection."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, _DESCENT))
    for corner in ((0, _ASCENT), (_ADVANCE, _ASCENT), (_ADVANCE, _DESCENT)):
        pen.lineTo(corner)
    pen.closePath()
    glyphs = {".notdef": TTGlyphPen(None).glyph(), "box": pen.glyph()}
    builder = FontBuilder(_EM)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (_ADVANCE, 0)))
    builder.setupHorizontalHeader(ascent=_ASCENT, descent=_DESCENT)
    builder.setupNameTable({"familyName": "Blank", "styleName": "Regular", "psName": "Blank"})
    builder.setupOS2()
    builder.setupPost()
    file = io.BytesIO()
    builder.save(file)
    return file.getvalue()


def _character_map(codes: dict[str, int]) -> bytes:
    """Tells a viewer which character each code stands for."""
    entries = [f"<{code:04X}> <{character.encode('utf-16-be', 'replace').hex()}>" for character, code in codes.items()]
    lines = [
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap",
        "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def",
        "/CMapName /Adobe-Identity-UCS def /CMapType 2 def",
        "1 begincodespacerange <0000> <FFFF> endcodespacerange",
    ]
    for start in range(0, len(entries), _MAP_BLOCK):
        block = entries[start : start + _MAP_BLOCK]
        lines += [f"{len(block)} beginbfchar", *block, "endbfchar"]
    return "\n".join([*lines, "endcmap CMapName currentdict /CMap defineresource pop end end"]).encode()
