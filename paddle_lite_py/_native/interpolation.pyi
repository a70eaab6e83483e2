from typing import Any

from .image import ImageOperator

class Interpolation(ImageOperator):
    parameters: dict[str, Any]
