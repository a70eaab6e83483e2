"""Tensors as RGBA images on the device, in MACE's packings."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from .._native.operator import Operator
from ..framework import Error
from ..framework.access import held_by, hold
from .device import Device, check_process
from .programs import programs_for

_TERMS_PER_LAUNCH = 4

# The buffer's axes; those that make up a pixel's x and y, fastest first; and the one that a pixel holds four of.
PACKINGS = {
    "CONV2D_FILTER": ("OIHW", "I", "WHO", "O"),
    "IN_OUT_CHANNEL": ("NHWC", "WC", "HN", "C"),
    "ARGUMENT": ("L", "L", "", "L"),
    "IN_OUT_HEIGHT": ("NHWC", "WC", "HN", "H"),
    "IN_OUT_WIDTH": ("NHWC", "WC", "HN", "W"),
    "DW_CONV2D_FILTER": ("MIHW", "WHM", "I", "I"),
    "WEIGHT_HEIGHT": ("OIHW", "IWH", "O", "O"),
    "WEIGHT_WIDTH": ("OIHW", "IWH", "O", "I"),
}


def _packing(buffer_type: str, shape: tuple[int, ...]) -> tuple[tuple[int, int], list[int]]:
    """The image's (width, height), and the Packing of images.cl."""
    axes, across, down, lanes = PACKINGS[buffer_type]
    if buffer_type == "IN_OUT_CHANNEL" and len(shape) == 2:
        shape = (shape[0], 1, 1, shape[1])
    elif buffer_type in ("IN_OUT_HEIGHT", "IN_OUT_WIDTH") and len(shape) == 3:
        shape = (*shape, 1)
    if len(shape) != len(axes) or 0 in shape:
        raise Error(f"{buffer_type} packs a tensor of axes {axes}, none of them empty; got shape {list(shape)}")
    sizes = dict(zip(axes, shape, strict=True))
    strides = {axis: math.prod(shape[index + 1 :]) for index, axis in enumerate(axes)}
    order = across.ljust(3) + down.ljust(3)
    dims = [-(-sizes[axis] // 4) if axis == lanes else sizes.get(axis, 1) for axis in order]
    steps = [strides.get(axis, 0) * (4 if axis == lanes else 1) for axis in order]
    fields = [*dims, *steps, order.index(lanes), strides[lanes], sizes[lanes]]
    return (math.prod(dims[:3]), math.prod(dims[3:])), fields


@functools.cache
def _programs(device: Device) -> dict[str, cl.Program]:
    kernels = programs_for(device, False).kernels(["buffer_to_image", "image_to_buffer", "add_images"])
    return {name: built.program for name, (built,) in kernels.items()}


def _on_device(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def guarded(image: Image, *arguments: Any) -> Any:
        check_process()
        with image.device.failures():
            return method(image, *arguments)

    return guarded


@dataclass(frozen=True, eq=False)
class Image:
    """What `buffer_to_image` leaves in its output variable. `shape` is the tensor's, and `dtype` the pixels'."""

    device: Device
    shape: tuple[int, ...]
    dtype: np.dtype
    buffer_type: str

    @property
    def image_shape(self) -> tuple[int, int]:
        """(width, height)"""
        return _packing(self.buffer_type, self.shape)[0]

    @functools.cached_property
    def _memory(self) -> cl.Image:
        handle, (width, height) = self.device.handle, self.image_shape
        if not handle.image_support:
            raise Error(f"{self.device.name} has no support for images")
        if width > handle.image2d_max_width or height > handle.image2d_max_height:
            limit = f"{handle.image2d_max_width}x{handle.image2d_max_height}"
            raise Error(f"the image would be {width}x{height} pixels, and {self.device.name} allows {limit}")
        channel = cl.channel_type.HALF_FLOAT if self.dtype == np.float16 else cl.channel_type.FLOAT
        pixel_format = cl.ImageFormat(cl.channel_order.RGBA, channel)
        return cl.create_image(self.device.context, cl.mem_flags.READ_WRITE, pixel_format, shape=(width, height))

    def _launch(self, name: str, fields: list[int], *memory: Any) -> None:
        """One queue orders all of a device's image work, so that any thread may read an image."""
        kernel = cl.Kernel(_programs(self.device)[name], name)
        for position, argument in enumerate([*memory, np.array(fields, np.int32).tobytes()]):
            kernel.set_arg(position, argument)
        # Left to choose, PoCL would pick a work-group for each size of image, and compile for each.
        group = None if self.device.is_gpu else (1, 1)
        cl.enqueue_nd_range_kernel(self.device.queue, kernel, self.image_shape, group).wait()

    @_on_device
    def _fill(self, array: np.ndarray) -> None:
        fields = _packing(self.buffer_type, self.shape)[1]
        buffer = self.device.upload(array.astype(np.float32, copy=False))
        self._launch("buffer_to_image", fields, buffer, self._memory)

    @classmethod
    def of(cls, array: np.ndarray, dtype: np.dtype, buffer_type: str, device: Device) -> Image:
        image = cls(device, array.shape, dtype, buffer_type)
        image._fill(array)
        return image

    @_on_device
    def to_array(self) -> np.ndarray:
        """The tensor, as float32."""
        array = np.empty(self.shape, np.float32)
        buffer = self.device.allocate(array.nbytes)
        self._launch("image_to_buffer", _packing(self.buffer_type, self.shape)[1], self._memory, buffer)
        cl.enqueue_copy(self.device.queue, array, buffer)
        return array

    @_on_device
    def pixels(self) -> np.ndarray:
        """The image as it is stored: [height, width, 4]."""
        array = np.empty((*self.image_shape[::-1], 4), self.dtype)
        cl.enqueue_copy(self.device.queue, array, self._memory, origin=(0, 0), region=self.image_shape)
        return array

    @_on_device
    def add_up(self, operator: Operator) -> None:
        """Run a `sum` operator whose inputs are images like this one."""
        terms = []
        for index, variable in enumerate(operator.input_vars("X")):
            term = held_by(variable)
            if not isinstance(term, Image):
                raise Error(f"input {index} ({variable.name!r}) is not an image, but others are")
            if (term.shape, term.buffer_type, term.device) != (self.shape, self.buffer_type, self.device):
                raise Error(f"input {index} ({variable.name!r}) is {term}, but the first is {self}")
            terms.append(term)
        while len(terms) > 1:
            some, total = terms[:_TERMS_PER_LAUNCH], Image(self.device, self.shape, self.dtype, self.buffer_type)
            # The kernel reads only the first few.
            memory = [term._memory for term in (some * 2)[:_TERMS_PER_LAUNCH]]
            self._launch("add_images", [len(some)], *memory, total._memory)
            terms[:_TERMS_PER_LAUNCH] = [total]
        hold(operator.output_vars("Out")[0], terms[0])

    def __repr__(self) -> str:
        return f"<Image {self.dtype}{list(self.shape)} {self.buffer_type} on {self.device.name}>"
