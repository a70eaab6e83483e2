"""Operations whose translation is more than a change of names."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pir_json import Source, evaluate, tensor
from support import noise

import paddle_lite_py as pl

f32, i64 = (lambda *v: np.array(v, "float32")), (lambda *v: np.array(v, "int64"))
GRID = np.arange(1, 10, dtype="float32").reshape(3, 3)
POOL = {"strides": [2, 2], "paddings": [0, 0], "data_format": "NCHW", "adaptive": False, "global_pooling": False}
SLICE = {"axes": [0], "decrease_axes": [], "none_axes": [], "shape": [1], "values": [9.0]}
ANY = "Undefined(ALL_DTYPE)"

EXAMPLES = [
    ("shape64", [GRID], {}, i64(3, 3)),
    ("round", [f32(0.5, 1.5, 2.5, -0.5)], {"decimals": 0}, f32(0, 2, 2, 0)),
    ("round", [f32(125, 135)], {"decimals": -1}, f32(120, 140)),
    ("floor", [i64(2**60 + 1)], {}, i64(2**60 + 1)),
    ("sqrt", [i64(4, 9)], {}, f32(2, 3)),
    ("divide", [i64(1, 3), i64(2, 2)], {}, f32(0.5, 1.5)),
    ("floor_divide", [i64(-7, 7), i64(2, 2)], {}, i64(-4, 3)),
    ("trunc_divide", [i64(-7, 7, -7), i64(2, 2, -2)], {}, i64(-3, 3, 3)),
    ("sum", [np.array([True, True, False]), []], {"dtype": ANY, "keepdim": True}, i64(2)),
    ("nansum", [f32(1, np.nan, 2)], {"axis": [0], "dtype": ANY, "keepdim": True}, f32(3)),
    ("var", [f32(1, 2, 6)], {"axis": [], "keepdim": True, "unbiased": True, "correction": 1.0}, f32(7)),
    ("std", [f32(1, 5)], {"axis": [0], "keepdim": True, "unbiased": False, "correction": 0.0}, f32(2)),
    ("arange", [i64(1), i64(4), i64(1)], {"dtype": "float32"}, f32(1, 2, 3)),
    ("full_with_tensor", [f32(7), i64(2)], {"dtype": "int64"}, i64(7, 7)),
    ("thresholded_relu", [f32(1, 3)], {"threshold": 2.0, "value": -1.0}, f32(-1, 3)),
    ("swiglu", [f32(0, 50, 3, 2), None], {}, f32(0, 100)),
    ("linear_v2", [f32(1, 0, 1), GRID, f32(1, 1, 1)], {"transpose_weight": True}, f32(5, 11, 17)),
    ("baddbmm", [f32([[4]]), f32([[1, 2]]), f32([[3], [4]])], {"alpha": 2.0, "beta": 0.5}, f32([[24]])),
    ("rms_norm", [f32(1, 7), f32(5, 10)], {"normalized_shape": [2], "epsilon": 0.0}, f32(1, 14)),
    ("strided_slice", [i64(0, 1, 2, 3), [2**31 - 1], [-(2**31)], [-1]], {"axes": [0]}, i64(3, 2, 1, 0)),
    ("strided_slice", [i64(0, 1, 2, 3), i64(-2), i64(-5), [-2]], {"axes": [0]}, i64(2, 0)),
    ("strided_slice", [i64(0, 1, 2, 3), [2], [-1], [-1]], {"axes": [0]}, i64()),
    ("set_value_", [i64(0, 1, 2), i64(1), i64(3), [1]], SLICE, i64(0, 9, 9)),
    ("set_value_", [i64(0, 1, 2), [2], [-1], [-1]], SLICE, i64(0, 1, 2)),
    (
        "lp_pool2d",
        [GRID[None, None]],
        {"kernel_size": [2, 2], "ceil_mode": True, "norm_type": 2.0, **POOL},
        np.sqrt(f32([[[46, 45], [113, 81]]])),
    ),
    (
        "depthwise_conv2d_bias",
        [f32([[[1]], [[2]]]), f32([[[3]]], [[[4]]]), f32(10, 20)],
        {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 2, "data_format": "NCHW"},
        f32([[[13]], [[28]]]),
    ),
]


@pytest.mark.parametrize(("name", "operands", "attrs", "expected"), EXAMPLES, ids=[row[0] for row in EXAMPLES])
def test_worked_examples(name, operands, attrs, expected):
    result = evaluate(name, operands, tensor(expected.shape, expected.dtype.name), **attrs)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        assert_allclose(result, expected, rtol=1e-5)
    else:
        assert result.tolist() == expected.tolist()


def test_results_in_pairs():
    s = Source()
    x = s.data("x", [2, 2])
    largest = s.op("max_with_index", [x], tensor([2]), tensor([2], "int64"), dim=1, keepdim=False, flatten=False)
    determinant = s.op("slogdet_v2", [x], tensor([]), tensor([]))
    values, indices, sign, logarithm = s.fetch(*largest, *determinant).run([[1, 3], [4, 2]])
    assert (values.tolist(), indices.tolist(), sign) == ([3, 4], [1, 0], -1)
    assert_allclose(logarithm, np.log(10), rtol=1e-6)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("name", ["flash_attn", "memory_efficient_attention"])
def test_attention(name, causal):
    q, k, v, mask = noise(2, 3, 4, 8), noise(2, 5, 2, 8), noise(2, 5, 2, 8, seed=1), noise(2, 1, 3, 5)
    scores = np.einsum("bqhd,bkhd->bhqk", q, k.repeat(2, 2)) / np.sqrt(8) + mask
    if causal:
        scores[..., ~np.tri(3, 5, 2 if name == "flash_attn" else 0, bool)] = -np.inf
    weights = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    operands = [q, k, v, None, mask] if name == "flash_attn" else [q, k, v, mask, *[None] * 4, [-1], [-1]]
    result = evaluate(name, operands, tensor(q.shape), tensor([]), causal=causal, scale=-1.0)
    assert_allclose(result, np.einsum("bhqk,bkhd->bqhd", weights, v.repeat(2, 2)), atol=1e-5)


def test_a_result_that_only_training_has_is_refused():
    s = Source()
    x = s.data("x", [2])
    _, inverse_variance = s.op("rms_norm", [x, 0], tensor([2]), tensor([]), epsilon=0.0)
    with pytest.raises(pl.Error, match="a result that inference does not compute"):
        s.fetch(s.scale(inverse_variance)).load()


def test_float8_quantisation_is_refused():
    with pytest.raises(pl.Error, match="operation quantize_linear: a qmax of 448"):
        evaluate("quantize_linear", [f32(1), f32(1), f32(0)], bit_length=8, qmin=-448, qmax=448)
