"""The attention operator against the whole matrix of scores in float64, and rotary positions, gates and RMS norm."""

import numpy as np
import pytest
from reference import ACTIVATIONS, assert_close, softmax
from support import noise, run_op

import paddle_lite_py as pl

pytestmark = pytest.mark.usefixtures("isa")

LEAST = float(np.finfo("float32").min)
FAR = 1 << 30
# A decoder's step, a few queries, and several blocks of queries and of keys.
LENGTHS = [(1, 70), (5, 9), (21, 150), (150, 150), (140, 67)]


def operands(queries, length, depth=6, heads=(2, 3)):
    return {
        "Q": noise(*heads, queries, depth),
        "K": noise(*heads, depth, length, seed=1),
        "V": noise(*heads, length, depth + 1, seed=2),
    }


def attended(inputs, mask=lambda scores: scores):
    """As in Paddle, masks are applied in float32, and a row that is all -inf has equal weights."""
    scores = mask(inputs["Q"] @ inputs["K"])
    return softmax(np.maximum(scores, LEAST).astype(float)) @ inputs["V"]


def distances(queries, length):
    return np.arange(length) - np.arange(queries)[:, None]


@pytest.mark.parametrize(
    ("queries", "length", "depth"),
    [(1, 9, 8), (2, 70, 100), (3, 1, 1), (9, 64, 1), (40, 40, 15), (49, 130, 32), (100, 17, 64)],
)
@pytest.mark.parametrize("mask_dims", [None, "b11l", "1hql", "b1q1", "ql", "1"])
def test_transposed_operands_and_a_mask_that_broadcasts(queries, length, depth, mask_dims):
    q, k, v = noise(2, queries, 3, depth), noise(2, length, 3, depth, seed=1), noise(2, 3, length, depth + 1)
    inputs, scores = {"Q": q, "K": k, "V": v}, np.einsum("bqhd,blhd->bhql", q.astype(float), k) * 0.3
    if mask_dims:
        inputs["Mask"] = noise(*[{"b": 2, "h": 3, "q": queries, "l": length, "1": 1}[dim] for dim in mask_dims])
        scores = scores + inputs["Mask"]
    actual = run_op("attention", inputs, q_axes=[0, 2, 1, 3], k_axes=[0, 2, 3, 1], out_axes=[0, 2, 1, 3], alpha=0.3)
    assert_close(actual, (softmax(scores) @ v).transpose(0, 2, 1, 3))


@pytest.mark.parametrize(("queries", "length"), LENGTHS)
@pytest.mark.parametrize("fill", [-np.inf, LEAST, -1e9, -3.0])
@pytest.mark.parametrize("kind", ["added", "kept"])
def test_hidden_keys_and_rows_that_see_nothing(queries, length, fill, kind):
    inputs = operands(queries, length)
    kept = np.tile(distances(queries, length) <= length - queries, (2, 1, 1, 1))
    # Padding on the left leaves the first queries no key at all.
    kept[1, :, :, : 2 * length // 3] = False
    kept[1, :, -1] = False
    mask = np.float32(kept if kind == "kept" else np.where(kept, 0, fill))
    actual = run_op("attention", {**inputs, "Mask": mask}, mask_kinds=[kind], mask_fills=[fill])
    assert_close(actual, attended(inputs, lambda x: np.where(kept, x, fill) if kind == "kept" else x + mask))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("queries", "length"), LENGTHS)
@pytest.mark.parametrize("band", [(-FAR, 0), (-20, 0), (-3, 70), (1, FAR), (200, 300)])
@pytest.mark.parametrize(("kind", "fill", "at_end"), [("band_added", -np.inf, False), ("band_kept", -1e4, True)])
def test_bands(queries, length, band, kind, fill, at_end, dtype):
    inputs = {slot: array.astype(dtype) for slot, array in operands(queries, length, heads=(2,)).items()}
    distance = distances(queries, length) - at_end * (length - queries)
    inside = (band[0] <= distance) & (distance <= band[1])
    actual = run_op("attention", inputs, mask_kinds=[kind], mask_fills=[fill], band=list(band), band_at_end=at_end)
    assert_close(actual, attended(inputs, lambda scores: np.where(inside, scores, fill)))


@pytest.mark.parametrize(("queries", "length"), LENGTHS)
def test_masks_apply_in_turn(queries, length):
    inputs, bias, kept = operands(queries, length), noise(3, queries, length), noise(2, 1, 1, length) > 0
    causal = np.float32(np.where(distances(queries, length) <= 0, 0, -2))
    attrs = {"mask_kinds": ["kept", "added", "band_added"], "mask_fills": [-1.0, 0.0, -2.0], "band": [-FAR, 0]}
    actual = run_op("attention", {**inputs, "Mask": [np.float32(kept), bias]}, **attrs)
    assert_close(actual, attended(inputs, lambda scores: np.where(kept, scores, -1) + bias + causal))


