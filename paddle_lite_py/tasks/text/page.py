"""What OCR gives."""

from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from ..documents import Sheet
from ..drawing import Canvas, Point, colour_of
from ..results import Result
from .recognition import Word


@dataclass(frozen=True)
class Line:
    """`score` is the mean probability of its characters.

    `box` is four (x, y) corners in the image's pixels: top left, top right, bottom right and bottom left of the text.
    """

    text: str
    score: float
    box: tuple[Point, ...]
    _words: tuple[Word, ...] = field(default=(), repr=False, compare=False)


class Page(Result):
    """The lines of one image, in reading order."""

    def __init__(self, sheet: Sheet, lines: list[Line]) -> None:
        super().__init__(sheet)
        self.lines = lines

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def draw(self) -> Image.Image:
        """The image, with each line's box and its number in the reading order."""
        canvas, colour = Canvas(self._sheet.pixels), colour_of(0)
        for number, line in enumerate(self.lines, 1):
            canvas.outline(line.box, colour)
            (top_x, top_y), (bottom_x, bottom_y) = line.box[0], line.box[3]
            canvas.caption(str(number), ((top_x + bottom_x) / 2 - 3, (top_y + bottom_y) / 2), colour, "rm")
        return canvas.image

    def _findings(self) -> dict[str, Any]:
        lines = [
            {"text": line.text, "score": round(line.score, 4), "box": [list(corner) for corner in line.box]}
            for line in self.lines
        ]
        return {"text": self.text, "lines": lines}

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Page {self.number} of {self.source or 'an image'}: {len(self.lines)} lines>"
