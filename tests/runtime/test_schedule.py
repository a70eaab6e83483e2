"""Planned runs against operator-by-operator ones, where names are reused and values cross segments."""

import weakref

import numpy as np
import pytest
from runtime_programs import doubling_loop
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py import express as E


@pytest.mark.parametrize("optimize", [False, True])
def test_a_loop_takes_any_number_of_turns_on_any_shape(optimize):
    predictor = pl.Predictor(doubling_loop(), optimize=optimize)
    for size, turns in [(2, 3), (2, 0), (3000, 1), (1, 5)]:
        x = noise(size)
        np.testing.assert_array_equal(predictor.run(x, [turns])[0], x * 2**turns)


# Compiled operators, views, NumPy operators and shape arithmetic. Each takes and gives [N, 4] tensors.
STEPS = [
    ("elementwise_add", lambda a, b: {"X": a, "Y": b}, {}, lambda a, b: a + b),
    ("elementwise_max", lambda a, b: {"X": a, "Y": b}, {}, np.maximum),
    ("sum", lambda a, b: {"X": [a, b, a]}, {}, lambda a, b: a + b + a),
    ("scale", lambda a, b: {"X": a}, {"scale": -0.5, "bias": 1.0}, lambda a, b: 1 - a / 2),
    ("tanh", lambda a, b: {"X": a}, {}, lambda a, b: np.tanh(a)),
    ("assign", lambda a, b: {"X": a}, {}, lambda a, b: a),
    ("reshape2", lambda a, b: {"X": a}, {"shape": [-1, 4]}, lambda a, b: a),
    ("flip", lambda a, b: {"X": a}, {"axis": [1]}, lambda a, b: a[:, ::-1]),
    ("fill_any_like", lambda a, b: {"X": a}, {"value": 2.0}, lambda a, b: np.full_like(a, 2)),
]


@pytest.mark.parametrize("seed", range(150))
def test_random_programs_that_reuse_names(seed):
    random, builder = np.random.default_rng(seed), Builder()
    names = [builder.input("x", [-1, 4]), *(builder.declare(name) for name in "abc")]
    written, steps = ["x"], []
    for _ in range(14):
        op_type, slots, attrs, function = STEPS[random.integers(len(STEPS))]
        first, second, target = (str(random.choice(each)) for each in (written, written, names))
        builder.block.append_op(op_type, slots(first, second), {"Out": target}, **attrs)
        steps.append((function, first, second, target))
        written.append(target)
    outputs = [written[-1], str(random.choice(written))]
    program = builder.program(*outputs)
    predictors = [pl.Predictor(program), pl.Predictor(program, optimize=False), pl.Predictor(program, inputs="x")]
    for run, rows in enumerate((3, 3, 300)):
        x = noise(rows, 4, seed=run)
        values = {"x": x.copy()}
        for function, first, second, target in steps:
            values[target] = function(values[first], values[second])
        for predictor in predictors:
            for name, result in zip(outputs, predictor.run(x), strict=True):
                np.testing.assert_allclose(result, values[name], rtol=1e-4, atol=1e-4)
        np.testing.assert_array_equal(x, noise(rows, 4, seed=run))


def test_a_shape_computed_from_data_is_followed_on_each_run():
    x = E.input([12])
    rows = E.reshape(x.max().astype("int32"), [1])
    predictor = pl.Predictor(E.build(E.relu(E.reshape(x * 2, E.concat([rows, [-1]])))))
    assert [predictor.run(np.full(12, size))[0].shape for size in (2, 3, 2)] == [(2, 6), (3, 4), (2, 6)]


def test_an_operator_without_a_kernel_for_the_dtype_runs_by_itself():
    builder = Builder()
    x = builder.input("x", [2], "float64")
    predictor = pl.Predictor(builder.program(builder.op("relu", {"X": builder.op("sum", {"X": [x, x]})})))
    for _ in range(2):
        (result,) = predictor.run(np.array([-1, 1 + 1e-12]))
        assert (result.dtype, result.tolist()) == (np.float64, [0, 2 + 2e-12])


def test_a_value_is_freed_after_its_last_reader(monkeypatch):
    made, alive = [], []

    class Tracked(pl.ops.Operator):
        def compute(self):
            alive.append(sum(each() is not None for each in made))
            result = self.input("X") + 1
            made.append(weakref.ref(result))
            self.set_output("Out", result)

    monkeypatch.setitem(pl.ops.registry, "tracked", Tracked)
    builder = Builder()
    name = builder.input("x", [1])
    for _ in range(5):
        name = builder.op("tracked", {"X": name})
    predictor, fed = pl.Predictor(builder.program(name)), np.zeros(1, "float32")
    assert predictor.run(fed)[0] == 5
    assert alive == [0, 1, 1, 1, 1]
    watched = weakref.ref(fed)
    del fed
    assert watched() is None
