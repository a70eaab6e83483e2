"""What the results of every task have in common."""

from abc import ABC, abstractmethod
from typing import Any

from PIL import Image

from .documents import Sheet


class Result(ABC):
    """`source` is the file's path, or None; `number` is the page's, from 1; `size` is (width, height) in pixels."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self.source, self.number = sheet.source, sheet.number
        self.size: tuple[int, int] = sheet.pixels.shape[1], sheet.pixels.shape[0]

    @abstractmethod
    def draw(self) -> Image.Image:
        """A copy of the image, with the result drawn on it."""

    @abstractmethod
    def _findings(self) -> dict[str, Any]: ...

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as the commands write them in JSON."""
        width, height = self.size
        return {"source": self.source, "page": self.number, "width": width, "height": height, **self._findings()}
