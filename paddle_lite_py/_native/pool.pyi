from typing import Any

from .image import ImageOperator

class Pool2d(ImageOperator):
    parameters: dict[str, Any]
