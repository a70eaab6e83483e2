"""Elementwise functions, reductions, products and transforms."""

from collections.abc import Callable

import numpy as np
import paddle
import paddle.nn.functional as F

from ..draw import EVERY_DTYPE, FLOATS, INTEGERS, NUMBERS, PADDLE_3, RELEASE, Draw, Tensor
from ._tables import for_each, named, on_input, resized

Function = Callable[..., Tensor]
Dtypes = tuple[str, ...]
Span = tuple[float, float] | None

# 3.0's pre-releases cannot read back an infinite attribute that they wrote.
READS_INFINITY = not paddle.__version__.startswith("3.0.0-")
INFINITE_ORDERS = (np.inf, -np.inf) if READS_INFINITY else ()


def unary(function: Function, dtypes: Dtypes, span: Span, d: Draw) -> Tensor:
    return function(d.x(d.any_shape(), d.pick(*dtypes), span))


def binary(function: Function, dtypes: Dtypes, span: Span, d: Draw) -> Tensor:
    shape, dtype = d.any_shape(), d.pick(*dtypes)
    shapes = d.pick((shape, shape), (shape, d.narrowed(shape)), (d.narrowed(shape), d.narrowed(shape)))
    # Paddle 2.4 swaps pow's operands if the second has the higher rank.
    if function is paddle.pow and RELEASE < (2, 5) and len(shapes[1]) > len(shapes[0]):
        shapes = shapes[::-1]
    second = (
        d.weight(shapes[1], dtype, span or (-3, 3)) if dtype in FLOATS and d.flag() else d.x(shapes[1], dtype, span)
    )
    return function(d.x(shapes[0], dtype, span), second)


def division(function: Function, dtypes: Dtypes, d: Draw) -> Tensor:
    shape, dtype = d.any_shape(), d.pick(*dtypes)
    divisor_shape = d.narrowed(shape)
    divisor = d.values(divisor_shape, dtype, (1, 5)) * d.generator.choice([-1, 1], divisor_shape)
    return function(d.x(shape, dtype), d.feed(divisor, dtype))


def reduction(function: Function, dtypes: Dtypes, empty: float, d: Draw) -> Tensor:
    shape = d.shape(0, 5, empty)
    axis = d.pick(None, d.axis(shape), d.axes(shape), d.axes(shape))
    return function(d.x(shape, d.pick(*dtypes), (-2, 2)), axis=axis, keepdim=d.flag())


def special_values(d: Draw) -> list[Tensor]:
    # Paddle 3.0 rounds these halves away from zero, and later releases round them to even, even in 3.0's files.
    halves = [] if RELEASE == (3, 0) else [-2.5, 0.5]
    x = d.feed(d.generator.choice([np.nan, np.inf, -np.inf, 0, -0.0, 1, *halves, 1.5, 90, -90], d.shape()), "float32")
    # Not sqrt, which Paddle 2.6 gives as NaN for infinity.
    functions = (paddle.isnan, paddle.isinf, paddle.isfinite, paddle.exp, paddle.log, paddle.sign, paddle.round)
    results = [function(x) for function in (*functions, paddle.floor, paddle.abs, paddle.tanh, F.sigmoid, paddle.erf)]
    return results + ([paddle.nan_to_num(x)] if READS_INFINITY and RELEASE >= (2, 5) else [])


def matmul(d: Draw) -> Tensor:
    batch, (m, k, n), dtype = d.integers(d.integer(0, 2), 1, 3), (d.width() for _ in range(3)), d.pick(*FLOATS)
    flip_x, flip_y = d.flag(), d.flag()
    x = [k] if d.flag(0.15) else d.narrowed(batch) + ([k, m] if flip_x else [m, k])
    y = [k] if d.flag(0.15) else d.narrowed(batch) + ([n, k] if flip_y else [k, n])
    return paddle.matmul(d.x(x, dtype), d.pick(d.x, d.weight)(y, dtype), flip_x, flip_y)


def products(d: Draw) -> list[Tensor]:
    b, m, k, n = d.integer(1, 3), d.width(), d.width(), d.width()
    return [
        paddle.bmm(d.x([b, m, k]), d.x([b, k, n])),
        paddle.mv(d.x([m, k]), d.weight([k])),
        paddle.addmm(d.feed(d.values(d.pick([m, n], [1, n]))), d.x([m, k]), d.weight([k, n]), d.real(), d.real()),
        paddle.linalg.multi_dot([d.feed(d.values(shape)) for shape in ([m, k], [k, n], [n, b])]),
        paddle.outer(d.x([m]), d.x([n])),
        F.bilinear(d.x([b, m]), d.x([b, k]), d.weight([n, m, k]), d.weight([1, n])),
    ]


