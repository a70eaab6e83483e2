"""Programs of about `count` operators, in the shapes that could make loading or planning quadratic.

Each takes float32 inputs of shape [2, 4].
"""

from pir_json import Source, tensor


def deep(source, x, count):
    for _ in range(count // 2):
        x = source.op("tanh", [source.op("add", [x, x])])
    return [x]


def wide(source, x, count):
    """Every branch is alive until the end."""
    branches = [source.op("tanh", [source.op("add", [x, x])]) for _ in range(count // 2)]
    return [source.op("add_n", [source.combine(*branches)], tensor([2, 4]))]


def many_ends(source, x, count):
    return [source.op("tanh", [source.data(f"x{at}", [2, 4])]) for at in range(count // 3)] + [source.op("tanh", [x])]


def integers(source, x, count):
    """Arithmetic that has no SIMD kernel."""
    x = total = source.op("cast", [x], tensor([2, 4], "int64"), dtype="int64")
    for _ in range(count):
        total = source.op("add", [total, x])
    return [total]


def loops(source, x, count):
    turns = source.full(1, "int64")
    for _ in range(count // 10):
        (x,) = source.repeat(turns, lambda _, value: [source.op("tanh", [value])], x)
    return [x]


GRAPHS = (deep, wide, many_ends, integers, loops)


def as_json(graph, count):
    source = Source()
    return source.fetch(*graph(source, source.data("x", [2, 4]), count)).bytes()
