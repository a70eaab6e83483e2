"""Attention in the forms that exports have, and near misses, each against the origin program."""

from functools import partial

import numpy as np
import pytest
import transformer_parts as T
from support import noise
from transformer_parts import DEPTH, HEADS, WIDTH, only, optimized, types_of

import paddle_lite_py as pl
from paddle_lite_py import express as E

FAR = 1 << 30


def distance(x, start=0):
    """The query's position less the key's."""
    return T.positions(x, start)[:, None] - T.positions(x)[None, :]


def hidden_unless(kept, scores):
    return T.where(kept, scores, T.filled_like(scores, -1e9))


def paddles_where(condition, x, y):
    """With the zeros that Paddle 2 adds to broadcast the three."""
    zeros = T.filled_like(x, 0.0) + T.filled_like(y, 0.0) + T.filled_like(condition, 0.0).astype("float32")
    return T.where((condition.astype("float32") + zeros).astype("bool"), x + zeros, y + zeros)


def lower(x, diagonal=0):
    return T.triangle(T.square(x, 1.0), diagonal=diagonal)


def upper(x):
    return T.triangle(x, lower=False, diagonal=1)


BANDS = {
    "added triangle": (lambda x, s: s + upper(T.square(x, -np.inf))[None, None], [-FAR, 0]),
    "scaled ones": (lambda x, s: s + (1 - lower(x)) * -1e4, [-FAR, 0]),
    "like the scores": (lambda x, s: s + upper(T.filled_like(s, -np.inf)), [-FAR, 0]),
    "kept triangle": (lambda x, s: hidden_unless(lower(x, 2).astype("bool"), s), [-FAR, 2]),
    "filled triangle": (lambda x, s: T.where(lower(x).astype("bool"), T.filled_like(s, -1e9), s), [1, FAR]),
    "two triangles": (lambda x, s: hidden_unless(T.triangle(lower(x), False, -3).astype("bool"), s), [-3, 0]),
    "positions": (lambda x, s: hidden_unless(T.positions(x)[None, :] < T.positions(x)[:, None], s), [-FAR, -1]),
    "sliding window": (lambda x, s: hidden_unless((distance(x) >= 0) & (distance(x) < 5), s), [-4, 0]),
    "broadcast by zeros": (lambda x, s: paddles_where(distance(x) >= 0, s, T.filled_like(s, -1e9)), [-FAR, 0]),
}


@pytest.mark.parametrize("form", BANDS)
def test_a_mask_of_positions_is_never_built(form):
    x, (mask, band) = T.tokens(), BANDS[form]
    operators = optimized(T.attend(*T.projections(x), lambda scores: mask(x, scores)))
    assert only("attention", operators).attrs["band"] == band
    assert set(types_of(operators)) == {"fc", "reshape2", "attention"}


def padding(x):
    return T.is_padding(x).astype("float32") * -1e4


MASKS = {
    "padding": (lambda x, s: padding(x) + s, ["added"]),
    "bias and padding": (lambda x, s: s + noise(HEADS, 1, 1) + padding(x), ["added", "added"]),
    "kept": (lambda x, s: hidden_unless(~T.is_padding(x), s), ["kept"]),
    "filled": (lambda x, s: paddles_where(T.is_padding(x), E.const(np.float32([-np.inf])), s), ["kept"]),
    "expanded": (lambda x, s: hidden_unless(E.op("expand_as_v2", {"X": T.is_padding(x), "Y": s}), s), ["kept"]),
    "outside a window": (lambda x, s: hidden_unless(~((distance(x) >= 0) & (distance(x) < 5)), s), ["kept"]),
    "shifted positions": (lambda x, s: hidden_unless(distance(x, start=2) >= 0, s), ["kept"]),
    "a bias inside the triangle": (lambda x, s: s + (lower(x) * 3 + 1), ["added"]),
    "padding and a triangle": (lambda x, s: s + padding(x) + upper(T.square(x, -1e4)), ["added", "band_added"]),
}


@pytest.mark.parametrize("form", MASKS)
def test_other_masks(form):
    x, (mask, kinds) = T.tokens(), MASKS[form]
    attention = only("attention", optimized(T.attend(*T.projections(x), lambda scores: mask(x, scores))))
    assert attention.attrs.get("mask_kinds", ["added"] * len(attention.input("Mask"))) == kinds


NEAR_MISSES = {
    "capped": lambda x, s: E.tanh(s),
    "scaled after its mask": lambda x, s: (s + padding(x)) * 0.5,
    "a mask made of the scores": lambda x, s: s + s.max(-2, keepdims=True),
    "filled with a tensor": lambda x, s: T.where(T.is_padding(x), x[:, None, :, :1], s),
    "too many masks": lambda x, s: s + padding(x) + lower(x) + noise(HEADS, 1, 1) + x[:, None, :, :1],
}


