"""Products that give a third of their multiplications to the adders. Only AVX-512 has them."""

import numpy as np
import pytest
import reference
from reference import assert_close, nhwc
from support import Builder, noise, run_op

import paddle_lite_py as pl


@pytest.fixture(autouse=True)
def paired(monkeypatch):
    monkeypatch.setenv("PADDLE_LITE_PY_PAIRED", "1")


def product(x, w, **inputs):
    return run_op("fc", {"Input": x, "W": w, **inputs}, "Out")


def error_in_roundings(x, w):
    """The worst error, in units of one rounding of the sum of the terms' magnitudes."""
    x64, w64 = x.astype(float), w.astype(float)
    return (np.abs(product(x, w) - x64 @ w64) / (np.abs(x64) @ np.abs(w64))).max() / 2**-24


def test_the_variable_decides(isa, monkeypatch):
    x, w = noise(9, 200), noise(200, 200, seed=1)
    with_pairs = product(x, w)
    monkeypatch.setenv("PADDLE_LITE_PY_PAIRED", "0")
    assert np.array_equal(product(x, w), with_pairs) == (not isa.startswith(("avx512", "amx")))
    monkeypatch.setenv("PADDLE_LITE_PY_PAIRED", "yes")
    with pytest.raises(pl.Error, match="PADDLE_LITE_PY_PAIRED is 'yes'; expected 0 or 1"):
        product(x, w)


@pytest.mark.parametrize("columns", [113, 128, 144, 145, 160])
def test_around_tile_edges(columns):
    w, bias = noise(100, columns), noise(columns)
    for rows in [*range(1, 25), 55, 57, 130]:
        x, residual = noise(rows, 100), noise(rows, columns, seed=1)
        assert_close(product(x, w, Bias=bias, ResidualData=residual), x.astype(float) @ w + bias + residual)


def test_around_the_edges_of_chunks_and_depth_blocks():
    for depth in [*range(47, 52), 94, 95, 96, 97, 143, 767, 768, 769, 817, 1540]:
        x, w = noise(120, depth), noise(depth, 200, seed=1)
        assert_close(product(x, w), x.astype(float) @ w)


@pytest.mark.parametrize(("kernel", "stride", "groups"), [(1, 1, 1), (1, 2, 1), (3, 2, 1), (1, 1, 2), (2, 3, 2)])
def test_convolutions(kernel, stride, groups):
    x, w = noise(2, 130 * groups, 13, 11), noise(120 * groups, 130, kernel, kernel)
    attrs = {"strides": [stride] * 2, "paddings": [kernel // 2] * 4, "groups": groups}
    assert_close(run_op("conv2d", {"Input": x, "Filter": w}, "Output", **attrs), reference.conv2d(x, w, **attrs))


def test_gated_and_transposed_convolutions():
    x, w, gate = noise(2, 130, 13, 11), noise(130, 130, 1, 1), noise(2, 1, 1, 130)
    actual = run_op("conv2d", {"Input": nhwc(x), "Filter": w, "InputGate": gate}, "Output", data_format="NHWC")
    assert_close(actual, (nhwc(x) * gate).astype(float) @ w[:, :, 0, 0].T)
    for kernel in (2, 3):
        w = noise(130, 110, kernel, kernel)
        attrs = {"strides": [2, 2], "paddings": [0] * 4, "dilations": [1, 1], "groups": 1, "output_padding": [0, 0]}
        actual = run_op("conv2d_transpose", {"Input": x, "Filter": w}, "Output", **attrs)
        assert_close(actual, reference.conv2d_transpose(x, w, **attrs))


def test_rows_columns_and_features_of_any_size_keep_their_digits():
    random = np.random.default_rng(0)
    rows, features, columns = (10 ** random.uniform(-wide, wide, 200) for wide in (22, 4, 8))
    x = (np.abs(noise(200, 200)) * rows[:, None] * features).astype("float32")
    w = (noise(200, 200, seed=1) / features[:, None] * columns).astype("float32")
    assert error_in_roundings(x, w) < 16


def test_sparse_rows_and_long_positive_sums():
    x, w = np.abs(noise(40, 768)) + 3, np.abs(noise(768, 96, seed=1)) + 3
    assert error_in_roundings(x, w) < 32
    x *= np.random.default_rng(0).random(x.shape) < 0.01
    assert error_in_roundings(x, w) < 32


def test_zeros_and_small_whole_numbers_are_exact():
    x, w = np.round(noise(30, 150) * 4), np.round(noise(150, 150, seed=1) * 4)
    assert np.array_equal(product(x, w), x @ w)
    x, w = noise(30, 150), noise(150, 150, seed=1)
    x[7], w[:, 11], w[20] = 0, 0, 0
    x[:7, 20] = 1e9
    actual = product(x, w)
    assert not actual[7].any()
    assert not actual[:, 11].any()
    assert_close(actual, x.astype(float) @ w)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("in_weights", [False, True])
def test_nan_and_infinity_reach_only_their_own_outputs(odd, in_weights):
    x, w = noise(30, 800), noise(800, 130, seed=1)
    for row, column in ((0, 5), (12, 129), (13, 0), (29, 77)):
        (w if in_weights else x)[row, column] = odd
    with np.errstate(invalid="ignore"):
        expected = (x.astype(float)[:, :, None] * w).sum(axis=1)
    np.testing.assert_allclose(product(x, w), expected, rtol=1e-4, atol=1e-3)


def test_a_row_does_not_depend_on_threads_or_on_other_rows():
    b = Builder()
    program = b.program(b.op("fc", {"Input": b.input("x", (-1, 900)), "W": noise(900, 300)}, "Out"))
    x = noise(400, 900)
    (alone,) = pl.Predictor(program, threads=1).run([x])
    shared = pl.Predictor(program, threads=2)
    for rows in (400, 50, 1):
        assert np.array_equal(shared.run([x[-rows:]])[0], alone[-rows:])
