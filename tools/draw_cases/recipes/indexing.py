"""Reading and writing by index, sorting and counting."""

from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F

from ..draw import FLOATS, INTEGERS, NUMBERS, PADDLE_3, Draw, Tensor
from ._tables import named, on_input, resized


def like(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    return d.feed(d.values(shape) * 3).astype(x.dtype)


def coordinates(d: Draw, shape: list[int]) -> np.ndarray:
    batch = d.shape(0, 2)
    return np.stack([d.values(batch, "int64", (0, size - 1)) for size in shape[: d.integer(1, len(shape))]], -1)


def basic_key(d: Draw, shape: list[int]) -> tuple[Any, ...]:
    """Integers, slices and new axes, as between square brackets."""
    key: list[Any] = []
    for size in shape[: d.integer(1, len(shape))]:
        start, end = sorted(d.order(size + 1)[:2])
        forward = slice(d.pick(None, start, start - size), d.pick(None, end, size + 3), d.pick(None, 1, 2, 3))
        backward = slice(d.pick(None, end - 1), None, d.pick(-1, -2))
        key += [None] * d.flag(0.1) + [d.pick(d.integer(-size, size - 1), slice(None), forward, forward, backward)]
    return tuple(key)


def assigned(x: Tensor, key: Any, value: Any) -> Tensor:
    if hasattr(paddle.static, "setitem"):
        return paddle.static.setitem(x, key, value)
    x[key] = value
    return x


def setitem(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    key = basic_key(d, shape)
    value = d.integer(-9, 9) if d.flag() else like(d, x, d.narrowed(np.empty(shape)[key].shape))
    return assigned(x + 0, key, value)


def setitem_by_tensor(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    start = d.integer(0, shape[0] - 1)
    position, rows = d.feed(start, "int32"), d.feed(d.order(shape[0])[:2], "int64")
    return assigned(x + 0, d.pick(position, slice(position, None), rows, x > 0), d.integer(-9, 9))


def getitem_by_tensor(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    first, last = d.index([3], shape[0]), d.index([3], shape[-1])
    mask = d.feed(d.values(shape[: d.integer(1, len(shape))], "bool"))
    between = (slice(None),) * (len(shape) - 2)
    return x[
        d.pick(
            first,
            (slice(None), *between, last),
            (first, *between, last),
            mask,
            d.index([], shape[0]),
            d.index([2, 2], shape[0]),
        )
    ]


def gather(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    axis = d.axis(shape) if PADDLE_3 else d.integer(0, len(shape) - 1)
    # Paddle's result has a wrong shape for a negative axis in 2.6, and for an empty index on a later axis in 3.
    index_shape = d.shape(0, 1, empty=0.3 if axis == 0 or not PADDLE_3 else 0)
    return paddle.gather(x, d.index(index_shape, shape[axis]), d.number(axis))


def scatter(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    count = d.integer(1, 6)
    return paddle.scatter(x, d.index([count], shape[0]), like(d, x, [count, *shape[1:]]), d.flag())


def scatter_nd_add(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    index = coordinates(d, shape)
    return paddle.scatter_nd_add(x, d.feed(index), like(d, x, [*index.shape[:-1], *shape[index.shape[-1] :]]))


def index_add(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    axis, count = d.axis(shape), d.integer(1, 5)
    return paddle.index_add(x, d.index([count], shape[axis]), axis, like(d, x, resized(shape, axis, count)))


def index_put(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    depth, count = d.integer(1, len(shape)), d.integer(1, 5)
    indices = [d.feed(d.values([count], "int64", (-size, size - 1))) for size in shape[:depth]]
    return paddle.index_put(x, indices, like(d, x, d.narrowed([count, *shape[depth:]])), d.flag())


def along_axis(d: Draw, x: Tensor, shape: list[int]) -> list[Tensor]:
    axis = d.axis(shape)
    index_shape = resized(shape, axis, d.integer(1, shape[axis]))
    index, reduce = d.index(index_shape, shape[axis]), d.pick("assign", "add", "mul")
    return [
        paddle.take_along_axis(x, index, axis),
        paddle.put_along_axis(x, index, like(d, x, index_shape), axis, reduce),
    ]


def ordering(d: Draw) -> list[Tensor]:
    shape = d.pick(d.shape(0, 4), [d.integer(1, 3), d.integer(100, 900)])
    x, axis = d.distinct(shape, d.pick(*NUMBERS)), d.axis(shape)
    k = d.integer(1, min(shape[axis], 40)) if shape else 1
    return [
        paddle.topk(x, d.number(k), axis, d.flag()),
        paddle.kthvalue(x, k, axis, d.flag()),
        paddle.argsort(x, axis, d.flag()),
        paddle.sort(x, axis, d.flag()),
    ]


def arg_extreme(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    axis = None if d.flag(0.3) else d.number(d.axis(shape))
    return d.pick(paddle.argmax, paddle.argmin)(x, axis, d.flag(), d.pick(*INTEGERS))


def unique(d: Draw) -> list[Tensor]:
    shape = d.shape(1, 3)
    x, axis = d.feed(d.values(shape, "int64", (0, 2)), d.pick(*NUMBERS)), d.pick(None, d.integer(0, len(shape) - 1))
    # Of equal rows, Paddle gives the position of any, and not of the first.
    with_positions = d.flag() and axis is None
    return [
        paddle.unique(x, with_positions, d.flag(), d.flag(), axis, d.pick(*INTEGERS)),
        paddle.unique_consecutive(x, d.flag(), d.flag(), axis, d.pick(*INTEGERS)),
    ]


def searchsorted(d: Draw) -> Tensor:
    batch, dtype = d.shape(0, 2), d.pick(*NUMBERS)
    sequences = d.feed(np.sort(d.values([*batch, d.integer(1, 9)], dtype)))
    return paddle.searchsorted(sequences, d.x([*batch, 4] if batch else d.shape(), dtype), d.flag(), d.flag())


def embedding(d: Draw) -> Tensor:
    rows = d.integer(2, 9)
    return F.embedding(d.index(d.shape(1, 3), rows), d.weight([rows, d.width()], d.pick(*FLOATS)), d.pick(None, 0, -1))


def segments(d: Draw, x: Tensor, shape: list[int]) -> Tensor:
    pool = getattr(paddle.geometric, f"segment_{d.pick('sum', 'mean', 'max', 'min')}")
    return pool(x, d.feed(np.sort(d.values(shape[:1], "int64", (0, 4)))))


INDEXED = {
    **named(setitem, setitem_by_tensor, getitem_by_tensor, scatter, scatter_nd_add, index_add, index_put, along_axis),
    "getitem": lambda d, x, s: x[basic_key(d, s)],
    **named(gather),
    "gather_nd": lambda d, x, s: paddle.gather_nd(x, d.feed(coordinates(d, s))),
    "index_select": lambda d, x, s: paddle.index_select(x, d.index(d.shape(1, 1), s[axis := d.axis(s)]), axis),
    "masked_select": lambda d, x, s: paddle.masked_select(x, d.x(s, "bool")),
    "masked_fill": lambda d, x, s: paddle.masked_fill(x, d.feed(d.values(d.narrowed(s), "bool")), d.integer(-9, 9)),
    "where": lambda d, x, s: paddle.where(d.x(d.narrowed(s), "bool"), x, like(d, x, d.narrowed(s))),
    "nonzero": lambda d, x, s: paddle.nonzero(x > d.integer(0, 3), d.flag()),
    "histogram": lambda d, x, s: paddle.histogram(x, d.integer(1, 9), *d.pick((0, 0), (-2, 3))),
}

MATRICES = {
    "index_sample": lambda d, x, s: paddle.index_sample(x, d.index([s[0], d.integer(1, 5)], s[1])),
    "multiplex": lambda d, x, s: paddle.multiplex([x, x + 1, -x], d.x([s[0], 1], "int32", (0, 2))),
}

RECIPES = {
    **on_input(NUMBERS, (1, 4), INDEXED),
    **on_input(NUMBERS, (2, 2), MATRICES),
    **on_input(NUMBERS, (0, 4), named(arg_extreme)),
    **on_input(FLOATS, (1, 3), named(segments)),
    **named(ordering, unique, searchsorted, embedding),
    # Paddle's sort keeps ties in order only up to 16 elements.
    "mode": lambda d: paddle.mode(d.x(s := d.integers(3, 1, 9), "int64", (0, 3)), d.axis(s), d.flag()),
    "one_hot": lambda d: F.one_hot(d.index(d.shape(0, 3), 5), d.number(d.integer(5, 9))),
    "bincount": lambda d: paddle.bincount(d.index([9], 6), d.pick(None, d.x([9], d.pick(*NUMBERS))), d.integer(0, 9)),
    "shard_index": lambda d: paddle.shard_index(d.index([6, 1], 20), 20, 3, d.integer(0, 2), d.integer(-3, -1)),
}