def einsum(d: Draw) -> Tensor:
    equation = d.pick(
        *("ij,jk->ik", "bij,bjk->bki", "bhqd,bhkd->bhqk", "ij->", "ij->ji", "ii->i", "i,j->ij", "ij,kj"),
        *("...ij,...jk->...ik", "b...,b...->...", "ij,jk,kd->id", "bij,bjk->k", "bQd,bKd->bQK"),
    )
    sizes = {letter: d.integer(1, 9) for letter in dict.fromkeys(equation)}
    terms = equation.replace("...", "..").split("->")[0].split(",")
    return paddle.einsum(equation, *(d.feed(d.values([sizes[letter] for letter in term])) for term in terms))


def square_matrices(function: Function, d: Draw) -> Tensor:
    """Symmetric, positive definite and well conditioned."""
    side = d.integer(1, 5)
    root = d.values([*d.shape(0, 2), side, side], d.pick(*FLOATS), (-1, 1))
    return function(d.feed(root @ root.swapaxes(-1, -2) + 2 * np.eye(side, dtype=root.dtype)))


def solvers(d: Draw) -> list[Tensor]:
    batch, side = d.shape(0, 1), d.integer(1, 5)
    a = d.feed(d.values([*batch, side, side], span=(-0.3, 0.3)) + 2 * np.eye(side), "float32")
    b = d.feed(d.values([*batch, side, d.integer(1, 4)]))
    return [
        paddle.linalg.solve(a, b),
        paddle.linalg.triangular_solve(a, b, d.flag(), d.flag(), d.flag()),
        paddle.linalg.cholesky_solve(b, a, d.flag()),
        paddle.linalg.matrix_power(a, d.integer(-2, 3)),
    ]


def fourier(d: Draw) -> list[Tensor]:
    shape, norm = d.integers(d.integer(1, 3), 2, 9), d.pick("backward", "ortho", "forward")
    x, axis = d.feed(d.values(shape)), d.axis(shape)
    spectrum = paddle.fft.rfft(x, axis=axis, norm=norm)
    inverses = (paddle.fft.irfft, paddle.fft.hfft, paddle.fft.ifft, paddle.fft.fft)
    results = [spectrum, paddle.fft.fftn(x, norm=norm), paddle.fft.ihfft(x, norm=norm), paddle.as_real(spectrum)]
    return results + [inverse(spectrum, axis=axis, norm=norm) for inverse in inverses]


def signal(d: Draw) -> list[Tensor]:
    x, hop, axis = d.feed(d.values([20, d.integer(17, 40)])), d.integer(1, 5), d.pick(0, -1)
    frames = paddle.signal.frame(x, d.integer(5, 9), hop, axis)
    spectra = paddle.signal.stft(x, 8, hop, normalized=d.flag(), onesided=d.flag())
    return [frames, paddle.signal.overlap_add(frames, hop, axis), spectra]


def losses(d: Draw) -> list[Tensor]:
    shape = d.integers(d.integer(2, 3), 2, 6)
    logits, axis = d.feed(d.values(shape)), d.axis(shape)
    labels, chances = d.index(resized(shape, axis, 1), shape[axis]), d.feed(d.values(shape, span=(0.05, 0.95)))
    return [
        F.softmax_with_cross_entropy(logits, labels, ignore_index=1, return_softmax=True, axis=axis),
        F.cross_entropy(chances, labels, reduction="none", use_softmax=False, axis=axis),
        F.softmax_with_cross_entropy(logits, F.softmax(chances, axis), soft_label=True, axis=axis),
        F.binary_cross_entropy_with_logits(logits, chances, reduction="none"),
        # Paddle 2.6 misapplies pos_weight to negative logits.
        F.binary_cross_entropy_with_logits(logits if PADDLE_3 else logits.abs(), chances, pos_weight=d.weight(shape)),
        F.binary_cross_entropy(F.sigmoid(logits), chances, reduction="none"),
    ]


