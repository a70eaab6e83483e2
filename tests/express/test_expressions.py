import tracemalloc

import numpy as np
import pytest
from express_examples import EXAMPLES, FILTER, N, X, assert_matches, inputs
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py.express.graph import Operation


@pytest.fixture
def computed(monkeypatch):
    """The types of the operators that have been computed on real values."""
    types, compute = [], Operation.compute

    def recording(node, arguments):
        types.append(node.fragment.ops[0].type)
        return compute(node, arguments)

    monkeypatch.setattr(Operation, "compute", recording)
    return types


@pytest.mark.parametrize("name", EXAMPLES)
def test_shape_comes_before_any_value_and_read_matches_numpy(name):
    x, n = inputs()
    y = EXAMPLES[name][0](x, n)
    shape, dtype = y.shape, y.dtype
    x.write(X)
    n.write(N)
    assert_matches(y.read(), name)
    assert (shape, dtype) == (X.shape if y.layout == "NC4HW4" else y.read().shape, y.read().dtype)


@pytest.mark.parametrize("batch", [2, -1])
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_built_and_saved_program_matches_numpy(name, batch):
    x, n = inputs(batch)
    program = E.build(EXAMPLES[name][0](x, n), [x, n])
    for each in (program, pl.Loader().load_bytes(*program.to_bytes())):
        assert_matches(pl.Predictor(each).run(X, N)[0], name)


def test_only_what_is_stale_is_computed(computed):
    a, b = E.input([40]), E.input([40])
    y = E.exp(a) + E.tanh(b)
    a.write(np.zeros(40))
    b.write(np.zeros(40))
    assert (y.shape, y.dtype, computed) == ((40,), np.float32, [])
    assert y.read().tolist() == y.read().tolist() == [1] * 40
    assert computed == ["exp", "tanh", "elementwise_add"]
    b.write(np.full(40, 99))
    assert y.read().tolist() == [2] * 40
    assert computed[3:] == ["tanh", "elementwise_add"]


def test_the_shape_of_a_huge_tensor_takes_no_memory():
    tracemalloc.start()
    try:
        assert E.relu(E.conv2d(E.input((16, 3, 1024, 1024)), FILTER) + 1).shape == (16, 6, 1022, 1022)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_arrays_are_copied_in_and_out():
    fed, weights = np.ones(3, "float32"), np.ones(3, "float32")
    x = E.input([3])
    x.write(fed)
    y = E.reshape(x, [3]) + E.const(weights)
    fed[:] = weights[:] = 0
    y.read()[:] = 0
    assert y.read().tolist() == [2, 2, 2]


def test_open_dimensions_follow_what_is_written(computed):
    x = E.input([None, 3, -1, 16])
    y = E.conv2d(x, FILTER, stride=2, padding=1)
    assert y.shape == (-1, 6, -1, 8)
    x.write(noise(5, 3, 10, 16))
    assert (y.shape, computed) == ((5, 6, 5, 8), [])
    assert E.build(y.named("y")).origin_program.blocks[0].find_var("y").shape == (-1, 6, -1, 8)


def test_a_shape_that_depends_on_values_is_not_guessed():
    x = E.input([30])
    found = E.op("where_index", {"Condition": x > 0}) + 1
    assert (found.shape, found.dtype) == ((-1, 1), np.int64)
    x.write(np.arange(30) - 26)
    assert found.shape == (3, 1)
    assert pl.Predictor(E.build(found)).run(np.ones(30))[0].shape == (30, 1)


def test_an_operator_that_refuses_zeros_still_builds():
    x = E.input([5, 5])
    inverse = E.op("inverse", {"Input": x}, "Output")
    np.testing.assert_allclose(pl.Predictor(E.build(inverse)).run(np.eye(5) * 4)[0], np.eye(5) / 4)
    x.write(np.eye(5))
    assert inverse.shape == (5, 5)


def test_a_random_value_is_drawn_once_for_all_its_readers():
    drawn = E.op("uniform_random", shape=[50], min=0.0, max=1.0, dtype=5)
    np.testing.assert_array_equal((drawn * 2).read(), drawn.read() * 2)


def test_lod_is_kept():
    words = E.input([3, 1], lod_level=1)
    assert E.op("sequence_pool", {"X": words}, pooltype="SUM").shape == (-1, 1)
    words.write(pl.LoDTensor([[1], [2], [4]], [[0, 2, 3]]))
    assert (words * 2).read_tensor().lod() == [[0, 2, 3]]
    assert E.op("sequence_pool", {"X": words}, pooltype="SUM").read().tolist() == [[3], [4]]


def test_a_long_chain_needs_no_recursion():
    x = y = E.input([1])
    for _ in range(1500):
        y = -y
    x.write([3])
    assert pl.Predictor(E.build(y)).run(np.array([3]))[0] == y.read() == 3


def test_names_are_kept_and_the_rest_are_made_unique():
    first, second = E.input([1]), E.input([1], name="input_0")
    hidden = E.relu(second).named("relu")
    program = E.build([E.relu(hidden) - first, second])
    assert program.origin_program.input_names == ["input_0_1", "input_0"]
    assert program.origin_program.output_names == ["output_0", "input_0"]
    assert pl.Predictor(program, outputs="relu").run(np.array([-1]))[0] == 0
    assert repr(hidden) == "<Expr relu: float32[1] NCHW>"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: (x + 1).read(), "input 'x' has not been written"),
        (lambda x: x.write(np.zeros(4)), r"'x' has shape \[4\]; the model expects \[2, 30\]"),
        (lambda x: (x + 1).write(1), "only an input"),
        (lambda x: (x + np.zeros(4)).shape, "do not broadcast"),
        (lambda x: E.build(E.relu(x + np.zeros(4))), "do not broadcast"),
        (lambda x: E.reshape(x, [7, -1]).shape, "cannot take shape"),
        (lambda x: E.reshape(x, E.const([1.0])), "int32 or int64"),
        (lambda x: E.reshape(x, [1.5]), "whole numbers"),
        (lambda x: E.add_n([x, x, x[:1]]).shape, r"input 2 .* has shape \[1, 30\]"),
        (lambda x: E.op("no_such", {"X": x}), "unknown operator: no_such"),
        (lambda x: E.op("scale", {"X": x}, scale=x), "input slot"),
        (lambda x: E.op("sign", {"X": [1.0]}, "Y").read(), "does not set an output Y"),
        (lambda x: E.conv2d(x, FILTER, padding="full"), "padding_algorithm"),
        (lambda x: E.build([E.relu(x).named("x")]), "two expressions are named 'x'"),
        (lambda x: E.build(x + 1, []), "also need input 'x'"),
        (lambda x: E.build(x, [x + 1]), "must come from input"),
        (lambda x: E.build([np.zeros(1)]), "must be an expression"),
        (lambda x: E.input([-2]), "a dimension is a size"),
        (lambda x: E.input([2], "text"), "not a data type"),
        (lambda x: x + "1", "expected numbers"),
        (lambda x: x.astype("uint8") + 300, "does not fit in uint8"),
        (lambda x: x[2], "out of range"),
        (lambda x: x[0, 0, 0], "too many"),
        (lambda x: x[[0, 1]], "use gather"),
        (lambda x: bool(x > 0), "no truth value"),
        (lambda x: (x + 1).once(), "depends on an input"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(pl.Error, match=message):
        mistake(E.input([2, 30], name="x"))
