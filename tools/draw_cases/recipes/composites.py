"""Functions that Paddle's front end builds from several operators, and that differ most between its versions."""

import paddle
import paddle.nn.functional as F
from paddle import nn

from ..draw import FLOATS, Draw, Tensor
from ._tables import for_each, named, on_input
from .layers import image
from .maths import binary, unary


def transformer(d: Draw) -> Tensor:
    heads, steps = d.integer(1, 3), d.integer(1, 9)
    width = heads * d.integer(2, 9)
    options = {"activation": d.pick("relu", "gelu"), "normalize_before": d.flag()}
    layer = nn.TransformerEncoderLayer(width, heads, d.width(), **options)
    layer.eval()
    return layer(d.x([2, steps, width]), d.x([2, 1, 1, steps]) if d.flag() else None)


def cell(d: Draw) -> Tensor:
    inner = d.width()
    return d.pick(nn.LSTMCell, nn.GRUCell, nn.SimpleRNNCell)(inner, d.width())(d.x([d.integer(1, 4), inner]))


def empty_batch(d: Draw) -> Tensor:
    """What a detector's later stages see when nothing was found."""
    rows = d.feed(d.values([3, 4, 6, 6]))[d.feed([False] * 3)]
    return d.pick(
        lambda: F.linear(rows.flatten(1), d.weight([144, 5]), d.weight([5])),
        lambda: F.relu(F.conv2d(rows, d.weight([5, 4, 3, 3]))),
        lambda: F.softmax(rows, 1) * 2,
        lambda: paddle.concat([rows, rows.transpose([0, 1, 3, 2])], 1),
        lambda: rows[:, 1:3].unsqueeze(1).astype("int64"),
    )()


def large_convolution(d: Draw) -> Tensor:
    """Big enough to be cut into tiles and shared between threads."""
    inner, outer, size = d.integer(1, 140), d.integer(1, 140), d.pick(1, 3, 3, 7)
    groups = d.pick(1, 1, inner)
    weight = d.weight([outer if groups == 1 else inner, inner // groups, size, size])
    return F.conv2d(image(d, 2, inner, "NCHW", 22), weight, None, d.integer(1, 2), size // 2, groups=groups)


def large_matmul(d: Draw) -> Tensor:
    m, k, n = (d.pick(1, d.integer(2, 90), d.integer(90, 700)) for _ in range(3))
    return paddle.matmul(d.x([m, k]), d.weight([n, k] if (flip := d.flag()) else [k, n]), transpose_y=flip)


ON_MATRICES = {
    "chunk": lambda d, x, s: paddle.chunk(paddle.concat([x, -x], -1), 2, -1),
    "diff": lambda d, x, s: paddle.diff(paddle.concat([x, x * x]), axis=0),
    "diagflat": lambda d, x, s: paddle.diagflat(x[0], d.integer(-1, 1)),
    "glu": lambda d, x, s: F.glu(paddle.concat([x, x.sin()], axis := d.axis(s)), axis),
    "inner": lambda d, x, s: paddle.inner(x, x),
    "moveaxis": lambda d, x, s: paddle.moveaxis(x, d.axis(s), d.axis(s)),
    "rot90": lambda d, x, s: paddle.rot90(x, d.integer(-3, 3), d.order(len(s))[:2]),
    "tensordot": lambda d, x, s: paddle.tensordot(x, x, [[0], [0]]),
    "cdist": lambda d, x, s: paddle.cdist(x, x + 1, d.pick(1.0, 2.0)),
    "pairwise_distance": lambda d, x, s: F.pairwise_distance(x.flatten(1), x.flatten(1).sin(), d.pick(1.0, 2.0)),
    "quantile": lambda d, x, s: paddle.quantile(x, d.real(0, 1), d.axis(s), d.flag()),
    "bucketize": lambda d, x, s: paddle.bucketize(x, d.feed([-1, 0, 2]).astype(x.dtype), d.flag(), d.flag()),
    "take": lambda d, x, s: paddle.take(x, d.index([4], 50), d.pick("wrap", "clip")),
    "index_fill": lambda d, x, s: paddle.index_fill(x, d.index([2], s[-1]), len(s) - 1, d.real()),
    "scatter_nd": lambda d, x, s: paddle.scatter_nd(d.index([s[0], 1], 4), x, [4, *s[1:]]),
    "unflatten": lambda d, x, s: paddle.unflatten(x, -1, [1, -1]),
    "zeros_and_ones": lambda d, x, s: [paddle.zeros(paddle.shape(x)), paddle.ones([paddle.shape(x)[0], 2], "int64")],
    # Whole numbers, because Paddle 2.6 truncates to float16 where Paddle 3 rounds.
    "half_precision": lambda d, x, s: (x * 99).round().astype("float16").transpose(d.order(len(s))).astype("float32"),
    "mixed_dtypes": lambda d, x, s: [(x > 0).astype("int64") * 2.5, x.astype("int32") / 2, (x > 0) & ~(x > 1)],
    "regression_losses": lambda d, x, s: [loss(x, x.sin()) for loss in (F.mse_loss, F.l1_loss)],
}

RECIPES = {
    **for_each("deg2rad sgn angle conj clone", unary, FLOATS, None),
    **for_each("logaddexp hypot", binary, FLOATS, None),
    # Paddle 2.6 does not broadcast these operands.
    "nextafter": lambda d: paddle.nextafter(d.x(shape := d.shape()), d.x(shape)),
    **on_input(FLOATS, (2, 4), ON_MATRICES),
    **named(transformer, cell, empty_batch, large_convolution, large_matmul),
}
