"""paddle.jit.load, load_inference_model and their Fluid forms, as their users call them."""

import sys

import numpy as np
import pytest
from model_files import op, params, pdmodel
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py.compat import environment
from paddle_lite_py.compat.finder import Finder

A, B = noise(4, 3), noise(4, 3, seed=1)
D, Y = A - B, (A - B) * np.float32([1, 2, 3])


@pytest.fixture
def paddle(monkeypatch):
    """Our `paddle`, for one test."""
    monkeypatch.setattr(sys, "meta_path", [Finder(), *sys.meta_path])
    monkeypatch.setattr(environment, "_flags", {"FLAGS_enable_pir_api": True})
    earlier = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "paddle"}
    yield __import__("paddle")
    for name in list(sys.modules):
        if name.partition(".")[0] == "paddle":
            del sys.modules[name]
    sys.modules.update(earlier)


@pytest.fixture
def prefix(model):
    return str(model[0].with_suffix(""))


def assert_close(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-6)


def test_a_loaded_layer_is_called_by_position_or_name(paddle, prefix):
    layer = paddle.jit.load(prefix)
    layer.eval()
    assert isinstance(layer, paddle.nn.Layer) and not layer.training
    a, b = paddle.to_tensor(A), paddle.to_tensor(B)
    with paddle.no_grad():
        for results in (layer(a, b), layer.forward(A, B), layer(b=b, a=a), layer(a, b=b)):
            assert type(results) is list
            assert_close([result.numpy() for result in results], [D, Y])
    with pytest.raises(pl.Error, match="'a' is given by position and by name"):
        layer(a, a=a)
    with pytest.raises(pl.Error, match="takes 2"):
        layer(a)
    with pytest.raises(pl.Error, match=r"train is not available.*pl\.Predictor"):
        layer.train()


def test_other_exported_methods_and_a_lone_output(paddle, prefix):
    E.build((E.input([-1, 3], name="x") * 2).named("y")).save(f"{prefix}.double.pdmodel")
    layer = paddle.jit.load(prefix)
    result = layer.double(A)
    assert isinstance(result, paddle.Tensor) and result.shape == [4, 3]
    np.testing.assert_array_equal(result.numpy(), 2 * A)
    assert not hasattr(layer, "triple")


def test_each_way_to_name_the_files(paddle, model, prefix):
    executor, folder = paddle.static.Executor(paddle.CPUPlace()), model[0].parent
    static, fluid = paddle.static.load_inference_model, paddle.fluid.io.load_inference_model
    names = {"model_filename": model[0].name, "params_filename": model[1].name}
    loaded = [
        static(prefix, executor),
        static(path_prefix=folder, executor=executor, **names),
        static(folder, executor, model_filename="inference", params_filename="inference"),
        static(None, executor, model_filename=model[0].read_bytes(), params_filename=model[1].read_bytes()),
    ]
    for path in (prefix, folder):
        assert_close(paddle.jit.load(path, **names)(A, B), [D, Y])
    model[0].rename(folder / "__model__")
    model[1].rename(folder / "weights")
    loaded.append(fluid(dirname=folder, executor=executor, params_filename="weights"))
    loaded.append(fluid(folder, executor, "elsewhere/__model__", "elsewhere/weights"))
    (folder / "weights").rename(folder / "w")
    loaded.append(fluid(folder, executor))
    for program, inputs, outputs in loaded:
        assert inputs == ["a", "b"]
        assert_close(executor.run(program, {"a": A, "b": B}, outputs), [D, Y])
    with pytest.raises(pl.Error, match="absent: no such"):
        fluid(folder, executor, "absent")
    with pytest.raises(pl.Error, match="as bytes"):
        static(None, executor, model_filename="__model__")


def test_the_forms_of_feed_and_fetch(paddle, prefix):
    executor, feed = paddle.static.Executor(), {"b": B, "a": A.tolist()}
    assert executor.run(paddle.static.default_startup_program()) == []
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, _, (d, y) = paddle.static.load_inference_model(prefix, executor)
    assert (y.name, program.global_block().var("a").shape) == ("y", (-1, 3))
    for fetch_list, expected in (([y, "d"], [Y, D]), (y, [Y]), ([[d, y]], [D, Y]), (None, [D, Y]), ([y, y], [Y, Y])):
        assert_close(executor.run(program, feed, fetch_list), expected)
    assert_close(executor.run(paddle.static.CompiledProgram(program.clone(for_test=True)), [feed], [y]), [Y])
    with pytest.warns(UserWarning, match="'label'.* ignored"):
        assert_close(executor.run(program, feed | {"label": 1}, [y]), [Y])
    for bad_feed, fetch_list, words in (({"a": A}, y, "'b' is missing"), (A, y, "is a dict"), (feed, [3], "got a int")):
        with pytest.raises(pl.Error, match=words):
            executor.run(program, bad_feed, fetch_list)


