"""Operators that read an image between its pixels, or say where to."""

import math
from itertools import pairwise

import numpy as np

from .._native.grid_sampler import sample_planes
from .._native.operator import Operator, register
from ..framework import Error
from ..framework.limits import within_limits
from ._operands import batch_offsets, extents, positive, real, real_type, round_half_away
from ._rules import Dim, any_below
from .patches import Window
from .volumes import grouped_filter

# How near two coordinates are when roi_perspective_transform takes them as equal.
_NEAR = 1e-4


@register("affine_grid")
class AffineGrid(Operator):
    def _sizes(self) -> list[Dim]:
        sizes = self.ints("output_shape", "OutputShape")[2:]
        if len(sizes) not in (2, 3) or any_below(0, sizes):
            raise Error(f"the output shape ends in {sizes}; expected [N, C, H, W] or [N, C, D, H, W]")
        return sizes

    def _infer(self) -> None:
        sizes = self._sizes()
        theta = real_type(self, "Theta", "N", len(sizes), len(sizes) + 1)
        self._declare("Output", [theta.shape[0], *sizes, len(sizes)], theta.dtype)

    def compute(self) -> None:
        sizes = self._sizes()
        theta = real(self, "Theta", "N", len(sizes), len(sizes) + 1)
        within_limits([len(theta), *sizes, len(sizes) + 1], np.float64)
        reach = [1 if self.attr("align_corners", True) else 1 - 1 / max(size, 1) for size in sizes]
        lines = [np.linspace(-end, end, size, dtype=theta.dtype) for end, size in zip(reach, sizes, strict=True)]
        points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes, theta.dtype)], axis=-1)
        grid = points.reshape(-1, len(sizes) + 1) @ theta.swapaxes(1, 2)
        self.set_output("Output", grid.reshape(len(theta), *sizes, len(sizes)))


