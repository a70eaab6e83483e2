import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime_programs import counter, small_network
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py import express as E

IMAGE = noise(2, 3, 8, 8)


def difference():
    a, b = E.input([-1, 2], name="a"), E.input([-1, 2], "int32", name="b")
    return pl.Predictor(E.build(a - b))


def test_feeds_by_name_in_order_or_spread():
    predictor, a, b = difference(), np.array([[5.5, 7]]), np.array([[1, 2]])
    for (result,) in (predictor.run({"b": b, "a": a}), predictor.run([a, b]), predictor.run(a.tolist(), b)):
        assert (result.dtype, result.tolist()) == (np.float32, [[4.5, 5]])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"a": [[1, 2]]}, "input 'b' is missing"),
        ({"a": [[1, 2]], "c": 1}, "no input 'c'"),
        ([[[1, 2]]], "got 1 inputs; the model takes 2"),
        ([[1, 2], [[1, 2]]], r"'a' has shape \[2\].*of rank 2"),
        ([[[1, 2], [3]], [[1, 2]]], "'a' is not an array"),
        ([[["1", "2"]], [[1, 2]]], "expected numbers"),
        ([[[1j, 2]], [[1, 2]]], "is complex"),
        ([np.ones((1, 2), "uint8"), [[1, 2]]], "Normalise the image"),
        ([[[1, 2]], [[1.5, 2]]], "int32 cannot hold"),
        ([[[1, 2]], [[1 << 40, 2]]], "int32 cannot hold"),
        ([pl.LoDTensor([[1, 2]], [[0, 3]]), [[1, 2]]], "1 rows, but its LoD ends at 3"),
        ([np.ones((2, 2)), np.ones((3, 2))], "operator elementwise_sub.*do not broadcast"),
    ],
)
def test_a_bad_feed_is_named_and_the_next_run_works(feeds, message):
    predictor = difference()
    with pytest.raises(pl.Error, match=message):
        predictor.run(feeds)
    assert predictor.run([[3, 3]], [[1, 2]])[0].tolist() == [[2, 1]]


@pytest.mark.parametrize("optimize", [False, True])
def test_outputs_are_the_callers(optimize):
    x, weight = E.input([2000]), E.const(np.ones(2000))
    doubled = x * 2
    views = [x, weight, E.reshape(x, [2, -1]), doubled, doubled, E.reshape(doubled, [2, -1]), doubled[1:], E.shape(x)]
    predictor, fed = pl.Predictor(E.build(views), optimize=optimize), np.full(2000, 3, "float32")
    first, second = predictor.run(fed), predictor.run(fed)
    for at, array in enumerate(first):
        assert not any(np.may_share_memory(array, other) for other in (fed, *first[:at], *second))
        array[...] = -1
    for outputs in (second, predictor.run(fed)):
        assert [np.unique(array).item() for array in outputs] == [3, 1, 3, 6, 6, 6, 6, 2000]


def test_shapes_may_change_and_change_back():
    program = small_network()
    predictor = pl.Predictor(program)
    for shape in [(1, 3, 8, 8), (3, 3, 40, 9), (0, 3, 8, 8), (1, 3, 1, 1), (1, 3, 8, 8)]:
        (expected,) = pl.Predictor(program, optimize=False).run(noise(*shape))
        np.testing.assert_allclose(predictor.run(noise(*shape))[0], expected, atol=1e-4)
        assert expected.shape == (shape[0], 10)


def test_ends_are_chosen_and_ordered_by_name():
    program = small_network()
    scores, hidden = pl.Predictor(program, outputs=["scores", "hidden"]).run(IMAGE)
    assert hidden.shape == (2, 16, 8, 8)
    head = pl.Predictor(program, inputs=["hidden"])
    assert (head.input_names, head.output_names) == (["hidden"], ["scores"])
    np.testing.assert_allclose(head.run(hidden)[0], scores, atol=1e-5)
    np.testing.assert_allclose(pl.Predictor(program).run(IMAGE)[0], scores, atol=1e-5)


def test_an_unknown_operator_that_is_pruned_does_no_harm():
    builder = Builder()
    kept = builder.op("relu", {"X": builder.input("x", [1])})
    assert pl.Predictor(builder.program(builder.op("exotic", {"X": kept})), outputs=kept).run(np.ones(1))[0] == 1


def test_a_clone_shares_packed_weights_and_outlives_its_parent():
    weights = noise(1024, 1024)
    parent = pl.Predictor(E.build(E.linear(E.input([1, 1024]), weights)))
    (expected,) = parent.run(weights[:1])
    tracemalloc.start()
    try:
        clone = parent.clone()
        clone.run(weights[:1])
        assert tracemalloc.get_traced_memory()[1] < 0.1 * weights.nbytes
    finally:
        tracemalloc.stop()
    unused = clone.clone()
    del parent, clone
    gc.collect()
    np.testing.assert_array_equal(unused.run(weights[:1])[0], expected)


@pytest.mark.parametrize("cloned", [False, True])
def test_threads_do_not_disturb_one_another(cloned):
    program = small_network()
    images = [noise(1, 3, 16 + at, 24) for at in range(8)]
    expected = [pl.Predictor(program).run(image)[0] for image in images]
    shared = pl.Predictor(program)

    def work(at):
        predictor = shared.clone() if cloned and at else shared
        return all(np.array_equal(predictor.run(images[at])[0], expected[at]) for _ in range(50))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_a_clone_runs_while_its_parent_is_busy():
    parent = pl.Predictor(small_network())
    with parent._lock:
        assert parent.clone().run(IMAGE)[0].shape == (2, 10)


@pytest.mark.parametrize("optimize", [False, True])
def test_each_clone_has_its_own_state(optimize):
    program = counter()
    parent = pl.Predictor(program, optimize=optimize)
    assert [parent.run(np.zeros(1))[0].item() for _ in range(3)] == [0, 1, 2]
    for fresh in (parent.clone(), pl.Predictor(program)):
        assert [fresh.run(np.zeros(1))[0].item() for _ in range(2)] == [0, 1]


def test_predictors_of_a_hand_written_program_leave_its_scope_alone():
    builder = Builder()
    builder.block.append_op("sign", {"X": builder.input("x", [1])}, {"Out": "undeclared"})
    program = builder.program("undeclared")
    program.scope.var("x").get_tensor().set([-5.0])
    pl.Executor(program).run_block(0)
    assert pl.Predictor(program).run(np.ones(1))[0] == 1
    assert np.asarray(program.scope.find_var("undeclared").get_tensor()) == -1


def test_two_outputs_that_a_python_operator_passes_on_are_apart(monkeypatch):
    class Twice(pl.ops.Operator):
        def compute(self):
            self.set_outputs("Out", [self.input("X")] * 2)

    monkeypatch.setitem(pl.ops.registry, "twice", Twice)
    builder = Builder()
    names = [builder.declare(), builder.declare()]
    builder.block.append_op("twice", {"X": builder.op("relu", {"X": builder.input("x", [3])})}, {"Out": names})
    assert not np.shares_memory(*pl.Predictor(builder.program(*names)).run(noise(3)))
