"""Rendered pages of known text, for the OCR benchmarks and tests."""

import io
import random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_WORDS = (
    "the a of and for with under river market window garden letter number station morning yellow paper engine "
    "simple quiet bright heavy second report ticket doctor bridge summer winter travel company history kitchen "
    "Monday Friday March October Berlin Kyoto Total Account 12 48 365 2048 79.5 3,400"
)
_CHINESE_WORDS = (
    "今天 天气 市场 河流 花园 车站 早晨 报告 医生 桥梁 夏天 冬天 旅行 公司 历史 厨房 学校 图书馆 发展 经济 问题 "
    "研究 技术 城市 朋友 时间 我们 已经 可以 需要 非常 重要 北京 上海 合计 账户 发票 金额 地址 电话 2048 365"
)
_FONT_SIZE, _LINE_HEIGHT, _MARGIN, _WIDTH = 26, 42, 40, 960
KINDS = ("plain", "skewed", "blurred", "rotated", "two-column", "small print", "short lines", "Chinese")

Rendered = tuple[Image.Image, list[str]]


def render_page(line_count: int = 30, seed: int = 0) -> Rendered:
    """A page in Pillow's own font, which is the same everywhere, and its lines from the top."""
    lines = _sentences(random.Random(seed), line_count, 3, 9)
    return _set(lines, ImageFont.load_default(_FONT_SIZE)), lines


def render_kind(kind: str, seed: int, chinese_font: str | None = None) -> Rendered:
    """A page of one of KINDS, and its lines in reading order."""
    draw_from = random.Random(seed)
    if kind == "two-column":
        return _two_columns(draw_from)
    if kind == "small print":
        return _small_print(draw_from)
    if kind == "short lines":
        lines = _sentences(draw_from, 30, 1, 2)
        return _set(lines, ImageFont.load_default(_FONT_SIZE)), lines
    if kind == "Chinese":
        lines = ["".join(draw_from.sample(_CHINESE_WORDS.split(), draw_from.randint(4, 13))) for _ in range(30)]
        return _set(lines, ImageFont.truetype(str(chinese_font), _FONT_SIZE)), lines
    page, lines = render_page(seed=seed)
    if kind == "skewed":
        degrees = draw_from.uniform(2, 10) * (-1) ** seed
        page = page.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    elif kind == "blurred":
        page = _as_scanned(page.filter(ImageFilter.GaussianBlur(1.6)), seed)
    elif kind == "rotated":
        page = page.rotate(90 * (1 + seed % 3), expand=True)
    return page, lines


def _sentences(draw_from: random.Random, count: int, fewest_words: int, most_words: int) -> list[str]:
    words = _WORDS.split()
    return [" ".join(draw_from.sample(words, draw_from.randint(fewest_words, most_words))) for _ in range(count)]


def _set(lines: list[str], font: ImageFont.FreeTypeFont) -> Image.Image:
    page = Image.new("RGB", (_WIDTH, 2 * _MARGIN + len(lines) * _LINE_HEIGHT), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((_MARGIN, _MARGIN + row * _LINE_HEIGHT), line, "black", font)
    return page


def _two_columns(draw_from: random.Random) -> Rendered:
    """A title across two columns of 15 lines, and a line across them below."""
    title, footer = _sentences(draw_from, 2, 9, 9)
    lines = _sentences(draw_from, 30, 4, 5)
    page = Image.new("RGB", (1200, 2 * _MARGIN + 18 * _LINE_HEIGHT), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(_FONT_SIZE)
    pen.text((600, _MARGIN), title, "black", font, "ma")
    for index, line in enumerate(lines):
        column, row = divmod(index, 15)
        pen.text((_MARGIN + 590 * column, _MARGIN + (row + 1.5) * _LINE_HEIGHT), line, "black", font)
    pen.text((600, _MARGIN + 17 * _LINE_HEIGHT), footer, "black", font, "ma")
    return page, [title, *lines, footer]


def _small_print(draw_from: random.Random) -> Rendered:
    """A4 at 300 dots an inch, with 7 point text that is set close."""
    lines = _sentences(draw_from, 30, 5, 12)
    page = Image.new("RGB", (2480, 3508), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((300, 300 + 35 * row), line, "black", ImageFont.load_default(29))
    return page, lines


def _as_scanned(page: Image.Image, seed: int) -> Image.Image:
    """Grey paper, grain and JPEG's blocks."""
    grain = np.random.default_rng(seed).normal(0, 6, (page.height, page.width, 1))
    file = io.BytesIO()
    Image.fromarray(np.uint8(np.clip(30 + 0.8 * np.asarray(page) + grain, 0, 255))).save(file, "JPEG", quality=60)
    return Image.open(file).convert("RGB")


def count_right(read: list[str], lines: list[str]) -> int:
    """How many of `lines` were read, spaces aside: PP-OCRv4's Chinese recogniser often leaves them out."""
    found = {text.replace(" ", "") for text in read}
    return sum(line.replace(" ", "") in found for line in lines)


def count_in_order(read: list[str], lines: list[str]) -> int:
    """How many of `lines` were read and are in order, spaces aside: the longest subsequence that the two share."""
    longest = [0] * (len(lines) + 1)
    for text in read:
        before = longest.copy()
        for index, line in enumerate(lines):
            matches = text.replace(" ", "") == line.replace(" ", "")
            longest[index + 1] = max(before[index] + matches, before[index + 1], longest[index])
    return longest[-1]
