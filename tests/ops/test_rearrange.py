import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import noise, run_op

import paddle_lite_py as pl


def counting(*shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape)


@pytest.mark.parametrize(
    ("op_type", "attrs", "x", "expected"),
    [
        ("pixel_shuffle", {"upscale_factor": 2}, counting(1, 4, 1, 2), [[[[0, 2, 1, 3], [4, 6, 5, 7]]]]),
        ("pixel_unshuffle", {"downscale_factor": 2}, counting(1, 1, 2, 4), [[[[0, 2]], [[1, 3]], [[4, 6]], [[5, 7]]]]),
        ("channel_shuffle", {"groups": 2}, counting(1, 6, 1, 1), np.reshape([0, 3, 1, 4, 2, 5], (1, 6, 1, 1))),
        ("shuffle_channel", {"group": 3}, counting(1, 6, 1, 1), np.reshape([0, 2, 4, 1, 3, 5], (1, 6, 1, 1))),
        ("maxout", {"groups": 3}, counting(1, 6, 1, 1), [[[[2]], [[5]]]]),
        (
            "temporal_shift",
            {"seg_num": 2},
            counting(2, 4, 1, 1) + 1,
            np.reshape([0, 6, 3, 4, 1, 0, 7, 8], (2, 4, 1, 1)),
        ),
    ],
)
def test_both_data_formats(op_type, attrs, x, expected):
    assert_array_equal(run_op(op_type, {"X": x}, **attrs), expected)
    out = run_op(op_type, {"X": x.transpose(0, 2, 3, 1)}, **attrs, data_format="NHWC", axis=-1)
    assert_array_equal(out.transpose(0, 3, 1, 2), expected)


def test_space_to_depth_is_darknets_reorg():
    out = run_op("space_to_depth", {"X": counting(1, 4, 2, 2)}, blocksize=2)
    assert_array_equal(out, np.reshape([0, 4, 1, 5, 8, 12, 9, 13, 2, 6, 3, 7, 10, 14, 11, 15], (1, 16, 1, 1)))


def test_an_empty_batch():
    assert run_op("pixel_shuffle", {"X": noise(0, 8, 3, 3)}, upscale_factor=2).shape == (0, 2, 6, 6)


def test_sizes_must_divide():
    with pytest.raises(pl.Error, match="channel count, 6, is not a multiple of 4"):
        run_op("pixel_shuffle", {"X": noise(1, 6, 3, 3)}, upscale_factor=2)