@pytest.mark.parametrize("form", NEAR_MISSES)
def test_a_near_miss_stays_apart(form):
    x = T.tokens()
    assert "softmax" in types_of(optimized(T.attend(*T.projections(x), lambda scores: NEAR_MISSES[form](x, scores))))


@pytest.mark.parametrize("wanted", ["scores", "weights"])
def test_scores_that_are_read_elsewhere_stay(wanted):
    q, k, v = T.projections(T.tokens())
    scores = T.scores_of(q, k)
    weights = E.softmax(scores)
    assert "softmax" in types_of(optimized(weights @ v, scores if wanted == "scores" else weights))


def stretched(x, axis):
    times = [2 if each == axis else 1 for each in range(5)]
    repeated = E.op("tile", {"X": E.op("unsqueeze2", {"X": x}, axes=[axis])}, repeat_times=times)
    return E.reshape(repeated, [0, HEADS, -1, DEPTH])


REPEATS = {
    "interleaved": (lambda x: E.op("repeat_interleave", {"X": x}, Repeats=2, dim=1), 2),
    "stretched": (lambda x: stretched(x, 2), 2),
    "one after the other": (lambda x: stretched(x, 1), 1),
}


@pytest.mark.parametrize("keys", REPEATS)
@pytest.mark.parametrize("values", REPEATS)
def test_grouped_heads(keys, values):
    q, k, v = T.projections(T.tokens(), key_heads=2)
    (repeat_keys, key_group), (repeat_values, value_group) = REPEATS[keys], REPEATS[values]
    attention = only("attention", optimized(T.attend(q, repeat_keys(k), repeat_values(v))))
    assert attention.attrs.get("group", 1) == min(key_group, value_group)


def stacked(packed):
    return E.transpose(E.reshape(packed, [0, 0, 3, HEADS, DEPTH]), [2, 0, 3, 1, 4])


PACKINGS = {
    "indexed": lambda packed: map(partial(T.at, stacked(packed), 0), (0, 1, -1)),
    "unbound": lambda packed: E.op("unbind", {"X": stacked(packed)}, ["Out"] * 3, axis=0),
    "columns": lambda packed: map(T.heads, E.split(packed, 3, -1)),
    "within each head": lambda packed: E.split(E.transpose(E.reshape(packed, [0, 0, HEADS, -1]), [0, 2, 1, 3]), 3, -1),
}


@pytest.mark.parametrize("form", PACKINGS)
def test_packed_operands_are_read_where_they_lie(form):
    operators = optimized(T.attend(*PACKINGS[form](T.linear(T.tokens(), 3 * WIDTH))))
    assert set(types_of(operators)) == {"fc", "reshape2", "attention"}


def test_shifted_windows():
    windows, area = 4, 9
    mask = np.float32(noise(1, windows, 1, area, area) > 0) * -100

    def hide(scores):
        apart = E.reshape(scores + noise(1, HEADS, area, area), [-1, windows, HEADS, area, area])
        return E.reshape(apart + mask, [-1, HEADS, area, area])

    x = E.reshape(E.input((-1, area, WIDTH)), [-1, area, WIDTH])
    operators = optimized(T.attend(*T.projections(x), hide), shapes=[(4, area, WIDTH), (12, area, WIDTH)])
    assert only("attention", operators).attrs["mask_kinds"] == ["added", "added_in_windows"]


def test_a_decoder_layer():
    types = types_of(optimized(T.decoder_layer()))
    assert [types.count(each) for each in ("attention", "rotary", "layer_norm", "gate")] == [1, 2, 2, 1]
    assert not {"softmax", "concat", "split", "repeat_interleave", "tril_triu", "where"}.intersection(types)


@pytest.mark.parametrize(
    "turn",
    [
        lambda x: E.concat([x[..., 3:], -x[..., :3]], -1),
        lambda x: E.concat([-x[..., :3], x[..., 3:]], -1),
        lambda x: E.concat([-x[..., 2:], x[..., :2]], -1),
    ],
)
def test_another_turn_is_not_rotary(turn):
    q, k, v = T.projections(T.tokens())
    assert "rotary" not in types_of(optimized(T.attend(T.rotated(q, turn), k, v)))


@pytest.mark.parametrize(("chosen", "fused"), [((0, 1), True), ((1, 0), True), ((0, 0), False)])
def test_a_gate_takes_both_halves(chosen, fused):
    halves = E.split(T.attend(*T.projections(T.tokens())), 2, -1)
    assert ("gate" in types_of(optimized(E.gelu(halves[chosen[0]]) * halves[chosen[1]]))) == fused


def test_memory_is_linear_in_the_length(allocated):
    def bytes_for(length):
        predictor, x = pl.Predictor(E.build(T.decoder_layer()), threads=1), noise(1, length, WIDTH)
        predictor.run(x[:, :50])
        before = allocated()
        predictor.run(x)
        return allocated() - before

    assert 0 < bytes_for(4000) < 5 * bytes_for(1000)
