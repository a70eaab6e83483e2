"""Work of more than 2 ** 30 multiply-adds is cut into stretches, between which Ctrl-C is heard."""

import numpy as np
import pytest
from reference import assert_close, softmax
from support import noise, run_op

import paddle_lite_py as pl
from paddle_lite_py import express as E


@pytest.mark.parametrize("op_type", ["mul", "matmul_v2"])
def test_products(op_type):
    a, b = noise(2, 1100, 1030), noise(1030, 1010)
    other = b if op_type == "mul" else np.stack([b, b])
    assert_close(run_op(op_type, {"X": a, "Y": other}, x_num_col_dims=2), a.astype(float) @ b)


def test_attention():
    q, k, v = noise(2900, 200), noise(200, 1000), noise(1000, 200)
    assert_close(run_op("attention", {"Q": q, "K": k, "V": v}, alpha=0.1), softmax(q.astype(float) @ k / 10) @ v)


@pytest.mark.parametrize("sides", [[5], [3], [1, 3, 1]])
def test_convolutions_agree_with_short_bands(sides):
    y = E.input([1, 64, -1, 256])
    for side in sides:
        y = E.conv2d(y, noise(64, 64, side, side) / 8 / side)
    predictor, image, halo = pl.Predictor(E.build(y), threads=1), noise(1, 64, 601, 256), max(sides) - 1
    bands = [predictor.run(image[:, :, top : top + 30 + halo])[0] for top in range(0, 601 - halo, 30)]
    assert_close(predictor.run(image)[0], np.concatenate(bands, 2))
