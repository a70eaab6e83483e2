"""Predictors in other processes."""

import copy
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import inference

ROOT = Path(__file__).parents[2]
OCR = ROOT / "models" / "ocr"
TEXT = "Hello from paddle-lite-py: 6 * 7 = 42!"
A, B = noise(4, 3), noise(4, 3, seed=1)


def test_a_pickle_has_the_model_and_the_settings(model):
    predictor = pl.Predictor(model[0], threads=1, memory="low", outputs=["y"], optimize=False)
    expected = predictor.run(A, B)
    for file in model:
        file.unlink()
    with pl.Runtime(precision="low"):
        restored = pickle.loads(pickle.dumps(predictor))
    assert (restored.settings, restored.output_names) == (predictor.settings, ["y"])
    assert not restored._executor._optimize
    for twin in (restored, copy.copy(predictor), copy.deepcopy(predictor)):
        np.testing.assert_array_equal(twin.run(A, B), expected)


def test_a_pickle_has_each_weight_once():
    predictor = pl.Predictor(OCR)
    predictor.run([noise(1, 1, 32, 64)])
    assert len(pickle.dumps(predictor)) < 1.1 * (OCR / "params").stat().st_size


def test_weights_that_a_program_does_not_declare_travel_too():
    program = pl.Program()
    program.scope.var("w").get_tensor().set(B)
    program.origin_program.blocks[0].append_op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "y"})
    restored = pickle.loads(pickle.dumps(pl.Predictor(program, inputs=["x"], outputs=["y"])))
    np.testing.assert_array_equal(restored.run(A)[0], A + B)


def test_paddles_predictor_pickles(model):
    restored = pickle.loads(pickle.dumps(inference.create_predictor(inference.Config(*model))))
    np.testing.assert_array_equal(restored.run([A, B])[0], A - B)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_runs_a_predictor_whose_threads_have_started(method):
    predictor, lines = pl.Predictor(OCR, threads=2), [noise(2, 1, 32, width) for width in (200, 400)]
    expected = [predictor.run(line)[0] for line in lines]
    with multiprocessing.get_context(method).Pool(1) as pool:
        for (result,), wanted in zip(pool.map_async(predictor.run, lines).get(120), expected, strict=True):
            np.testing.assert_allclose(result, wanted, atol=1e-5)


def lines_read_by(example, folder, **variables):
    paths = [folder / "short.npy", folder / "wide.npy"]
    shutil.copy(OCR / "line.npy", paths[0])
    np.save(paths[1], np.pad(np.load(paths[0]), [(0, 0), (0, 24)], "edge"))
    environment = os.environ | variables
    command = [sys.executable, ROOT / "examples" / example, OCR, *paths]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return [f"{path}: {TEXT}" in result.stdout.splitlines() for path in paths]


def test_the_pool_example(tmp_path):
    assert all(lines_read_by("pool.py", tmp_path))


def test_the_ray_example(tmp_path):
    pytest.importorskip("ray.data")
    # Keep Ray on loopback. Without this file in HOME, it asks the clouds' metadata services where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    local = {"RAY_ADDRESS": "local", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    assert all(lines_read_by("ray_data.py", tmp_path, HOME=str(tmp_path), **local))
