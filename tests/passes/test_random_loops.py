"""Random nests of loops and branches that assign each other's variables, against the same steps in Python."""

import numpy as np
import pytest
from block_programs import Script
from support import noise

import paddle_lite_py as pl

NAMES = "xabc"
DEEPEST = 3


def write_row(s, x, y):
    return s.op("set_value", {"Input": x, "ValueTensor": s.index(y, -1)}, axes=[0], starts=[0], ends=[1])


def last_row(s, x):
    return s.op("slice", {"Input": x}, axes=[0], starts=[-1], ends=[1 << 40])


# Each takes and gives tensors of [rows, 3].
EXPRESSIONS = [
    (lambda s, x, y: x, lambda x, y: x),
    (lambda s, x, y: s.op("tanh", {"X": x}), lambda x, y: np.tanh(x)),
    (lambda s, x, y: s.op("scale", {"X": x}, scale=0.5, bias=0.25), lambda x, y: x / 2 + 0.25),
    (lambda s, x, y: s.binary("elementwise_sub", x, last_row(s, y)), lambda x, y: x - y[-1:]),
    (lambda s, x, y: s.op("concat", {"X": [x, last_row(s, y)]}, axis=0), lambda x, y: np.concatenate([x, y[-1:]])),
    (write_row, lambda x, y: np.concatenate([y[-1:], x[1:]])),
]


def statements(s, random, depth):
    """Adds some to the script, and returns a function that does the same to a dict of values."""
    steps = [statement(s, random, depth) for _ in range(random.integers(1, 5))]
    return lambda values: [step(values) for step in steps]


def expression(s, random):
    write, compute = EXPRESSIONS[random.integers(len(EXPRESSIONS))]
    x, y = random.choice(list(NAMES), 2).tolist()
    return lambda: write(s, x, y), lambda values: compute(values[x], values[y])


def statement(s, random, depth):
    kind, target = random.integers(6 if depth < DEEPEST else 3), NAMES[random.integers(len(NAMES))]
    flag, count = f"flag{random.integers(2)}", f"count{random.integers(2)}"
    if kind == 5:
        with s.repeat(count):
            body = statements(s, random, depth + 1)
        return lambda values: [body(values) for _ in range(values[count].item())]
    if kind == 4:
        with s.when(flag):
            body = statements(s, random, depth + 1)
        return lambda values: values[flag] and body(values)
    (write, compute), (write_other, compute_other) = expression(s, random), expression(s, random)
    if kind == 3:
        s.set(target, s.choose(flag, write, write_other))
        s.set(flag, s.op("logical_not", {"X": flag}))
        return lambda v: v.update({target: (compute if v[flag] else compute_other)(v), flag: ~v[flag]})
    s.set(target, write())
    return lambda values: values.update({target: compute(values)})


@pytest.mark.parametrize("seed", range(300))
def test_loops_and_branches_give_what_python_gives(seed):
    random, s = np.random.default_rng(seed), Script()
    s.input("x", [-1, 3])
    for at in range(2):
        s.input(f"flag{at}", [1], "bool")
        s.input(f"count{at}", [1], "int64")
    for scale, name in enumerate(NAMES[1:], 2):
        s.set(s.declare(name), s.op("scale", {"X": "x"}, scale=float(scale)))
    steps = [statements(s, random, 0) for _ in range(2)]
    outputs = random.choice(list(NAMES), 2).tolist()
    program = s.program(*outputs)
    predictors = [pl.Predictor(program), pl.Predictor(program, optimize=False)]
    for run in range(4):
        feeds = {"x": noise(run % 2 + 1, 3)}
        feeds |= {f"flag{at}": random.random(1) < 0.6 for at in range(2)}
        feeds |= {f"count{at}": random.integers(0, 4, 1) for at in range(2)}
        values = feeds | {name: feeds["x"] * scale for scale, name in enumerate(NAMES[1:], 2)}
        for step in steps:
            step(values)
        for predictor in predictors:
            for name, result in zip(outputs, predictor.run(feeds), strict=True):
                np.testing.assert_allclose(result, values[name], rtol=1e-3, atol=1e-3)
        np.testing.assert_array_equal(feeds["x"], noise(run % 2 + 1, 3))
