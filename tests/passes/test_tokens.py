"""Rows that nothing reads are not computed."""

import pytest
import transformer_parts as T
from transformer_parts import WIDTH, only, optimized, types_of

from paddle_lite_py import express as E


def encoder_layer(x):
    mask = T.is_padding(x).astype("float32") * -1e4
    x = E.layer_norm(x + T.linear(T.attend(*T.projections(x), lambda scores: scores + mask), WIDTH, 3))
    return E.layer_norm(x + T.linear(E.gelu(T.linear(x, 40)), WIDTH))


def has_few_queries(operators):
    """Whether attention's queries come from a slice."""
    return any(op.type == "slice" for op in operators[: operators.index(only("attention", operators))] if is_narrow(op))


def is_narrow(op):
    return op.attrs.get("is_narrow", False)


@pytest.mark.parametrize("kept", [0, -1, slice(0, 1), slice(-1, None), slice(2, 5), slice(1, None)], ids=str)
def test_an_encoder_attends_only_for_the_tokens_that_are_read(kept):
    assert has_few_queries(optimized(encoder_layer(T.tokens())[:, kept]))


@pytest.mark.parametrize(("kept", "narrowed"), [(0, True), (-1, True), (slice(3, 6), True), (slice(-3, None), False)])
def test_a_causal_mask_moves_with_the_queries(kept, narrowed):
    x = T.tokens()
    causal = T.triangle(T.square(x, -1e4), lower=False, diagonal=1)
    y = T.linear(T.attend(*T.projections(x), lambda scores: scores + causal), 9)
    assert has_few_queries(optimized(y[:, kept])) == narrowed


@pytest.mark.parametrize("kept", [3, -2])
def test_one_token_in_the_middle(kept):
    assert has_few_queries(optimized(encoder_layer(T.tokens())[:, kept], shapes=T.SHAPES[1:]))


def test_a_decoder_layer_for_its_last_token():
    operators = optimized(T.at(T.decoder_layer(), 1, -1))
    assert types_of(operators)[-2:] == ["fc", "slice"]
    assert is_narrow(operators[-1])


def test_tokens_that_are_all_read_are_all_computed():
    y = encoder_layer(T.tokens())
    assert not any(map(is_narrow, optimized(y[:, 0], y)))


def test_a_norm_across_tokens_needs_them_all():
    y = E.op("layer_norm", {"X": T.attend(*T.projections(T.tokens()))}, "Y", begin_norm_axis=1)
    assert not has_few_queries(optimized(T.linear(y, 9)[:, 0]))
