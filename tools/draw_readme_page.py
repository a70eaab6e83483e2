"""Make docs/page.png: a page that is rendered, set askew and then read. It needs the package rapidocr-paddle."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from benchmarks.ocr import pp_ocr_v4
from paddle_lite_py import tasks

TITLE = "The lighthouse keeper's log, 14 March"
COLUMNS = (
    (
        "Wind from the north-west at dawn,",
        "rising to 32 knots by noon. The",
        "supply boat turned back at 11:40.",
        "Cleaned the lens and the gallery.",
    ),
    (
        "Lamp lit at 18:05, with oil for nine",
        "more nights. Two trawlers passed",
        "close to the reef, and answered",
        "the horn. Barometer 994, falling.",
    ),
)
SIZE, PAPER, INK, DEGREES = (1000, 330), "#f6f2e8", "#222222", 1.5
MARGIN, COLUMN_WIDTH, FIRST_LINE, LINE_HEIGHT = 70, 470, 125, 44


def main() -> None:
    page = Image.new("RGB", SIZE, PAPER)
    pen = ImageDraw.Draw(page)
    pen.text((SIZE[0] / 2, MARGIN), TITLE, INK, ImageFont.load_default(36), "mm")
    for column, lines in enumerate(COLUMNS):
        for row, line in enumerate(lines):
            corner = MARGIN + column * COLUMN_WIDTH, FIRST_LINE + row * LINE_HEIGHT
            pen.text(corner, line, INK, ImageFont.load_default(25))
    read = tasks.OCR(**pp_ocr_v4())(page.rotate(DEGREES, Image.Resampling.BICUBIC, fillcolor=PAPER))
    read.draw().quantize(64).save(Path(__file__).parents[1] / "docs" / "page.png", optimize=True)
    print(read.text)


if __name__ == "__main__":
    main()
