from typing import Any

from .image import ImageOperator

class Convolution(ImageOperator):
    parameters: dict[str, Any]

class Conv2d(Convolution): ...
class Conv2dTranspose(Convolution): ...
