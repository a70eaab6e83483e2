"""The sizes that a model was exported with bind neither the caller nor the optimizer."""

import numpy as np
import pytest
from runtime_programs import put
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py.runtime import profiling


def reloaded(output):
    return pl.Loader().load_bytes(*E.build(output).to_bytes())


def excited_block(image):
    hidden = E.conv2d(image, noise(8, 3, 3, 3), stride=2, padding=1)
    gate = E.sigmoid(E.conv2d(hidden.mean((2, 3), keepdims=True), noise(8, 8, 1, 1)))
    return E.conv2d(hidden * gate, noise(8, 8, 1, 1)) + hidden


@pytest.mark.parametrize("declared", [(1, 3, 32, 32), (1, 3, 2, 2), (4, 3, 8, 8)])
@pytest.mark.parametrize("shape", [(5, 3, 48, 64), (1, 3, 2, 2), (2, 3, 1, 9)])
def test_any_batch_and_image_size_runs(declared, shape):
    image = noise(*shape)
    (result,) = pl.Predictor(reloaded(excited_block(E.input(declared)))).run(image)
    np.testing.assert_allclose(result, excited_block(E.const(image)).read(), rtol=1e-4, atol=1e-4)


def test_a_sum_that_broadcasts_only_at_another_size():
    table, weights = noise(1, 6, 4), noise(4, 4)
    predictor = pl.Predictor(reloaded(E.linear(E.input((1, 6, 4)), weights) + table))
    for x in (noise(5, 6, 4), noise(2, 1, 4)):
        np.testing.assert_allclose(predictor.run(x)[0], x @ weights + table, rtol=1e-4, atol=1e-5)


def test_a_failed_run_says_what_was_declared():
    program = reloaded(E.linear(E.flatten(E.input((1, 3, 4, 4), name="image")), noise(48, 2)))
    message = r"48 features.*input 'image' has shape \[1, 3, 5, 4\]; the model expects \[1, 3, 4, 4\]$"
    with pytest.raises(pl.Error, match=message):
        pl.Predictor(program).run(noise(1, 3, 5, 4))
    put(program.scope, image=noise(1, 3, 5, 4))
    with pytest.raises(pl.Error, match=message):
        pl.Executor(program).run_block(0)


def test_channels_last_is_recognised_at_another_size():
    predictor = pl.Predictor(reloaded(excited_block(E.input((1, 3, 32, 32)))))
    with pytest.raises(pl.Error, match="looks like NHWC"):
        predictor.run(noise(2, 48, 64, 3))


def test_another_rank_is_refused():
    builder = Builder()
    program = builder.program(builder.op("relu", {"X": builder.input("x", [1, 3])}))
    with pytest.raises(pl.Error, match="of rank 2"):
        pl.Predictor(program).run(noise(3))


@pytest.mark.parametrize("shape", [(2, 3, 4, 4), (2, 3, 2, 8), (1, 3, 8, 4)])
def test_a_shuffle_with_sizes_written_in_gives_the_same_at_any_size_that_fits(shape):
    hidden = E.conv2d(E.input((2, 3, 4, 4)), noise(6, 3, 1, 1))
    shuffled = E.reshape(E.transpose(E.reshape(hidden, [2, 2, 3, 4, 4]), [0, 2, 1, 3, 4]), [2, 6, 4, 4])
    program = reloaded(E.conv2d(shuffled, noise(5, 6, 1, 1)))
    assert "shuffle_pixels" in [op.type for op in program.optimize_program.blocks[0].ops]
    results = [pl.Predictor(program, optimize=optimize).run(noise(*shape))[0] for optimize in (True, False)]
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-5)


def test_an_odd_size_leaves_later_runs_as_they_were():
    image = E.input((-1, 3, -1, -1))
    predictor = pl.Predictor(reloaded(E.conv2d(image, noise(8, 3, 3, 3), stride=3) + E.input((-1, 8, -1, -1))))

    def kernels(feeds):
        return [event.kernel for event in profiling.record(predictor, feeds, 1)[0]]

    usual = [noise(1, 3, 9, 9), noise(1, 8, 3, 3)]
    before = kernels(usual)
    assert "numpy" not in before
    assert "numpy" in kernels([noise(1, 3, 3, 3), noise(1, 8, 3, 3)])
    assert kernels(usual) == before
