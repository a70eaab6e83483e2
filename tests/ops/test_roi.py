import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import noise, run_op, run_tensors

import paddle_lite_py as pl

RAMP = np.arange(24, dtype="float32").reshape(1, 1, 4, 6)


def read(image, y, x):
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return np.zeros(len(image))
    rows, columns = (
        np.maximum(1 - abs(np.arange(n) - np.clip(at, 0, n - 1)), 0) for n, at in ((height, y), (width, x))
    )
    return rows @ image @ columns


def plain_align(image, roi, samples, aligned):
    left, top, right, bottom = roi * 0.5 - 0.5 * aligned
    height, width = (side if aligned else max(side, 1) for side in (bottom - top, right - left))
    down, across = samples or math.ceil(height / 2), samples or math.ceil(width / 3)
    ys = top + (np.arange(2 * down) + 0.5) * height / (2 * down)
    xs = left + (np.arange(3 * across) + 0.5) * width / (3 * across)
    values = np.array([[read(image, y, x) for x in xs] for y in ys])
    return values.reshape(2, down, 3, across, -1).mean(axis=(1, 3)).transpose(2, 0, 1)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize(("channels", "dtype"), [(1, "float64"), (16, "float32"), (19, "float32")])
def test_roi_align_averages_bilinear_samples(channels, dtype, samples, aligned):
    x = noise(3, channels, 7, 9).astype(dtype)
    rois = [[1.3, 2.1, 15, 11], [-7, -5, 25, 21], [4, 4, 4.5, 4.5], [40, 40, 50, 50], [12, 9, 3, 2]]
    rois = np.array(rois if samples else rois[:4], dtype)
    inputs = {"X": x, "ROIs": rois, "RoisNum": np.int32([2, 0, len(rois) - 2])}
    attrs = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 0.5, "sampling_ratio": samples, "aligned": aligned}
    expected = [plain_align(x[0 if index < 2 else 2], roi, samples, aligned) for index, roi in enumerate(rois)]
    assert_allclose(run_op("roi_align", inputs, **attrs), expected, atol=1e-5)


def test_roi_align_finds_the_image_inside_a_huge_region():
    x, roi = noise(1, 2, 7, 9).astype(float), np.float64([-900.5, 2, 333, 12])
    out = run_op("roi_align", {"X": x, "ROIs": roi[None]}, pooled_height=2, pooled_width=3, spatial_scale=0.5)
    assert out.any()
    assert_allclose(out[0], plain_align(x[0], roi, 0, False), atol=1e-12)


def test_roi_pool_gives_maxima_and_their_places():
    rois = pl.LoDTensor(np.float32([[0.5, 0, 3, 2], [4, 2, 7, 3]]), [[0, 2]])
    out = run_tensors("roi_pool", {"X": RAMP - 30, "ROIs": rois}, ["Out", "Argmax"], pooled_width=2)
    assert_array_equal(out["Out"], [[[[-16, -15]]], [[[-7, 0]]]])
    assert_array_equal(out["Argmax"], [[[[14, 15]]], [[[23, -1]]]])


def test_psroi_pool_reads_a_channel_for_each_bin():
    inputs = {"X": RAMP + np.float32([0, 100, 200, 300]).reshape(4, 1, 1), "ROIs": np.float32([[0, 0, 3, 1]])}
    out = run_op("psroi_pool", inputs, output_channels=2, pooled_width=2)
    assert_allclose(out, [[[[3.5, 105.5]], [[203.5, 305.5]]]])


@pytest.mark.parametrize("op_type", ["roi_align", "roi_pool", "psroi_pool"])
class TestEveryKind:
    def test_no_regions(self, op_type):
        inputs = {"X": RAMP, "ROIs": np.zeros((0, 4), "float32"), "RoisLod": np.int64([0, 0])}
        assert run_op(op_type, inputs, output_channels=1).shape == (0, 1, 1, 1)

    @pytest.mark.parametrize(
        ("roi", "counts", "message"),
        [
            ([0, 0, 1, 1], [2], "do not fit"),
            ([0, 0, 1, 1], [2, -1], "do not fit"),
            ([0, 0, 1, 1], [0, 1], "batch has 1 images"),
            ([0, 0, np.nan, 1], [1], "not finite"),
            ([0, 0, 1e30, 1], [1], "beyond"),
            ([0, 0, 1], [1], r"expected \[R, 4\]"),
        ],
    )
    def test_bad_regions(self, op_type, roi, counts, message):
        with pytest.raises(pl.Error, match=message):
            run_op(op_type, {"X": RAMP, "ROIs": np.float32([roi]), "RoisNum": np.int32(counts)}, output_channels=1)
