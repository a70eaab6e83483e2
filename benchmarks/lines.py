"""Rendered lines of English and Chinese, in several fonts, blurred and noisy.

The fonts and texts are those of Debian's packages fonts-dejavu-core, fonts-liberation, fonts-noto-cjk,
fonts-wqy-microhei, fonts-arphic-ukai, fortunes and fortunes-zh.
"""

import random
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

FORTUNES = Path("/usr/share/games/fortunes")
_FONTS = Path("/usr/share/fonts")
_LATIN_FONTS = (
    *("truetype/dejavu/DejaVuSans.ttf", "truetype/dejavu/DejaVuSerif-Bold.ttf"),
    *("truetype/liberation/LiberationSerif-Regular.ttf", "truetype/liberation/LiberationSans-Italic.ttf"),
    "truetype/liberation/LiberationMono-Regular.ttf",
)
_CHINESE_FONTS = (
    *("opentype/noto/NotoSansCJK-Regular.ttc", "opentype/noto/NotoSerifCJK-Bold.ttc"),
    *("truetype/wqy/wqy-microhei.ttc", "truetype/arphic/ukai.ttc"),
)
_CHINESE_SHARE = 0.4
_LINE_HEIGHT = 48
_PAGE_SIZE = 640
LINES_ON_PAGE = 10


@cache
def _texts(chinese: bool) -> list[str]:
    names, pattern = (
        (("chinese", "tang300"), r"[\u4e00-\u9fff]{5,14}") if chinese else (("wisdom", "work"), r"\b\w[\w ]{12,28}\w\b")
    )
    text = "".join((FORTUNES / name).read_text(encoding="utf-8") for name in names)
    return sorted(set(re.findall(pattern, text, re.ASCII)))


def _clean_line(draw_from: random.Random, ink: int, paper: int) -> tuple[Image.Image, str]:
    chinese = draw_from.random() < _CHINESE_SHARE
    text = draw_from.choice(_texts(chinese))
    font_file = _FONTS / draw_from.choice(_CHINESE_FONTS if chinese else _LATIN_FONTS)
    font, margin = ImageFont.truetype(font_file, draw_from.randint(14, 34)), draw_from.randint(3, 7)
    left, top, right, bottom = map(int, font.getbbox(text))
    line = Image.new("L", (right - left + 2 * margin, bottom - top + 2 * margin), paper)
    ImageDraw.Draw(line).text((margin - left, margin - top), text, ink, font)
    return line, text


def _shades(draw_from: random.Random) -> tuple[int, int]:
    """Of ink and paper. Now and then the ink is the lighter."""
    dark, light = draw_from.randint(0, 90), draw_from.randint(170, 255)
    return (light, dark) if draw_from.random() < 0.15 else (dark, light)


def _degraded(image: Image.Image, draw_from: random.Random) -> Image.Image:
    blurred = image.filter(ImageFilter.GaussianBlur(draw_from.uniform(0, 1.3)))
    noise = np.random.default_rng(draw_from.getrandbits(32))
    tinted = np.asarray(blurred)[..., None] * noise.uniform(0.85, 1, 3)
    noisy = tinted + noise.normal(0, draw_from.uniform(0, 18), tinted.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def as_input(image: Image.Image) -> np.ndarray:
    return (np.asarray(image, np.float32) / 127.5 - 1).transpose(2, 0, 1)[None]


def lines(count: int, seed: int) -> Iterator[tuple[np.ndarray, str]]:
    """A recogniser's input, and its text."""
    draw_from = random.Random(seed)
    for _ in range(count):
        clean, text = _clean_line(draw_from, *_shades(draw_from))
        size = (round(clean.width * _LINE_HEIGHT / clean.height), _LINE_HEIGHT)
        yield as_input(_degraded(clean, draw_from).resize(size, Image.Resampling.BILINEAR)), text


def pages(count: int, seed: int) -> Iterator[tuple[Image.Image, list[str]]]:
    """A picture, and the text of its lines."""
    draw_from = random.Random(seed)
    for _ in range(count):
        ink, paper = _shades(draw_from)
        page, texts = Image.new("L", (_PAGE_SIZE, _PAGE_SIZE), paper), []
        for row in range(LINES_ON_PAGE):
            line, text = _clean_line(draw_from, ink, paper)
            left = draw_from.randint(0, max(_PAGE_SIZE - line.width, 0))
            page.paste(line, (left, row * _PAGE_SIZE // LINES_ON_PAGE))
            texts.append(text)
        yield _degraded(page, draw_from), texts
