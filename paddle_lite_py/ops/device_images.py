"""Move tensors to and from OpenCL images. `sum` adds such images up."""

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ..framework.access import held_by, hold


@register("buffer_to_image")
class BufferToImage(Operator):
    # The result lives on a device, so it cannot become a weight.
    pure = False

    def prepare(self) -> None:
        from ..opencl.images import PACKINGS

        self.buffer_type = self.choice("buffer_type", "CONV2D_FILTER", tuple(PACKINGS))
        self.dtype = self.dtype_attr("dtype", np.float32)
        if self.dtype not in (np.float16, np.float32):
            raise Error(f"attribute dtype is {self.dtype}; an image holds float32 or float16")

    def compute(self) -> None:
        from ..opencl.device import open_device
        from ..opencl.images import Image

        x = self.input("X")
        if x.dtype.kind != "f":
            raise Error(f"input X is {x.dtype}; an image holds floats")
        device = getattr(self._context, "device", None) or open_device("opencl")
        hold(self.output_vars("Out")[0], Image.of(x, self.dtype, self.buffer_type, device))


@register("image_to_buffer")
class ImageToBuffer(Operator):
    pure = False
    _infers_from_any = True

    def _infer(self) -> None:
        # An image is no tensor, so its type tells nothing of its shape.
        self._declare("Out", None, self.dtype_attr("dtype", np.float32))

    def compute(self) -> None:
        from ..opencl.images import Image

        image = held_by(self.input_vars("X")[0])
        if not isinstance(image, Image):
            raise Error("input X is not an image; make one with buffer_to_image")
        if self.attr("buffer_type", image.buffer_type) != image.buffer_type:
            raise Error(f"attribute buffer_type is {self.attr('buffer_type')!r}, but the image is {image.buffer_type}")
        self.set_output("Out", image.to_array().astype(self.dtype_attr("dtype", np.float32), copy=False))
