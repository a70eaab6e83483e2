from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime_programs import doubling_loop, get, put, small_network
from support import Builder, noise

import paddle_lite_py as pl


def add_n(terms, optimize=True):
    program = pl.Program()
    named = {f"Input{at}": term for at, term in enumerate(terms)}
    program.origin_program.blocks[0].append_op("sum", {"X": list(named)}, {"Out": "Output"})
    put(program.scope, **named)
    pl.Executor(program, optimize).run_block(0)
    return get(program.scope, "Output")


@pytest.mark.parametrize("count", [2, 3, 4])
def test_add_n_matches_numpy(count):
    largest, random = np.array([5, 100, 100, 32]), np.random.default_rng(count)
    for shape in (largest, *random.integers(1, largest + 1, (4, 4))):
        terms = [random.random(shape, "float32") for _ in range(count)]
        np.testing.assert_allclose(add_n(terms), sum(terms), rtol=1e-6)


@pytest.mark.parametrize("optimize", [False, True])
def test_add_n_of_terms_that_nearly_cancel(optimize):
    terms = [np.full((1, 2, 3, 1), value) for value in (-2.06715, 0.875977, 1.34866, -0.1582)]
    np.testing.assert_allclose(add_n(terms, optimize), np.full((1, 2, 3, 1), -0.000713), rtol=0, atol=1e-5)


def test_add_n_names_the_input_of_the_wrong_shape():
    with pytest.raises(pl.Error, match=r"input 2 \('Input2'\) has shape \[3\], but input 0 has \[2\]"):
        add_n([[1, 2], [3, 4], [5, 6, 7]])


def test_an_operator_appended_after_a_run_is_seen():
    program = pl.Program()
    put(program.scope, a=[-1, 4])
    for op_type, source, target in (("relu", "a", "b"), ("sqrt", "b", "c")):
        program.origin_program.blocks[0].append_op(op_type, {"X": source}, {"Out": target})
        pl.Executor(program).run_block(0)
    assert get(program.scope, "c").tolist() == [0, 2]


def test_unoptimized_every_variable_stays_and_weights_are_read_afresh():
    program, image = small_network(), noise(1, 3, 6, 6)
    executor = pl.Executor(program, optimize=False)
    put(program.scope, image=image)
    executor.run_block(0)
    assert get(program.scope, "hidden").shape == (1, 16, 6, 6)
    np.testing.assert_allclose(get(program.scope, "scores"), pl.Predictor(program).run(image)[0], atol=1e-4)
    product = next(op for op in program.origin_program.blocks[0].ops if op.type == "matmul_v2")
    get(program.scope, product.input("Y")[0])[...] = 0
    executor.run_block(0)
    assert not get(program.scope, "scores").any()


def test_a_sub_block_runs_by_itself():
    program = doubling_loop()
    executor = pl.Executor(program, optimize=False)
    put(program.scope, x=[3])
    program.scope.var("turns").get_tensor().set([1])
    executor.run_block(0)
    executor.run_block(1)
    assert get(program.scope, "total").tolist() == [12]


def test_what_is_missing_is_named():
    executor = pl.Executor(small_network())
    with pytest.raises(pl.Error, match="input 'image' has not been set"):
        executor.run_block(0)
    with pytest.raises(pl.Error, match="no block 1"):
        executor.run_block(1)
    program = pl.Program()
    for op_type in ("zeta", "alpha"):
        program.origin_program.blocks[0].append_op(op_type, {}, {})
    with pytest.raises(pl.Error, match="unknown operators: alpha, zeta"):
        pl.Executor(program)


def test_a_failed_run_leaves_the_state_as_it_was():
    builder = Builder()
    count = builder.weight(np.zeros(1, "float32"))
    builder.block.append_op("increment", {"X": count}, {"Out": count}, step=1.0)
    rows = builder.op("reshape2", {"X": builder.input("x", [-1])}, shape=[2])
    predictor = pl.Predictor(builder.program(builder.op("elementwise_add", {"X": rows, "Y": count})))
    with pytest.raises(pl.Error, match="cannot take shape"):
        predictor.run(np.zeros(3))
    assert predictor.run(np.zeros(2))[0].tolist() == [1, 1]


def test_a_running_executor_refuses_a_second_thread(monkeypatch):
    refusals = []

    class Intrude(pl.ops.Operator):
        pure = False

        def compute(self):
            with ThreadPoolExecutor(1) as pool:
                refusals.append(pool.submit(executor.run_block).exception())

    monkeypatch.setitem(pl.ops.registry, "intrude", Intrude)
    program = pl.Program()
    program.origin_program.blocks[0].append_op("intrude", {}, {})
    executor = pl.Executor(program)
    executor.run_block(0)
    assert "another thread is running" in str(refusals[0])
