"""Boxes around lines of text.

A box is four corners, [4, 2]: top left, top right, bottom right and bottom left, as the text is read. So it also says
which way the text runs. Pixel (0, 0) covers the square from (0, 0) to (1, 1).
"""

import cv2
import numpy as np

# A box that is this many times as long as it is thick holds a line, not a single character, so it shows a direction.
_ELONGATED = 1.9
_RIGHT = np.array([1.0, 0.0])
# Warping only samples, so what has to shrink by more than this is averaged first.
_LEAST_SAMPLED_SCALE = 0.7
_LONGEST_WARPED_SIDE = 32000


def rectangle(centre: tuple[float, float], width: float, height: float, degrees: float) -> np.ndarray:
    """A box from the parts of one of OpenCV's rotated rectangles, whose centre counts from the middle of a pixel."""
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    across = np.array([-along[1], along[0]])
    signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return np.add(centre, 0.5) + signs @ np.array([along * width / 2, across * height / 2])


def lengths(boxes: np.ndarray) -> np.ndarray:
    return np.linalg.norm(boxes[..., 1, :] - boxes[..., 0, :], axis=-1)


def heights(boxes: np.ndarray) -> np.ndarray:
    return np.linalg.norm(boxes[..., 3, :] - boxes[..., 0, :], axis=-1)


def upside_down(box: np.ndarray) -> np.ndarray:
    return np.roll(box, 2, axis=-2)


def main_direction(boxes: np.ndarray) -> np.ndarray:
    """The unit vector along which most of the text runs."""
    runs, weights = boxes[:, 1] - boxes[:, 0], lengths(boxes)
    angles = np.arctan2(runs[:, 1], runs[:, 0])
    quarters = np.rint(angles / (np.pi / 2)).astype(int) % 4
    chosen = quarters == np.bincount(quarters, weights).argmax()
    # Long lines show their slant best.
    total = (runs[chosen] * weights[chosen, None]).sum(0)
    return total / np.linalg.norm(total)


def directed(boxes: np.ndarray) -> np.ndarray:
    """The same boxes, each starting at the corner where its text most likely does.

    A line runs along its box, rightwards or downwards. The slant of a nearly square box is chance, so it is set
    the way that the lines go.
    """
    along, across = lengths(boxes), heights(boxes)
    is_line = np.maximum(along, across) >= _ELONGATED * np.minimum(along, across)
    lying = np.where((along < across)[:, None, None], np.roll(boxes, -1, axis=1), boxes)
    for box in lying:
        run = box[1] - box[0]
        if run[np.abs(run).argmax()] < 0:
            box[:] = upside_down(box)
    way = main_direction(lying[is_line]) if is_line.any() else _RIGHT
    lying[~is_line] = _aligned(lying[~is_line], way)
    return lying


def _aligned(boxes: np.ndarray, way: np.ndarray) -> np.ndarray:
    """The smallest boxes around these that run along the unit vector `way`."""
    axes = np.array([way, [-way[1], way[0]]])
    turned = boxes @ axes.T
    (left, top), (right, bottom) = turned.min(1).T, turned.max(1).T
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)]).transpose(2, 0, 1) @ axes


def cut_out(pixels: np.ndarray, box: np.ndarray, width: int, height: int) -> np.ndarray:
    """What the box holds, upright, at the given size."""
    limits = np.array(pixels.shape[1::-1])
    left, top = np.clip(np.floor(box.min(0)).astype(int) - 2, 0, limits - 1)
    right, bottom = np.clip(np.ceil(box.max(0)).astype(int) + 2, (left + 1, top + 1), limits)
    patch, corners = pixels[top:bottom, left:right], box - (left, top)
    shrink = min(height / heights(box), _LONGEST_WARPED_SIDE / max(patch.shape))
    if shrink < _LEAST_SAMPLED_SCALE or max(patch.shape) > _LONGEST_WARPED_SIDE:
        size = np.maximum(np.rint(np.array(patch.shape[1::-1]) * shrink), 1).astype(int)
        corners = corners * size / patch.shape[1::-1]
        patch = cv2.resize(patch, tuple(size), interpolation=cv2.INTER_AREA)
    along, across = (corners[1] - corners[0]) / width, (corners[3] - corners[0]) / height
    first_centre = corners[0] + (along + across) / 2 - 0.5
    to_patch = np.column_stack([along, across, first_centre])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(patch, to_patch, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def part_of(box: np.ndarray, start: float, end: float) -> np.ndarray:
    """The stretch of a box between two shares of its length."""
    top, bottom = box[1] - box[0], box[2] - box[3]
    return np.array([box[0] + start * top, box[0] + end * top, box[3] + end * bottom, box[3] + start * bottom])


def turned_back(boxes: np.ndarray, quarter_turns: int, height: int, width: int) -> np.ndarray:
    """Boxes on `np.rot90(image, quarter_turns)`, as boxes on the image, whose size is given."""
    x, y = boxes[..., 0], boxes[..., 1]
    return np.stack([(x, y), (width - y, x), (width - x, height - y), (y, height - x)][quarter_turns], axis=-1)
