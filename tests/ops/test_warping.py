import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import noise, run_op, run_tensors

import paddle_lite_py as pl


def read(image, *position):
    """Multilinear interpolation of [C, ...] with zeros outside. The position is innermost first."""
    for at in position:
        image = image @ np.maximum(1 - abs(np.arange(image.shape[-1]) - at), 0)
    return image


def to_pixels(at, size, align_corners, padding_mode, mode):
    low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
    at = low + (at + 1) / 2 * (high - low)
    while padding_mode == "reflection" and not low <= at <= high:
        at = 2 * (low if at < low else high) - at
    at = at if padding_mode == "zeros" else np.clip(at, 0, size - 1)
    return round(at) if mode == "nearest" else at


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("sizes", "cells", "dtype"),
    [((4, 5), (10, 13), "float32"), ((1, 2), (2, 3), "float64"), ((2, 3, 4), (2, 3, 2), "float32")],
)
def test_grid_sampler(sizes, cells, dtype, align_corners, padding_mode, mode):
    x, grid = noise(2, 3, *sizes).astype(dtype), noise(2, *cells, len(sizes)).astype(dtype)
    attrs = {"align_corners": align_corners, "padding_mode": padding_mode, "mode": mode}
    expected = np.empty((2, *cells, 3))
    for cell in np.ndindex(2, *cells):
        position = [to_pixels(float(at), size, **attrs) for at, size in zip(grid[cell], sizes[::-1], strict=True)]
        expected[cell] = read(x[cell[0]], *position)
    out = run_op("grid_sampler", {"X": x, "Grid": grid}, "Output", **attrs)
    assert out.dtype == dtype
    assert_allclose(np.moveaxis(out, 1, -1), expected, atol=1e-5)


def test_grid_sampler_reads_nothing_at_points_that_are_nowhere():
    grid = np.float32([[[[np.nan, 0], [0, np.inf], [-1e30, 0]]]])
    assert_array_equal(run_op("grid_sampler", {"X": noise(1, 1, 3, 3), "Grid": grid}, "Output"), [[[[0, 0, 0]]]])


@pytest.mark.parametrize("shape", [(2, 3, 3, 2), (1, 3, 3, 3), (1, 3, 2)])
def test_the_grid_must_suit_the_image(shape):
    with pytest.raises(pl.Error, match="Grid"):
        run_op("grid_sampler", {"X": noise(1, 1, 3, 3), "Grid": noise(*shape)}, "Output")


@pytest.mark.parametrize(
    ("align_corners", "xs", "ys"), [(True, [-1, 0, 1], [-1, 1]), (False, [-2 / 3, 0, 2 / 3], [-0.5, 0.5])]
)
def test_affine_grid(align_corners, xs, ys):
    inputs = {"Theta": np.float32([[[2, 0, 1], [1, 1, 0]]]), "OutputShape": np.int32([1, 1, 2, 3])}
    out = run_op("affine_grid", inputs, "Output", align_corners=align_corners)
    assert_allclose(out, [[[[2 * x + 1, x + y] for x in xs] for y in ys]], atol=1e-6)


def test_affine_grid_of_a_volume():
    out = run_op("affine_grid", {"Theta": np.eye(3, 4, dtype="float32")[None]}, "Output", output_shape=[1, 1, 2, 2, 3])
    assert_array_equal(out[0, 1, 0], [[-1, -1, 1], [0, -1, 1], [1, -1, 1]])


@pytest.mark.parametrize("masked", [False, True])
def test_deformable_conv(masked):
    x, weights, offsets, mask = noise(2, 4, 5, 4), noise(2, 2, 2, 3), noise(2, 4, 6, 2, 3, 2), noise(2, 4, 6, 3, 2)
    inputs = {"Input": x, "Filter": weights, "Offset": offsets.reshape(2, 48, 3, 2)}
    inputs |= {"Mask": mask.reshape(2, 24, 3, 2)} if masked else {}
    attrs = {"strides": [2, 1], "paddings": [1, 0], "dilations": [2, 1], "groups": 2, "deformable_groups": 4}
    expected = np.zeros((2, 2, 3, 2))
    for n, c, tap, h, w in np.ndindex(mask.shape):
        (row, column), (dy, dx) = divmod(tap, 3), offsets[n, c, tap, :, h, w]
        value = read(x[n, c], w + column + dx, 2 * h - 1 + 2 * row + dy) * (mask[n, c, tap, h, w] if masked else 1)
        expected[n, c // 2, h, w] += value * weights[c // 2, c % 2, row, column]
    out = run_op("deformable_conv" if masked else "deformable_conv_v1", inputs, "Output", **attrs)
    assert_allclose(out, expected, atol=1e-5)


def test_roi_perspective_transform_keeps_the_aspect_ratio():
    x = noise(2, 2, 6, 6)
    quads = pl.LoDTensor(np.float32([[1, 1, 4, 1, 4, 3, 1, 3], [3, 1, 3, 4, 1, 4, 1, 1]]), [[0, 1, 2]])
    attrs = {"transformed_height": 3, "transformed_width": 5}
    out = run_tensors("roi_perspective_transform", {"X": x, "ROIs": quads}, ["Out", "Mask", "TransformMatrix"], **attrs)
    crops = [x[0, :, 1:4, 1:5], np.rot90(x[1, :, 1:5, 1:4], axes=(1, 2))]
    assert_allclose(out["Out"], np.pad(crops, [(0, 0)] * 3 + [(0, 1)]), atol=1e-5)
    assert_array_equal(out["Mask"], np.tile([1, 1, 1, 1, 0], (2, 1, 3, 1)))
    assert_allclose(out["TransformMatrix"], [[1, 0, 1, 0, 1, 1, 0, 0, 1], [0, -1, 3, 1, 0, 1, 0, 0, 1]])


def test_grid_sampler_covers_a_grid_that_is_split_into_tasks():
    x = noise(2, 40, 50, 60)
    identity = np.stack(np.meshgrid(np.linspace(-1, 1, 60), np.linspace(-1, 1, 50)), axis=-1).astype("float32")
    assert_allclose(run_op("grid_sampler", {"X": x, "Grid": np.stack([identity] * 2)}, "Output"), x, atol=1e-4)
