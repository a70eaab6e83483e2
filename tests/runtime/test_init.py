import numpy as np
import pytest
from runtime_programs import doubling_loop, get, put, small_network
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E


def two_steps():
    program = pl.Program()
    block = program.origin_program.blocks[0]
    block.append_op("scale", {"X": "Input"}, {"Out": "Prepared"}, scale=2.0, run_once=True)
    block.append_op("elementwise_add", {"X": "Prepared", "Y": "Input"}, {"Out": "Output"})
    put(program.scope, Input=[1, 2])
    return program


@pytest.mark.parametrize("optimize", [False, True])
def test_each_net_creates_only_its_own_outputs(optimize):
    program = two_steps()
    executor = pl.Executor(program, optimize)
    assert program.scope.local_var_names() == ["Input"]
    executor.run_init()
    assert program.scope.local_var_names() == ["Input", "Prepared"]
    assert get(program.scope, "Prepared").tolist() == [2, 4]
    executor.run_block(0)
    assert program.scope.local_var_names() == ["Input", "Prepared", "Output"]
    assert get(program.scope, "Output").tolist() == [3, 6]


@pytest.mark.parametrize("optimize", [False, True])
def test_the_first_run_runs_the_init_net_and_nothing_runs_it_again(optimize):
    program = two_steps()
    executor = pl.Executor(program, optimize)
    executor.run_block(0)
    put(program.scope, Input=[10, 20])
    executor.run_init()
    executor.run_block(0)
    assert get(program.scope, "Output").tolist() == [12, 24]


@pytest.mark.parametrize("optimize", [False, True])
def test_the_mark_is_saved_and_clones_share_the_result(optimize):
    drawn = E.op("uniform_random", shape=[8], min=0.0, max=1.0, dtype=5)
    program = pl.Loader().load_bytes(*E.build(E.input([8]) + (drawn * 2).once()).to_bytes())
    predictor = pl.Predictor(program, optimize=optimize)
    results = [each.run(np.zeros(8))[0].tolist() for each in (predictor, predictor, predictor.clone())]
    assert results[0] == results[1] == results[2] != pl.Predictor(program).run(np.zeros(8))[0].tolist()


def test_an_output_of_the_init_net_comes_back_from_every_run():
    predictor = pl.Predictor(E.build(E.exp([0.0, 0.0]).once()))
    for _ in range(2):
        (ones,) = predictor.run()
        assert ones.tolist() == [1, 1]
        ones[:] = 0


def test_the_optimizer_keeps_the_init_nets_results():
    program = E.build(E.input([2]) + E.exp([0.0, 0.0]).named("ones").once())
    pl.Executor(program).run_init()
    assert get(program.scope, "ones").tolist() == [1, 1]


def test_a_marked_operator_may_not_use_what_changes():
    program = two_steps()
    program.origin_program.blocks[0].append_op("relu", {"X": "Output"}, {"Out": "Late"}, run_once=True)
    with pytest.raises(pl.Error, match="uses 'Output', which operator elementwise_add sets on every run"):
        pl.Executor(program)
    program = doubling_loop()
    program.origin_program.blocks[1].ops[0].attrs["run_once"] = True
    with pytest.raises(pl.Error, match="inside a sub-block"):
        pl.Predictor(program)


def test_the_init_net_packs_every_weight_for_the_given_shapes():
    image, predictor = noise(1, 3, 32, 32), pl.Predictor(small_network())
    predictor.run_init()
    assert predictor.prepared_bytes == 0
    predictor.run_init({"image": image.shape})
    packed = predictor.prepared_bytes
    assert packed >= 4 * (16 * 3 * 9 + 16 * 16 * 9 + 16 * 10)
    np.testing.assert_array_equal(predictor.run(image)[0], pl.Predictor(small_network()).run(image)[0])
    assert predictor.prepared_bytes == packed


def test_declared_shapes_are_enough_and_a_filter_may_come_from_the_init_net():
    weights = noise(8, 3, 1, 1)
    program = E.build(E.conv2d(E.input((1, 3, 4, 4), name="x"), E.tanh(weights).once()).named("y"))
    executor = pl.Executor(program)
    executor.run_init()
    assert executor.prepared_bytes >= weights.nbytes
    assert program.scope.find_var("y") is None
    put(program.scope, x=np.ones((1, 3, 4, 4)))
    executor.run_block(0)
    np.testing.assert_allclose(get(program.scope, "y")[0, :, 0, 0], np.tanh(weights).sum((1, 2, 3)), atol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [({"photo": (1,)}, "no input 'photo'"), ({"image": (1, 4, 8, 8)}, "expects"), ({"image": (-1, 3, 8, 8)}, "sizes")],
)
def test_wrong_shapes_are_refused(shapes, message):
    with pytest.raises(pl.Error, match=message):
        pl.Predictor(small_network()).run_init(shapes)
