"""Whole models: built, saved, wrapped and run in Paddle."""

import numpy as np
import pytest
from express_examples import EXAMPLES, FILTER, N, X, assert_matches, convolve, inputs
from runtime_programs import doubling_loop
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E


def features():
    x = E.input((-1, 3, 4, 5), name="image")
    return E.build(E.relu(E.conv2d(x, FILTER, padding=1)).named("features"))


def test_build_save_load_by_name_and_clone():
    image, weights = noise(1, 3, 720, 1280), noise(1, 3, 720, 1280, seed=1)
    x = E.input(image.shape, name="Input", layout="NCHW")
    model, params = E.build([(x + E.const(weights)).named("Output")]).to_bytes()
    with pl.Runtime(threads=4):
        original = pl.Predictor(pl.Loader().load_bytes(model, params), inputs=["Input"], outputs=["Output"])
        clone = original.clone()
    for predictor in (original, clone):
        np.testing.assert_array_equal(predictor.run({"Input": image})[0], image + weights)


def test_normalisation_and_argmax_fold_into_a_loaded_model(tmp_path):
    features().save(tmp_path / "body")
    body = pl.Loader().load(tmp_path / "body")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), "uint8")
    photo = E.input((-1, 4, 5, 3), "uint8", name="photo", layout="NHWC")
    label = body(E.convert(photo / 255 - 0.5, "NCHW")).mean((2, 3)).argmax(1).named("label")
    assert (label.shape, label.dtype) == ((-1,), np.int64)

    expected = convolve(pixels.transpose(0, 3, 1, 2) / 255 - 0.5, FILTER).clip(0).mean((2, 3)).argmax(1)
    photo.write(pixels)
    np.testing.assert_array_equal(label.read(), expected)
    E.build(label).save(tmp_path / "whole")
    np.testing.assert_array_equal(pl.Predictor(tmp_path / "whole").run({"photo": pixels})[0], expected)


def test_a_model_that_is_called_twice_stores_its_weights_once():
    model, x = features(), E.input(X.shape)
    program = E.build(model(x) - model(image=-x))
    assert sum(var.persistable for var in program.origin_program.blocks[0].vars) == 1
    np.testing.assert_allclose(pl.Predictor(program).run(X)[0], convolve(X, FILTER), atol=1e-5)


def test_a_model_with_a_loop_can_be_called_twice():
    model, x = doubling_loop(), E.input([2])
    y = model(model(x, [2]) + 1, [3]) + x
    x.write([1, 2])
    assert y.read().tolist() == pl.Predictor(E.build(y)).run(np.array([1, 2]))[0].tolist() == [41, 74]


def test_a_model_may_give_back_its_input_and_one_output_twice():
    x, y = E.input([1]), E.input([1])
    negative = -x
    results = E.build([x, negative, negative])(y)
    assert [out.item() for out in pl.Predictor(E.build(results)).run(np.array([2]))] == [2, -2, -2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: [E.input((1, 4, 5, 3))], "looks like NHWC"),
        (lambda: [E.input((1, 3, 4, 5), "uint8")], "expects float32"),
        (lambda: [], "got 0 inputs"),
    ],
)
def test_a_call_checks_its_arguments(arguments, message):
    with pytest.raises(pl.Error, match=message):
        features()(*arguments())


def test_a_registered_operator_works_in_expressions(monkeypatch):
    class EveryOther(pl.ops.Operator):
        def compute(self):
            x = self.input("X")
            self.set_output("Out", x[x > 0][::2])

    monkeypatch.setitem(pl.ops.registry, "every_other", EveryOther)
    x = E.input([20], "int64")
    y = E.op("every_other", {"X": x}) * 2
    with pytest.raises(pl.Error, match="write the inputs first"):
        _ = y.shape
    x.write(np.arange(20) - 14)
    assert (y.shape, y.dtype) == ((3,), np.int64)
    assert pl.Predictor(E.build(y)).run(np.arange(20) - 14)[0].tolist() == [2, 6, 10]


@pytest.mark.parametrize("batch", [2, -1])
def test_paddle_runs_what_is_saved(tmp_path, batch):
    inference = pytest.importorskip("paddle.inference")
    x, n = inputs(batch)
    model, params = E.build([build(x, n) for build, _ in EXAMPLES.values()]).save(tmp_path)
    config = inference.Config(str(model), str(params))
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(X)
    predictor.get_input_handle("n").copy_from_cpu(N)
    predictor.run()
    for name, output in zip(EXAMPLES, predictor.get_output_names(), strict=True):
        assert_matches(predictor.get_output_handle(output).copy_to_cpu(), name)
