"""Rearranging and sampling images, and the operators of detectors."""

from functools import partial

import numpy as np
import paddle.nn.functional as F
from paddle.vision import ops

from ..draw import FLOATS, PADDLE_3, Draw, Tensor
from ._tables import named
from .layers import image, pick_layout


def boxes(d: Draw, *batch: int, extent: float = 30.0) -> np.ndarray:
    corners = d.values([*batch, 2], span=(0, extent / 2))
    return np.concatenate([corners, corners + d.values([*batch, 2], span=(extent / 15, extent / 2))], -1)


def shuffles(d: Draw) -> list[Tensor]:
    factor, layout = d.integer(1, 3), pick_layout(d, 2)
    x = image(d, 2, factor * factor * d.integer(1, 4), layout, 1)
    spread = F.pixel_shuffle(x, factor, layout)
    return [spread, F.pixel_unshuffle(spread + 1, factor, layout), F.channel_shuffle(x, factor, layout)]


def patches(d: Draw) -> list[Tensor]:
    sizes = d.integers(2, 6, 10)
    geometry = (d.integers(2, 1, 3), d.integers(2, 1, 2), d.integers(2, 0, 2), d.integers(2, 1, 2))
    columns = F.unfold(d.x([2, d.integer(1, 4), *sizes], d.pick(*FLOATS)), *geometry)
    uneven = F.unfold(d.x([1, 2, *sizes]), 3, paddings=d.integers(4, 0, 2))
    return [columns, uneven, F.fold(columns, sizes, *geometry)]


def max_unpool(d: Draw) -> Tensor:
    size = d.integer(2, 3)
    pooled, places = F.max_pool2d(d.x([2, 3, 2 * size, d.integer(1, 4) * size]), size, return_mask=True)
    return F.max_unpool2d(pooled, places, size)


def temporal_shift(d: Draw) -> Tensor:
    frames = d.integer(1, 4)
    return F.temporal_shift(
        d.x([2 * frames, *d.integers(3, 2, 9)]), frames, d.real(0.05, 0.45), None, pick_layout(d, 2)
    )


def grid_sample(d: Draw) -> Tensor:
    rank, dtype = d.pick(2, 2, 3), d.pick(*FLOATS)
    x = d.x([2, d.integer(1, 9), *d.integers(rank, 1, 7)], dtype)
    grid = d.x([2, *d.integers(rank, 1, 6), rank], dtype, (-1.8, 1.8))
    # For a volume, Paddle 2.6 tests whether a point is inside before it rounds to the nearest voxel.
    mode = d.pick("bilinear", "nearest") if rank == 2 or PADDLE_3 else "bilinear"
    return F.grid_sample(x, grid, mode, d.pick("zeros", "border", "reflection"), d.flag())


def affine_grid(d: Draw) -> Tensor:
    rank = d.pick(2, 3)
    shape = [2, 1, *d.integers(rank, 2, 6)]
    return F.affine_grid(d.x([2, rank, rank + 1]), d.feed(shape, "int32") if d.flag(0.3) else shape, d.flag())


