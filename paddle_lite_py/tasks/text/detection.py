"""Find lines of text with a DB detector, which gives each pixel's chance of lying in the core of a line."""

import math

import cv2
import numpy as np

from ...framework import Error
from ...runtime import Predictor
from ..models import Model
from ..normalisation import IMAGENET_MEAN, IMAGENET_STD
from .geometry import heights, lengths, rectangle
from .preparation import channels_of, read_post_process, read_preparation

# The network halves its input five times.
_MULTIPLE = 32
_DEFAULT_SIDE = 960
# These are in the detector's pixels. Lines that are lower than the first are lost or run together, so a page that has
# many is looked at again, enlarged until they have the second.
_TOO_LOW, _HIGH_ENOUGH = 15, 22
_SMALL_SHARE = 0.2
_MOST_ENLARGEMENT = 2.0
_WORTH_ANOTHER_LOOK = 1.2
_MOST_PIXELS = 6_000_000
_THINNEST_CORE = 2
# Text that touches the edges of a small image, such as a cropped line, is found only with some room around it.
_CRAMPED_SIDE, _ROOM = 160, 32


class Detector:
    def __init__(self, model: Model) -> None:
        post = read_post_process(model, "a text detector", "DBPostProcess", "DistillationDBPostProcess")
        if post.text("box_type", "quad") != "quad":
            raise post.error("box_type is not quad; curved text, such as a seal's, cannot be read")
        self._threshold, self._box_threshold = post.number("thresh", 0.3), post.number("box_thresh", 0.6)
        self._unclip_ratio = post.number("unclip_ratio", 1.5)
        resize, normalisation = read_preparation(model, "DetResizeForTest", IMAGENET_MEAN, IMAGENET_STD)
        self._side = resize.size("limit_side_len" if "limit_side_len" in resize else "resize_long", _DEFAULT_SIDE)
        limits = {"max": False, "resize_long": False, "min": True}
        self._side_is_least = resize.choice("limit_type", limits, "min" if "limit_side_len" in resize else "max")
        _, height, width = model.image_shape
        self._fixed_size = (height, width) if min(height, width) > 0 else None
        if "image_shape" in resize and self._fixed_size is None:
            self._side, self._side_is_least = max(resize.sizes("image_shape", 2)), False
        self._channels = channels_of(model)
        self._normalisation = normalisation.folded_into(model.program, model.image_input)
        self._predictor = Predictor(model.program)
        self._name = model.name
        outputs = model.program.origin_program.output_names
        if len(model.declared_shape(outputs[0]) or range(4)) != 4:
            raise model.error("this is no text detector: its output is not an image")

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """[count, 4, 2], starting at any corner."""
        height, width = pixels.shape[:2]
        if self._fixed_size:
            return self._boxes(pixels, min(self._fixed_size[0] / height, self._fixed_size[1] / width))
        largest = math.sqrt(_MOST_PIXELS / (max(height, _MULTIPLE) * max(width, _MULTIPLE)))
        scale = min(self._first_scale(height, width), largest)
        boxes = self._boxes(pixels, scale)
        if len(boxes):
            thickness = float(np.quantile(np.minimum(lengths(boxes), heights(boxes)), _SMALL_SHARE))
            closer = min(_HIGH_ENOUGH / thickness, _MOST_ENLARGEMENT) if thickness * scale < _TOO_LOW else scale
        else:
            closer = 1.0
        closer = min(closer, largest)
        return self._boxes(pixels, closer) if closer > _WORTH_ANOTHER_LOOK * scale else boxes

    def _first_scale(self, height: int, width: int) -> float:
        if self._side_is_least:
            return min(max(self._side / min(height, width), 1), _MOST_ENLARGEMENT)
        # A long strip, such as a till receipt, gets as many pixels as a page of 2 by 1 would.
        return min(self._side / min(max(height, width), math.sqrt(2 * height * width)), 1)

    def _boxes(self, pixels: np.ndarray, scale: float) -> np.ndarray:
        original = np.array(pixels.shape[1::-1])
        width, height = size = np.maximum(np.rint(original * scale), 1).astype(int)
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)
        room = _ROOM if min(size) < _CRAMPED_SIDE and not self._fixed_size else 0
        full_height, full_width = self._fixed_size or (_round_up(height + 2 * room), _round_up(width + 2 * room))
        margins = room, full_height - height - room, room, full_width - width - room
        pixels = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=_edge_colour(pixels))
        chances = self._predictor.run([self._normalisation.batch(pixels, self._channels)])[0]
        if chances.shape != (1, 1, full_height, full_width):
            raise Error(f"{self._name}: this is no text detector: its output has shape {list(chances.shape)}")
        boxes = self._boxes_of(chances[0, 0].astype(np.float32, copy=False)) - room
        return boxes * (original / size)

    def _boxes_of(self, chances: np.ndarray) -> np.ndarray:
        cores = (chances > self._threshold).view(np.uint8)
        boxes = []
        # Not only the outermost: a frame may have been taken for text, and have lines inside it.
        contours, family = cv2.findContours(cores, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for index, contour in enumerate(contours):
            is_hole = family[0, index, 3] >= 0
            (x, y), (width, height), degrees = cv2.minAreaRect(contour)
            if is_hole or min(width, height) < _THINNEST_CORE or _mean_inside(chances, contour) < self._box_threshold:
                continue
            # The contour runs through the middles of the outer pixels.
            width, height = width + 1, height + 1
            # Training shrank each line by its area over its perimeter, times a constant.
            growth = self._unclip_ratio * width * height / (width + height)
            boxes.append(rectangle((x, y), width + growth, height + growth, degrees))
        return np.array(boxes).reshape(-1, 4, 2)


def _round_up(size: int) -> int:
    return -(-size // _MULTIPLE) * _MULTIPLE


def _edge_colour(pixels: np.ndarray) -> list[float]:
    return np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0).tolist()


def _mean_inside(chances: np.ndarray, contour: np.ndarray) -> float:
    left, top, width, height = cv2.boundingRect(contour)
    inside = np.zeros((height, width), np.uint8)
    cv2.fillPoly(inside, [contour], [1], offset=(-left, -top))
    return cv2.mean(chances[top : top + height, left : left + width], inside)[0]