def test_a_variable_from_the_middle_needs_only_its_own_inputs(paddle):
    weights = {"w": np.float32([1, 2, 3])}
    ops = [
        op("elementwise_mul", {"X": "a", "Y": "w"}, {"Out": "middle"}, axis=-1),
        op("elementwise_add", {"X": "middle", "Y": "b"}, {"Out": "y"}, axis=-1),
    ]
    contents = pdmodel(ops, {"a": [-1, 3], "b": [-1, 3]}, ["y"], weights), params(weights)
    executor = paddle.fluid.Executor(paddle.fluid.CPUPlace())
    program, _, _ = paddle.fluid.io.load_inference_model(None, executor, *contents)
    for feed in ({"a": A}, {"a": A, "b": B}):
        assert_close(executor.run(program, feed, ["w", "middle"]), [weights["w"], A * weights["w"]])
    with pytest.raises(pl.Error, match="no variable 'midle'"):
        executor.run(program, {"a": A}, ["midle"])


def test_sequences_go_in_and_come_out(paddle, tmp_path):
    E.build((E.input([-1, 1], name="x", lod_level=1) * [2.0]).named("y")).save(tmp_path)
    fluid, place = paddle.fluid, paddle.fluid.CPUPlace()
    executor = fluid.Executor(place)
    program, inputs, outputs = fluid.io.load_inference_model(tmp_path, executor)
    rows, by_hand = np.float32([[1], [2], [3]]), fluid.LoDTensor()
    by_hand.set(rows, place)
    by_hand.set_recursive_sequence_lengths([[1, 2]])
    for tensor in (
        by_hand,
        fluid.create_lod_tensor(rows, [[1, 2]], place),
        fluid.create_lod_tensor([[1], [2, 3]], [[1, 2]], place),
        fluid.DataFeeder(inputs, place, program).feed([([1],), ([2, 3],)])["x"],
    ):
        (result,) = executor.run(program, {"x": tensor}, outputs, return_numpy=False)
        assert (result.lod(), result.recursive_sequence_lengths()) == ([[0, 1, 3]], [[1, 2]])
        assert np.array(result).tolist() == [[2], [4], [6]]
    with pytest.raises(pl.Error, match="return_numpy=False"):
        executor.run(program, {"x": by_hand}, outputs)
    for data, lengths, words in ((rows, [[1, 1]], "add up to 2"), ([[1, 2], [3]], [[1, 2]], "have lengths")):
        with pytest.raises(pl.Error, match=words):
            fluid.create_lod_tensor(data, lengths, place)


def test_paddles_predictor_gives_tensors_for_tensors(paddle, model):
    config = paddle.inference.Config(model[0].parent, "inference")
    for predictor in (paddle.inference.create_predictor(config), paddle.inference.PredictorPool(config, 2).retrieve(1)):
        results = predictor.run([paddle.to_tensor(A), paddle.to_tensor(B)])
        assert_close([result.numpy() for result in results], [D, Y])
        assert type(predictor.run([A, B])[0]) is np.ndarray


@pytest.mark.parametrize(
    ("data", "dtype"),
    [(1, "int64"), (1.5, "float32"), ([True], "bool"), (np.float64([1]), "float64"), ([np.float64([1])], "float32")],
)
def test_to_tensor_chooses_paddles_dtype(paddle, data, dtype):
    assert paddle.to_tensor(data).dtype == getattr(paddle, dtype)
    assert paddle.to_tensor(data, "int32").numpy().dtype == np.int32


def test_tensors_own_their_values_and_follow_paddles_shape_rules(paddle):
    source = np.float32([[0, 1, 2], [5, 4, 3]])
    tensor = paddle.to_tensor(source)
    source[:], tensor.numpy()[:] = 9, 9
    assert [row.tolist() for row in tensor] == [[0, 1, 2], [5, 4, 3]]
    assert tensor.unsqueeze([0, -1]).squeeze([0, 1]).shape == [2, 3, 1]
    assert paddle.reshape(tensor, [0, -1, 1]).transpose([2, 1, 0]).flatten(1).tolist() == [[0, 5, 1, 4, 2, 3]]
    assert (int(tensor.argmax()), paddle.argmax(tensor, axis=1).tolist()) == (3, [2, 0])
    assert (f"{tensor[1, 0]:.1f}", tensor[tensor > 3].tolist()) == ("5.0", [5, 4])
    np.testing.assert_allclose(
        paddle.nn.functional.softmax(paddle.to_tensor([1000, 1000 + np.log(3)])), [0.25, 0.75], 1e-4
    )
    with pytest.raises(pl.Error, match="to_tensor"):
        paddle.to_tensor("text")


def test_the_calls_around_inference(paddle, capsys):
    paddle.utils.run_check()
    assert "works" in capsys.readouterr().out
    assert paddle.version.full_version == paddle.__version__ and paddle.framework.use_pir_api()
    paddle.set_flags({"FLAGS_enable_pir_api": False, "FLAGS_some_size": 3})
    assert paddle.get_flags("FLAGS_some_size") == {"FLAGS_some_size": 3} and not paddle.framework.use_pir_api()
    paddle.enable_static()
    assert not paddle.in_dynamic_mode()
    paddle.disable_static()
    draws = []
    for seed in (1, 1, 2):
        paddle.seed(seed)
        draws.append(paddle.randn([2], "float32").tolist())
    assert draws[0] == draws[1] != draws[2]
    assert paddle.no_grad()(abs)(-1) == paddle.fluid.dygraph.no_grad(abs)(-1) == 1