@register("deformable_conv", "deformable_conv_v1")
class DeformableConv(Operator):
    # Windows are sampled in bands of output rows that hold about this many values.
    _BAND_VALUES = 1 << 20

    def prepare(self) -> None:
        self._groups, self._offset_groups = positive(self, "groups", 1), positive(self, "deformable_groups", 1)
        self._strides, self._dilations = extents(self, "strides", 2, 1), extents(self, "dilations", 2, 1)
        self._pads = [(pad, pad) for pad in extents(self, "paddings", 2, 0, least=0)]

    def _infer(self) -> None:
        x, weights = real_type(self, "Input", *"NCHW"), real_type(self, "Filter", *"MCHW")
        window = Window(weights.shape[2:], self._strides, self._dilations, self._pads)
        self._declare("Output", [x.shape[0], weights.shape[0], *window.counts(x.shape[2:])], x.dtype)

    def compute(self) -> None:
        x, weights = real(self, "Input", *"NCHW"), real(self, "Filter", *"MCHW")
        batch, channels = x.shape[:2]
        if channels % self._offset_groups:
            raise Error(f"{channels} channels do not divide into {self._offset_groups} deformable groups")
        matrices = grouped_filter(weights, self._groups, channels)
        window = Window(weights.shape[2:], self._strides, self._dilations, self._pads)
        height, width = window.counts(x.shape[2:])
        points, masks = self._points(window, batch, height, width)
        planes = np.ascontiguousarray(x).reshape(
            batch, self._offset_groups, channels // self._offset_groups, *x.shape[2:]
        )
        out = np.empty((batch, len(weights), height, width), x.dtype)
        band = max(self._BAND_VALUES // max(self._groups * matrices.shape[2] * width, 1), 1)
        for image in range(batch):
            for top in range(0, height, band):
                rows = np.s_[image, :, :, top : top + band]
                columns = sample_planes(planes[image], points[rows])
                if masks is not None:
                    columns *= masks[rows][:, None]
                product = matrices @ columns.reshape(self._groups, matrices.shape[2], -1)
                out[image, :, top : top + band] = product.reshape(len(weights), -1, width)
        self.set_output("Output", out)

    def _points(self, window: Window, batch: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Where each tap reads, as [N, deformable groups, taps, H, W, (x, y)], and its weight if it has one."""
        groups, taps = self._offset_groups, math.prod(window.kernel)
        offsets = real(self, "Offset", batch, groups * taps * 2, height, width)
        offsets = offsets.reshape(batch, groups, taps, 2, height, width)
        points = np.empty((batch, groups, taps, height, width, 2), offsets.dtype)
        in_kernel, cells = np.indices(window.kernel).reshape(2, taps, 1, 1), np.indices((height, width), sparse=True)
        for axis in (0, 1):
            regular = in_kernel[axis] * self._dilations[axis] + cells[axis] * self._strides[axis] - self._pads[axis][0]
            points[..., 1 - axis] = offsets[:, :, :, axis] + regular.astype(offsets.dtype)
        if not self.has_input("Mask"):
            return points, None
        return points, real(self, "Mask", batch, groups * taps, height, width).reshape(points.shape[:-1])


def _homographies(quads: np.ndarray, height: int, width: int) -> np.ndarray:
    """[R, 3, 3]: from an output pixel to the image, keeping each quadrangle's aspect ratio as far as `width` allows."""
    first, second, third, fourth = quads.swapaxes(0, 1)
    top, right, bottom, left = np.linalg.norm(quads - np.roll(quads, -1, axis=1), axis=2).T
    rows = max(height, 2) - 1
    columns = np.fmax(np.minimum(round_half_away((top + bottom) * rows / (right + left)), width - 1), 1)[:, None]

    def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a[:, :1] * b[:, 1:] - a[:, 1:] * b[:, :1]

    skew = first - second + third - fourth
    scale = cross(second - third, fourth - third) + 1e-5
    across, down = cross(skew, fourth - third) / scale, cross(second - third, skew) / scale
    return np.stack(
        [
            np.hstack([second - first + across * second, across]) / columns,
            np.hstack([fourth - first + down * fourth, down]) / rows,
            np.hstack([first, np.ones_like(scale)]),
        ],
        axis=2,
    )


def _inside_quads(points: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Which of [R, P, 2] points lie in their quadrangle or on its edge."""
    x, y = points[..., 0], points[..., 1]
    on_edge, odd = np.zeros((2, *x.shape), bool)
    for corner in range(4):
        (x0, y0), (x1, y1) = quads[:, corner].T[..., None], quads[:, (corner + 1) % 4].T[..., None]
        level = np.abs(y0 - y1) < _NEAR
        above, below = y - np.minimum(y0, y1), np.maximum(y0, y1) - y
        to_edge = (y - y0) * (x1 - x0) / (y1 - y0) + x0 - x
        between = (x - np.minimum(x0, x1) > -_NEAR) & (np.maximum(x0, x1) - x > -_NEAR)
        on_level = (np.abs(y - y0) < _NEAR) & (np.abs(y - y1) < _NEAR) & between
        on_edge |= np.where(level, on_level, (np.abs(to_edge) < _NEAR) & (above > -_NEAR) & (below > -_NEAR))
        odd ^= ~level & (above >= _NEAR) & (below >= -_NEAR) & (to_edge > _NEAR)
    return on_edge | odd


@register("roi_perspective_transform")
class RoiPerspectiveTransform(Operator):
    """Straighten quadrangles, each given clockwise from its top left."""

    def _size(self) -> tuple[int, int]:
        return positive(self, "transformed_height", 1), positive(self, "transformed_width", 1)

    def _infer(self) -> None:
        x, quads = real_type(self, "X", *"NCHW"), real_type(self, "ROIs", "R", 8)
        count = quads.shape[0]
        self._declare("Out", [count, x.shape[1], *self._size()], x.dtype, lod_level=quads.lod_level)
        self._declare("Mask", [count, 1, *self._size()], np.int32)
        self._declare("TransformMatrix", [count, 9], quads.dtype)

    def compute(self) -> None:
        x = real(self, "X", *"NCHW")
        quads = real(self, "ROIs", "R", 8).reshape(-1, 4, 2) * self.attr("spatial_scale", 1.0)
        height, width = self._size()
        within_limits([len(quads), max(x.shape[1], 3), height, width], quads.dtype)
        matrices = _homographies(quads, height, width)
        rows, columns = np.indices((height, width), quads.dtype).reshape(2, -1, 1)
        projected = matrices[:, None, :, 0] * columns + matrices[:, None, :, 1] * rows + matrices[:, None, :, 2]
        points = projected[..., :2] / projected[..., 2:]
        last = np.array(x.shape[:1:-1], points.dtype) - 1
        mask = _inside_quads(points, quads) & ((points >= _NEAR - 0.5) & (points <= last + 0.5 - _NEAR)).all(axis=2)
        points = np.where(mask[..., None], points.clip(0, last), -1)
        out = np.empty((len(quads), x.shape[1], height * width), x.dtype)
        for image, (start, end) in enumerate(pairwise(batch_offsets(self, "ROIs", len(x)))):
            out[start:end] = sample_planes(x[image, None], points[None, start:end])[0].swapaxes(0, 1)
        self.set_output("Out", out.reshape(*out.shape[:2], height, width), self.lod("ROIs"))
        self.set_output("Mask", mask.reshape(len(quads), 1, height, width).astype(np.int32))
        self.set_output("TransformMatrix", matrices.reshape(-1, 9))
