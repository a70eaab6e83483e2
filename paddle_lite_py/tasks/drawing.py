"""Outlines and captions on a copy of an image."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Point = tuple[float, float]

# Hues this far apart never come back to an earlier one.
_GOLDEN_TURN = 0.618
_FIRST_HUE = 0.6
_SMALLEST_FONT = 11


def colour_of(index: int) -> Colour:
    """Dark enough to be seen on paper, and to have white text on it."""
    red, green, blue = colorsys.hsv_to_rgb((_FIRST_HUE + index * _GOLDEN_TURN) % 1, 0.85, 0.8)
    return round(red * 255), round(green * 255), round(blue * 255)


def tinted(pixels: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return pixels // 2 + colours.astype(np.uint8) // 2


def caption_of(label: str, class_id: int) -> str:
    """Pillow's own font has only ASCII."""
    return label if label.isascii() and label.isprintable() else f"class {class_id}"


class Canvas:
    def __init__(self, pixels: np.ndarray) -> None:
        self.image = Image.fromarray(pixels).copy()
        self._pen = ImageDraw.Draw(self.image)
        side = min(self.image.size)
        self._stroke = max(round(side / 600), 1)
        self._font = ImageFont.load_default(max(round(side / 64), _SMALLEST_FONT))

    def outline(self, corners: Sequence[Point], colour: Colour) -> None:
        self._pen.line([*corners, *corners[:2]], colour, self._stroke, joint="curve")

    def caption(self, text: str, at: Point, colour: Colour, anchor: str = "ld") -> float:
        """White on `colour`, moved into the picture if need be. `anchor` is Pillow's. Returns its lower edge."""
        left, top, right, bottom = self._pen.textbbox(at, text, self._font, anchor)
        margin = self._stroke + 1
        across = max(min(0, self.image.width - right - margin), margin - left)
        down = max(min(0, self.image.height - bottom - margin), margin - top)
        edges = left + across - margin, top + down - margin, right + across + margin, bottom + down + margin
        self._pen.rectangle(edges, colour)
        self._pen.text((at[0] + across, at[1] + down), text, "white", self._font, anchor)
        return edges[3]

    def legend(self, entries: Sequence[tuple[str, Colour]]) -> None:
        """Captions down from the top left corner."""
        top = 0.0
        for text, colour in entries:
            top = self.caption(text, (0, top + self._stroke), colour, "la")