def trace(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    offset, axes = d.integer(-2, 2), d.order(len(shape))[:2]
    # Until 3.1, Paddle puts the two axes in order, and so mirrors the offset.
    return paddle.trace(x, offset, *(axes if RELEASE >= (3, 1) else sorted(axes)))


ELEMENTWISE = {
    "celu": lambda d, x, s: F.celu(x, d.real()),
    "elu": lambda d, x, s: F.elu(x, d.real()),
    "gelu": lambda d, x, s: F.gelu(x, d.flag()),
    "hardshrink": lambda d, x, s: F.hardshrink(x, d.real()),
    "hardsigmoid": lambda d, x, s: F.hardsigmoid(x, d.real(), d.real(0, 1)),
    "hardtanh": lambda d, x, s: F.hardtanh(x, -d.real(), d.real()),
    "leaky_relu": lambda d, x, s: F.leaky_relu(x, d.real(-0.5, 2)),
    "logit": lambda d, x, s: paddle.logit(x, d.real(0.01, 0.3)),
    "rrelu": lambda d, x, s: F.rrelu(x, d.real(0.1, 0.3), d.real(0.4, 0.9), training=False),
    "selu": lambda d, x, s: F.selu(x, d.real(1.1, 2), d.real()),
    "softplus": lambda d, x, s: F.softplus(x, d.real(), d.real(1, 5)),
    "softshrink": lambda d, x, s: F.softshrink(x, d.real()),
    "stanh": lambda d, x, s: paddle.stanh(x, d.real(), d.real()),
    "thresholded_relu": lambda d, x, s: F.thresholded_relu(x, d.real()),
    "pow_scalar": lambda d, x, s: paddle.pow(x, d.pick(2, 3, 0.5, -1, 0, 1, -0.5, d.real())),
    "lerp": lambda d, x, s: paddle.lerp(x, d.feed(d.values(d.narrowed(s))).astype(x.dtype), d.real()),
    "isclose": lambda d, x, s: [
        f(x, x.round(), d.real(0, 0.3), d.real(0, 0.5)) for f in (paddle.isclose, paddle.allclose)
    ],
    "dropout": lambda d, x, s: F.dropout(
        x, d.real(0, 1), None, False, d.pick("upscale_in_train", "downscale_in_infer")
    ),
}

ARITHMETIC = {
    "cast": lambda d, x, s: [x.astype(d.pick(*EVERY_DTYPE, "int8", "int16")), x.abs().astype("uint8")],
    "scale": lambda d, x, s: paddle.scale(x, d.number(d.real(-3, 3), "float32"), d.real(-3, 3), d.flag()),
    "clip": lambda d, x, s: paddle.clip(x, d.pick(None, d.number(-1)), d.pick(None, d.number(2))),
    "with_scalars": lambda d, x, s: [x + 2, 3 - x, x * d.real(), x / 4, -x, x**2, x > 1, x % 3],
    # Paddle's atan2 does not broadcast reliably.
    "atan2": lambda d, x, s: paddle.atan2(x, 1 - x),
    # Paddle 2.6 swaps heaviside's operands if the second has the higher rank.
    "heaviside": lambda d, x, s: paddle.heaviside(x.astype("int32"), d.x(d.narrowed(s), "int32")),
    "equal_all": lambda d, x, s: paddle.equal_all(x, x.abs() if d.flag() else x + 0),
}

ALONG_AXES = {
    "softmax": lambda d, x, s: F.softmax(x * d.pick(1, 30), d.axis(s)),
    "log_softmax": lambda d, x, s: F.log_softmax(x * d.pick(1, 30), d.axis(s)),
    "cumsum": lambda d, x, s: paddle.cumsum(x, d.pick(None, d.axis(s)), d.pick(None, "int32", "int64")),
    "cumprod": lambda d, x, s: paddle.cumprod(x, d.axis(s)),
    "cummax": lambda d, x, s: d.pick(paddle.cummax, paddle.cummin)(x.round(), d.axis(s), d.pick(*INTEGERS)),
    "logcumsumexp": lambda d, x, s: paddle.logcumsumexp(x, d.pick(None, d.axis(s))),
    "dist": lambda d, x, s: paddle.dist(x, x.sin(), d.pick(0, 1, 2, 3.5, *INFINITE_ORDERS)),
    "sum_by_tensor": lambda d, x, s: paddle.sum(x, d.numbers(d.axes(s)), d.pick(None, "float64"), d.flag()),
}

# Not of 0-d tensors, whose norm Paddle gives as 0 or infinity.
NORMS = {
    "normalize": lambda d, x, s: F.normalize(x, d.pick(1, 2), d.axis(s)),
    "p_norm": lambda d, x, s: paddle.linalg.norm(x, d.pick(0, 1, 2, 3, 1.5, *INFINITE_ORDERS), d.axis(s), d.flag()),
    "norm_of_all": lambda d, x, s: paddle.linalg.norm(x, d.pick("fro", 1, 2, *INFINITE_ORDERS[:1]), keepdim=d.flag()),
}

MATRICES = {
    "frobenius_norm": lambda d, x, s: paddle.linalg.norm(x, "fro", d.order(len(s))[:2], d.flag()),
    "nanmedian": lambda d, x, s: paddle.nanmedian(x.log(), d.pick(None, d.axes(s)), d.flag()),
    "median": lambda d, x, s: paddle.median(x, d.axis(s), d.flag()),
    "cosine_similarity": lambda d, x, s: F.cosine_similarity(x, x.sin(), d.axis(s)),
    "renorm": lambda d, x, s: paddle.renorm(x, d.real(1, 3), d.axis(s), d.real(1, 4)),
    "trace": trace,
    "kron": lambda d, x, s: paddle.kron(x, d.x(d.shape(1, 2)).astype(x.dtype)),
    "label_smooth": lambda d, x, s: F.label_smooth(x, d.pick(None, d.x([1, s[-1]]).astype(x.dtype)), d.real(0, 1)),
}

RECIPES = {
    **for_each("abs sign square neg floor ceil trunc frac", unary, NUMBERS, None),
    **for_each("sin cos tan atan sinh cosh asinh tanh erf exp expm1 round sigmoid log_sigmoid i0", unary, FLOATS, None),
    **for_each("relu relu6 hardswish silu swish mish softsign tanhshrink reciprocal", unary, FLOATS, (-8, 8)),
    **for_each("asin acos atanh erfinv", unary, FLOATS, (-1.1, 1.1)),
    **for_each("log log2 log10 log1p sqrt rsqrt acosh lgamma digamma", unary, FLOATS, (-1, 9)),
    **for_each("logical_not", unary, EVERY_DTYPE, (-1, 1)),
    **for_each("bitwise_not", unary, (*INTEGERS, "bool", "int8"), None),
    **for_each("add subtract multiply maximum minimum fmax fmin", binary, NUMBERS, None),
    **for_each("equal not_equal less_than less_equal greater_than greater_equal", binary, EVERY_DTYPE, (-2, 2)),
    **for_each("logical_and logical_or logical_xor", binary, EVERY_DTYPE, (-1, 1)),
    **for_each("bitwise_and bitwise_or bitwise_xor", binary, (*INTEGERS, "bool"), None),
    **for_each("pow", binary, NUMBERS, (0, 4)),
    **for_each("divide remainder floor_divide", division, NUMBERS),
    # Paddle 3.0.0 does not widen the sum of an empty tensor to int64.
    **for_each("sum", reduction, EVERY_DTYPE, 0 if RELEASE == (3, 0) else 0.08),
    **for_each("max min amax amin prod count_nonzero", reduction, NUMBERS, 0),
    **for_each("mean logsumexp std var nansum", reduction, FLOATS, 0),
    **for_each("all any", reduction, ("bool",), 0.08),
    **for_each("inverse linalg.det linalg.slogdet linalg.cholesky linalg.eigvalsh", square_matrices),
    **on_input(FLOATS, (0, 5), ELEMENTWISE, empty=0.08),
    **on_input(NUMBERS, (0, 5), ARITHMETIC, empty=0.08),
    **on_input(FLOATS, (0, 4), ALONG_AXES),
    **on_input(FLOATS, (1, 4), NORMS),
    **on_input(FLOATS, (2, 4), MATRICES),
    **on_input(NUMBERS, (1, 2), {"dot": lambda d, x, s: paddle.dot(x, x + 1)}),
    **on_input(NUMBERS, (0, 4), {"add_n": lambda d, x, s: paddle.add_n([x, x * x, x.abs()][: d.integer(1, 3)])}),
    "cross": lambda d: paddle.cross(d.feed(d.values(s := d.pick([3, 3], [2, 3, 4]))), d.weight(s), d.pick(9, 1)),
    **named(special_values, matmul, products, einsum, solvers, fourier, signal, losses),
}
