import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise, run_op, run_tensors

import paddle_lite_py as pl

VARIANCES = [0.1, 0.1, 0.2, 0.2]
MAPS = {"Input": noise(1, 1, 1, 2), "Image": noise(1, 3, 10, 40)}


def test_anchors_vary_by_size_within_ratio_and_move_with_the_cell():
    attrs = {"anchor_sizes": [16.0, 32.0], "aspect_ratios": [1.0, 4.0], "stride": [16.0, 16.0], "variances": VARIANCES}
    out = run_tensors("anchor_generator", {"Input": MAPS["Input"]}, ["Anchors", "Variances"], **attrs)
    first = np.array([[0, 0, 15, 15], [-8, -8, 23, 23], [4, -8, 11, 23], [0, -24, 15, 39]])
    assert_allclose(out["Anchors"], [[first, first + np.array([16, 0, 16, 0])]])
    assert_allclose(out["Variances"], np.tile(VARIANCES, (1, 2, 4, 1)))


@pytest.mark.parametrize(("caffe_order", "order"), [(False, [0, 1, 2, 3]), (True, [0, 3, 1, 2])])
def test_prior_box_flips_ratios_and_places_the_large_square(caffe_order, order):
    attrs = {"min_sizes": [4.0], "max_sizes": [9.0], "aspect_ratios": [4.0, 0.25], "flip": True, "clip": False}
    boxes = run_op("prior_box", MAPS, "Boxes", **attrs, variances=VARIANCES, min_max_aspect_ratios_order=caffe_order)
    pixels = np.array([[28, 3, 32, 7], [26, 4, 34, 6], [29, 1, 31, 9], [27, 2, 33, 8]])
    assert boxes.dtype == np.float32
    assert_allclose(boxes[0, 1], pixels[order] / [40, 10, 40, 10], rtol=1e-6)


def test_prior_box_clips_and_takes_given_steps():
    boxes = run_op("prior_box", MAPS, "Boxes", min_sizes=[20.0], step_w=8.0, step_h=4.0, variances=VARIANCES)
    assert_allclose(boxes[0, :, 0], [[0, 0, 14 / 40, 1], [2 / 40, 0, 22 / 40, 1]], rtol=1e-6)


def test_density_prior_box_spreads_boxes_over_the_cell():
    maps = {"Input": noise(1, 1, 1, 1), "Image": noise(1, 3, 8, 8)}
    attrs = {"fixed_sizes": [2.0], "fixed_ratios": [1.0], "densities": [2], "variances": VARIANCES}
    boxes = run_op("density_prior_box", maps, "Boxes", **attrs, flatten_to_2d=True)
    assert_allclose(boxes * 8, [[1, 1, 3, 3], [5, 1, 7, 3], [1, 5, 3, 7], [5, 5, 7, 7]])


def test_sizes_must_pair_up():
    with pytest.raises(pl.Error, match="2 min_sizes but 1 max_sizes"):
        run_op("prior_box", MAPS, "Boxes", min_sizes=[1.0, 2.0], max_sizes=[3.0], variances=VARIANCES)