def deform_conv2d(d: Draw) -> Tensor:
    groups, offset_groups, kernel, stride, border, dilation = d.integers(6, 1, 2)
    kernel, sizes = kernel + 1, d.integers(2, 5, 9)
    out = [(size + 2 * border - dilation * (kernel - 1) - 1) // stride + 1 for size in sizes]
    taps = offset_groups * kernel**2
    mask = d.x([2, taps, *out], span=(0, 1)) if d.flag() else None
    x, offsets, weight = d.x([2, 4, *sizes]), d.x([2, 2 * taps, *out]), d.weight([6, 4 // groups, kernel, kernel])
    return ops.deform_conv2d(x, offsets, weight, d.weight([6]), stride, border, dilation, offset_groups, groups, mask)


def regions(kind: str, d: Draw) -> Tensor:
    counts, size, scale = d.integers(2, 1, 4), d.integer(1, 3), d.pick(1.0, 0.5, 0.25)
    x = d.x([2, size * size * d.integer(1, 3), *d.integers(2, 5, 12)])
    operands = (x, d.feed(boxes(d, sum(counts))), d.feed(counts, "int32"))
    if kind == "roi_align":
        return ops.roi_align(*operands, tuple(d.integers(2, 1, 4)), scale, d.pick(-1, 1, 2), d.flag())
    return getattr(ops, kind)(*operands, size, scale)


def box_coder(d: Draw) -> Tensor:
    count, other, axis = d.integer(1, 6), d.integer(1, 6), d.integer(0, 1)
    priors, variance = d.feed(boxes(d, count)), d.pick([0.1, 0.1, 0.2, 0.2], d.weight([count, 4], span=(0.1, 1)))
    if d.flag():
        return ops.box_coder(priors, variance, d.feed(boxes(d, other)), "encode_center_size", d.flag())
    deltas = d.x([count, other, 4] if axis else [other, count, 4])
    return ops.box_coder(priors, variance, deltas, "decode_center_size", d.flag(), axis)


def prior_box(d: Draw) -> Tensor:
    return ops.prior_box(
        *(image(d, 2, 2, "NCHW", least) for least in (1, 30)),
        min_sizes=[4.0, 9.0],
        max_sizes=d.pick(None, [10.0, 15.0]),
        aspect_ratios=d.pick([1.0], [2.0, 3.0], [0.5, 1.0, 2.0]),
        flip=d.flag(),
        clip=d.flag(),
        steps=d.pick([0.0, 0.0], [4.0, 6.0]),
        offset=d.real(0, 1),
        min_max_aspect_ratios_order=d.flag(),
    )


def yolo_box(d: Draw) -> Tensor:
    anchors, classes, aware = d.integer(1, 3), d.integer(1, 4), d.flag(0.3)
    x, sizes = d.x([2, anchors * (5 + classes + aware), *d.integers(2, 1, 5)]), d.x([2, 2], "int32", (40, 200))
    options = {"clip_bbox": d.flag(), "scale_x_y": d.real(1, 1.3), "iou_aware": aware, "iou_aware_factor": d.real(0, 1)}
    return ops.yolo_box(x, sizes, d.integers(2 * anchors, 5, 60), classes, d.real(0, 0.6), d.pick(8, 32), **options)


def nms(d: Draw) -> Tensor:
    count = d.integer(1, 90)
    return ops.nms(d.feed(boxes(d, count)), d.real(0.1, 0.7), d.distinct([count]) if d.flag() else None)


def matrix_nms(d: Draw) -> Tensor:
    count = d.integer(4, 40)
    operands = (d.feed(boxes(d, 2, count)), d.x([2, 3, count], span=(0, 1)), d.real(0, 0.6), d.real(0, 0.4))
    limits = (d.pick(-1, 5, 20), d.pick(-1, 4, 30))
    return ops.matrix_nms(*operands, *limits, d.flag(), d.real(), d.pick(-1, 0), d.flag(), return_index=True)


def generate_proposals(d: Draw) -> Tensor:
    height, width, anchors = d.integers(3, 2, 4)
    return ops.generate_proposals(
        d.x([2, anchors, height, width], span=(0, 1)),
        d.x([2, 4 * anchors, height, width], span=(-1, 1)),
        d.x([2, 2], span=(20, 40)),
        d.feed(boxes(d, height, width, anchors)),
        d.weight([height, width, anchors, 4], span=(0.3, 1)),
        *(d.integer(5, 60), d.integer(2, 20), d.real(0.2, 0.8), d.real(0, 4), d.pick(1.0, 0.8), d.flag()),
        return_rois_num=True,
    )


def distribute_fpn_proposals(d: Draw) -> Tensor:
    counts = d.integers(2, 8, 20)
    rois = d.feed(boxes(d, sum(counts), extent=700))
    return ops.distribute_fpn_proposals(rois, 2, d.integer(3, 5), 4, 224, d.flag(), d.feed(counts, "int32"))


RECIPES = {
    **named(shuffles, patches, max_unpool, temporal_shift, grid_sample, affine_grid, deform_conv2d),
    **{kind: partial(regions, kind) for kind in ("roi_align", "roi_pool", "psroi_pool")},
    **named(box_coder, prior_box, yolo_box, nms, matrix_nms, generate_proposals, distribute_fpn_proposals),
    "maxout": lambda d: F.maxout(d.x([2, 6, d.integer(1, 5), 6]), d.pick(2, 3), d.pick(1, -1)),
    "local_response_norm": lambda d: F.local_response_norm(image(d, 2, 6, "NCHW"), d.integer(1, 5), d.real(), d.real()),
}
