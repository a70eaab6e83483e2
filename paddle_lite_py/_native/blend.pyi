from typing import Any

from .image import ImageOperator

class Blend(ImageOperator):
    parameters: dict[str, Any]

class JoinEnlarged(ImageOperator):
    parameters: dict[str, Any]
