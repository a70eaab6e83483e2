import numpy as np
import pytest

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py import inference


@pytest.fixture
def files(tmp_path):
    return E.build((E.input([-1, 1], name="x", lod_level=1) * [2.5]).named("y")).save(tmp_path)


def test_handles_copy_in_and_out_and_stay_valid(files):
    predictor = inference.create_predictor(inference.Config(*map(str, files)))
    assert (predictor.get_input_names(), predictor.get_output_names()) == (["x"], ["y"])
    x, y = predictor.get_input_handle("x"), predictor.get_output_handle("y")
    for rows in (2, 3):
        fed = np.full((rows, 1), 2, "float32")
        x.reshape(fed.shape)
        x.copy_from_cpu(fed)
        x.set_lod([[0, 1, rows]])
        fed[:] = 0
        predictor.run()
        y.copy_to_cpu()[:] = 0
        assert (y.shape(), y.lod(), y.copy_to_cpu().tolist()) == ([rows, 1], [[0, 1, rows]], [[5]] * rows)


def test_a_clone_has_handles_of_its_own(files):
    parent = inference.create_predictor(inference.Config(str(files[0].parent)))
    pair = (parent, parent.clone())
    for value, predictor in enumerate(pair):
        predictor.get_input_handle("x").copy_from_cpu(np.full((1, 1), value, "float32"))
    for predictor in pair:
        predictor.run()
    assert [each.get_output_handle("y").copy_to_cpu().item() for each in pair] == [0, 2.5]


def test_mistakes_are_named(files):
    predictor = inference.create_predictor(inference.Config(*map(str, files)))
    with pytest.raises(pl.Error, match="no input 'y'"):
        predictor.get_input_handle("y")
    with pytest.raises(pl.Error, match="'x' is missing"):
        predictor.run()
    with pytest.raises(pl.Error, match="no value yet"):
        predictor.get_output_handle("y").copy_to_cpu()
    with pytest.raises(pl.Error, match="names no model"):
        inference.create_predictor(inference.Config())
