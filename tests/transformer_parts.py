"""Pieces of transformers, spelled as exporters spell them, with open batch sizes and lengths."""

import numpy as np
from reference import assert_close
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E

WIDTH, HEADS, DEPTH = 24, 4, 6
# One token, a few, and several blocks of them.
SHAPES = [(1, 1, WIDTH), (3, 7, WIDTH), (2, 70, WIDTH)]


def tokens():
    return E.input((-1, -1, WIDTH), name="x")


def linear(x, width, seed=0):
    depth = x.shape[-1]
    return E.linear(x, noise(depth, width, seed=seed) / np.float32(depth**0.5), noise(width, seed=seed))


def heads(x):
    return E.transpose(E.reshape(x, [0, 0, x.shape[-1] // DEPTH, DEPTH]), [0, 2, 1, 3])


def merged(x):
    return E.reshape(E.transpose(x, [0, 2, 1, 3]), [0, 0, WIDTH])


def projections(x, key_heads=HEADS):
    return [heads(linear(x, count * DEPTH, seed)) for seed, count in enumerate((HEADS, key_heads, key_heads))]


def scores_of(q, k):
    return E.op("matmul_v2", {"X": q, "Y": k}, trans_y=True) * DEPTH**-0.5


def attend(q, k, v, mask=lambda scores: scores):
    return merged(E.softmax(mask(scores_of(q, k))) @ v)


def size(x, axis):
    return E.shape(x)[axis : axis + 1]


def square(x, value):
    """A row and a column for each token."""
    return E.op("fill_constant", {"ShapeTensorList": [size(x, 1), size(x, 1)]}, shape=[-1, -1], value=value, dtype=5)


def triangle(x, lower=True, diagonal=0):
    return E.op("tril_triu", {"X": x}, lower=lower, diagonal=diagonal)


def positions(x, start=0):
    end = size(x, 1) + start if start else size(x, 1)
    return E.op("range", {"Start": np.int32([start]), "End": end, "Step": np.int32([1])})


def filled_like(x, value):
    return E.op("fill_any_like", {"X": x}, value=value)


def where(condition, x, y):
    return E.op("where", {"Condition": condition, "X": x, "Y": y})


def at(x, axis, index):
    return E.op("slice", {"Input": x}, axes=[axis], starts=[index], ends=[index + 1], decrease_axis=[axis])


def is_padding(x):
    """[batch, 1, 1, token]"""
    return (at(x, 2, 0) > 0.5)[:, None, None, :]


def turned(x):
    return E.concat([-x[..., DEPTH // 2 :], x[..., : DEPTH // 2]], -1)


def rotated(x, turn=turned):
    cos, sin = (E.gather(table, positions(at(x, 1, 0))) for table in noise(2, 4000, DEPTH))
    return x * cos + turn(x) * sin


def rms_norm(x):
    return E.op("rsqrt", {"X": (x * x).mean(-1, keepdims=True) + 1e-6}) * x * noise(x.shape[-1])


def decoder_layer():
    """Grouped heads, rotary positions, a causal mask, padding, RMS norm and a gated MLP."""
    x = tokens()
    q, k, v = projections(rms_norm(x), key_heads=2)
    k, v = (E.op("repeat_interleave", {"X": each}, Repeats=2, dim=1) for each in (rotated(k), v))
    causal = triangle(square(x, -np.inf), lower=False, diagonal=1)
    hide = lambda scores: where(is_padding(x), filled_like(scores, -1e4), scores) + causal  # noqa: E731
    x = x + linear(attend(rotated(q), k, v, hide), WIDTH, 3)
    gates, values = E.split(linear(rms_norm(x), 40), 2, -1)
    return x + linear(E.silu(gates) * values, WIDTH)


def optimized(*outputs, shapes=SHAPES):
    """The operators of the optimized program, which must give the origin's answers for an input of each shape."""
    program = E.build(list(outputs))
    origin, predictor = pl.Predictor(program, optimize=False), pl.Predictor(program, threads=2)
    for shape in shapes:
        for actual, expected in zip(predictor.run(noise(*shape)), origin.run(noise(*shape)), strict=True):
            assert_close(actual, expected)
    return [op for op in program.optimize_program.blocks[0].ops if op.type not in ("feed", "fetch")]


def types_of(operators):
    return [op.type for op in operators]


def only(op_type, operators):
    (found,) = (op for op in operators if op.type == op_type)
    return found
