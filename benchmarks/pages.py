"""Rendered pages of known text, for the OCR clients."""

import random

from PIL import Image, ImageDraw, ImageFont

_WORDS = (
    "the a of and for with under river market window garden letter number station morning yellow paper engine "
    "simple quiet bright heavy second report ticket doctor bridge summer winter travel company history kitchen "
    "Monday Friday March October Berlin Kyoto Total Account 12 48 365 2048 79.5 3,400"
)
_FONT_SIZE, _LINE_HEIGHT, _MARGIN, _WIDTH = 26, 42, 40, 960


def render_page(line_count: int = 30, seed: int = 0) -> tuple[Image.Image, list[str]]:
    """A page in Pillow's own font, which is the same everywhere, and its lines from the top."""
    draw_from, font = random.Random(seed), ImageFont.load_default(_FONT_SIZE)
    lines = [" ".join(draw_from.sample(_WORDS.split(), draw_from.randint(3, 9))) for _ in range(line_count)]
    page = Image.new("RGB", (_WIDTH, 2 * _MARGIN + line_count * _LINE_HEIGHT), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((_MARGIN, _MARGIN + row * _LINE_HEIGHT), line, "black", font)
    return page, lines


def count_right(read: list[str], lines: list[str]) -> int:
    """How many of `lines` were read, spaces aside: PP-OCRv4's Chinese recogniser often leaves them out."""
    found = {text.replace(" ", "") for text in read}
    return sum(line.replace(" ", "") in found for line in lines)