def test_a_score_that_outweighs_its_mask_still_counts():
    inputs, mask = operands(50, 200), np.float32(np.arange(200) < 64) * -1000
    inputs["K"][..., 7] *= 1000
    assert_close(run_op("attention", {**inputs, "Mask": mask}), attended(inputs, lambda scores: scores + mask), 1e-3)


@pytest.mark.parametrize("queries", [1, 50])
@pytest.mark.parametrize("slot", ["K", "V"])
def test_nan_shows_through_a_mask(queries, slot):
    inputs, mask = operands(queries, 200), np.float32(np.arange(200) < 64) * LEAST
    inputs[slot][0, 0, 2, 2] = np.nan
    assert_close(run_op("attention", {**inputs, "Mask": mask}), attended(inputs, lambda scores: scores + mask))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("queries", [1, 30])
def test_grouped_heads_in_one_packed_tensor(queries, dtype):
    packed, mask = noise(2, queries, 10, 8).astype(dtype), noise(6, 1, queries).astype(dtype)
    q, k, v = np.split(packed.transpose(0, 2, 1, 3), [6, 8], 1)
    inputs = {"Q": q, "K": k.repeat(3, 1).swapaxes(2, 3), "V": v.repeat(3, 1)}
    parts = {"q_part": [2, 0, 6], "k_part": [2, 6, 8], "v_part": [2, 8, 10]}
    axes = {"q_axes": [0, 2, 1, 3], "k_axes": [0, 2, 3, 1], "v_axes": [0, 2, 1, 3]}
    actual = run_op("attention", {**dict.fromkeys("QKV", packed), "Mask": mask}, group=3, **parts, **axes)
    assert_close(actual, attended(inputs, lambda scores: scores + mask))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mask_for_each_window(dtype):
    inputs = {slot: array.astype(dtype) for slot, array in operands(20, 20, heads=(8, 3)).items()}
    mask = noise(1, 4, 1, 20, 20).astype(dtype)
    actual = run_op("attention", {**inputs, "Mask": mask}, mask_kinds=["added_in_windows"])
    assert_close(actual, attended(inputs, lambda scores: scores + np.tile(mask[0], (2, 1, 1, 1))))


@pytest.mark.parametrize(
    ("attrs", "complaint"),
    [
        ({"group": 0}, "group must be positive"),
        ({"group": 2}, "broadcast"),
        ({"q_part": [2, 0, 9]}, "not a range"),
        ({"k_axes": [0, 1, 2, 2]}, "do not permute"),
        ({"mask_kinds": ["other"]}, "mask_kinds among"),
        ({"mask_kinds": ["kept"]}, "needs a Mask"),
        ({"mask_kinds": ["band_kept"]}, "two ends of a band"),
    ],
)
def test_attributes_that_do_not_fit(attrs, complaint):
    with pytest.raises(pl.Error, match=complaint):
        run_op("attention", operands(4, 5), **attrs)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [2, 30, 80])
@pytest.mark.parametrize("leading", [(5,), (2, 1, 5), (1,)])
def test_rotary(width, leading, dtype):
    x, (cos, sin) = noise(2, 5, 3, width).astype(dtype), noise(2, *leading, width).astype(dtype)
    heads = x.transpose(0, 2, 1, 3)
    first, second = np.split(heads, 2, -1)
    actual = run_op("rotary", {"X": x, "Cos": cos, "Sin": sin}, axes=[0, 2, 1, 3])
    assert_close(actual, heads * cos + np.concatenate([-second, first], -1) * sin)


@pytest.mark.parametrize("activation", ["silu", "gelu"])
@pytest.mark.parametrize("gates_first", [False, True])
def test_gate(activation, gates_first):
    x = noise(2, 3, 74)
    gates, values = np.split(x, 2, -1)[:: 1 if gates_first else -1]
    actual = run_op("gate", {"X": x}, activation=activation, activation_attrs={}, gates_first=gates_first)
    assert_close(actual, ACTIVATIONS[activation](gates) * values)


@pytest.mark.parametrize("length", [1, 15, 64, 1100])
@pytest.mark.parametrize("centered", [False, True])
def test_layer_norm_and_rms_norm(length, centered):
    x, (scale, bias) = noise(7, length) + 3, noise(2, length)
    deviation = x - x.mean(1, keepdims=True, dtype=float) * centered
    expected = deviation / np.sqrt((deviation**2).mean(1, keepdims=True) + 1e-5) * scale + bias
    assert_close(run_op("layer_norm", {"X": x, "Scale": scale, "Bias": bias}, "Y", centered=centered), expected)
