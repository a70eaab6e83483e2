"""Where operators run as types, shapes and loops vary, and where the cost rule puts them."""

import numpy as np
import pytest
from runtime_programs import doubling_loop
from support import Builder, calls_made, noise

import paddle_lite_py as pl
from paddle_lite_py.framework import BlockIndex
from paddle_lite_py.runtime import profiling

COPIES = ("upload", "download")


def places(predictor, *feeds):
    (events,) = profiling.record(predictor, list(feeds), 1)
    return [(event.types, event.kernel.startswith("opencl")) for event in events if event.types not in COPIES]


def copies(predictor, *feeds):
    (events,) = profiling.record(predictor, list(feeds), 1)
    return [event.types for event in events if event.types in COPIES]


def with_residual():
    """The kernel of the middle product cannot broadcast `skip`."""
    b = Builder()
    x = b.op("fc", {"Input": b.input("x", (-1, 8)), "W": noise(8, 8) / 3})
    x = b.op("fc", {"Input": x, "W": noise(8, 8, seed=1) / 3, "ResidualData": b.input("skip", (-1, 8))})
    return b.program(b.op("softmax", {"X": x}))


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_an_operator_leaves_the_device_only_for_the_shapes_that_have_no_kernel(precision):
    predictor = pl.Predictor(with_residual(), device="opencl", precision=precision)
    reference = pl.Predictor(with_residual())
    usual, odd = [noise(5, 8), noise(5, 8, seed=1)], [noise(5, 8), noise(1, 8)]
    predictor.run(usual)
    work = calls_made(predictor.run, usual)
    for feeds in (odd, usual, odd, usual):
        assert places(predictor, *feeds) == [("fc", True), ("fc", feeds is usual), ("softmax", True)]
        np.testing.assert_allclose(
            predictor.run(feeds), reference.run(feeds), atol=5e-3 if precision == "low" else 1e-5
        )
    assert calls_made(predictor.run, usual) <= work


@pytest.mark.parametrize("shape", [(1, 8), (5, 8)])
def test_the_cpu_brings_home_what_an_earlier_operator_left_on_the_device(agrees, shape):
    b = Builder()
    early = b.op("fc", {"Input": b.input("x", (-1, 8)), "W": noise(8, 8)})
    summed = b.op("cumsum", {"X": b.input("y", (5, 8))}, axis=0)
    joined = b.op("fc", {"Input": summed, "W": noise(8, 8), "ResidualData": early})
    again = b.op("elementwise_mul", {"X": b.op("cumsum", {"X": joined}, axis=0), "Y": early})
    on_cpu = ["cumsum"] if shape == (5, 8) else ["cumsum", "fc"]
    agrees(b.program(again), noise(*shape), noise(5, 8), on_cpu=on_cpu)


def test_integers_stay_on_the_cpu():
    b = Builder()
    ids = b.input("ids", (-1,), "int64")
    embedded = b.op("lookup_table_v2", {"Ids": b.op("elementwise_add", {"X": ids, "Y": ids}), "W": noise(9, 8)})
    predictor = pl.Predictor(b.program(b.op("fc", {"Input": embedded, "W": noise(8, 4)})), device="opencl")
    found = dict(places(predictor, np.array([4, 1])))
    assert (found["elementwise_add"], found["fc"]) == (False, True)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_loop_carries_values_between_the_device_and_the_cpu(optimize):
    predictor = pl.Predictor(doubling_loop(), device="opencl", optimize=optimize)
    for turns in (3, 0, 5):
        np.testing.assert_array_equal(predictor.run([noise(6), np.array([turns])])[0], noise(6) * 2**turns)


def loop_of(b, body, carried):
    """A program that runs `body` as many times as its second input says, and gives the last of `carried`."""
    main = b.block
    b.input("turns", (1,), "int64")
    for name in (*carried, "turn", "go"):
        b.declare(name)
    body.vars = [pl.VarDesc(name) for op in body.ops for name in op.output_names if name not in carried]
    main.append_op("fill_constant", {}, {"Out": "turn"}, shape=[1], value=0.0, dtype=3)
    body.append_op("increment", {"X": "turn"}, {"Out": "turn"}, step=1.0)
    for block in (main, body):
        block.append_op("less_than", {"X": "turn", "Y": "turns"}, {"Out": "go"})
    inputs = {"Condition": "go", "X": ["x", *carried, "turn", "turns"]}
    main.append_op("while", inputs, {"Out": [*carried, "turn", "go"]}, sub_block=BlockIndex(1))
    main.append_op("fetch", {"X": carried[-1]}, {"Out": "fetch"}, col=0)
    program = pl.Program(pl.ProgramDesc([main, body]))
    for name, tensor in b.weights.items():
        program.scope.var(name).get_tensor().set(np.asarray(tensor))
    return program


def test_work_that_no_turn_changes_is_launched_once():
    b, body = Builder(), pl.BlockDesc(1, 0)
    b.block.append_op("assign", {"X": b.input("x", (2, 8))}, {"Out": "total"})
    body.append_op("fc", {"Input": "x", "W": b.weight(noise(8, 8))}, {"Out": "fixed"})
    body.append_op("elementwise_sub", {"X": "total", "Y": "fixed"}, {"Out": "total"})
    program = loop_of(b, body, ["total"])
    predictor = pl.Predictor(program, device="opencl")
    for x in (noise(2, 8), noise(2, 8, seed=1)):
        np.testing.assert_allclose(predictor.run([x, np.array([4])])[0], x - 4 * x @ noise(8, 8), atol=1e-4)
    found = places(predictor, noise(2, 8), np.array([4]))
    assert (found.count(("fc", True)), found.count(("elementwise_sub", True))) == (1, 4)
    assert copies(predictor, noise(2, 8), np.array([9])) == ["upload", "download"]


def test_weights_that_a_plan_computes_reach_the_device(agrees):
    b = Builder()
    weights = b.op("fill_constant", {}, shape=[8, 4], value=0.5, dtype=5)
    agrees(b.program(b.op("fc", {"Input": b.input("x", (3, 8)), "W": weights})), noise(3, 8), optimize=False)


def test_results_are_handed_over_without_sharing_memory():
    b = Builder()
    product = b.op("fc", {"Input": b.input("x", (3, 8)), "W": noise(8, 8)})
    alone = b.op("tanh", {"X": product})
    predictor = pl.Predictor(b.program(product, b.op("assign", {"X": product}), alone), device="opencl")
    results = predictor.run([noise(3, 8)]) + predictor.run([noise(3, 8)])
    for position, result in enumerate(results):
        assert result.flags.writeable
        assert not any(np.shares_memory(result, other) for other in results[:position])


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_a_cache_grows_on_the_device(precision):
    b, body = Builder(), pl.BlockDesc(1, 0)
    b.block.append_op("assign", {"X": b.input("x", (2, 1, 8))}, {"Out": "cache"})
    body.append_op("slice", {"Input": "cache"}, {"Out": "mean"}, axes=[1], starts=[-1], ends=[1 << 30])
    body.append_op("fc", {"Input": "mean", "W": b.weight(noise(8, 8) / 3)}, {"Out": "new"}, in_num_col_dims=2)
    body.append_op("concat", {"X": ["cache", "new"]}, {"Out": "longer"}, axis=1)
    body.append_op("assign", {"X": "longer"}, {"Out": "cache"})
    program = loop_of(b, body, ["cache"])
    predictor, feeds = pl.Predictor(program, device="opencl", precision=precision), [noise(2, 1, 8), np.array([11])]
    tolerance = 2e-2 if precision == "low" else 1e-5
    np.testing.assert_allclose(predictor.run(feeds), pl.Predictor(program).run(feeds), tolerance, tolerance)
    assert ("append", True) in places(predictor, *feeds)
    assert copies(predictor, *feeds) == ["upload", "download"]


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_a_loop_fills_a_tensor_on_the_device(precision):
    b, body = Builder(), pl.BlockDesc(1, 0)
    b.block.append_op("tanh", {"X": b.input("x", (2, 8))}, {"Out": "state"})
    b.block.append_op("fill_constant", {}, {"Out": "steps"}, shape=[2, 7, 8], value=3.0, dtype=5)
    body.append_op("fc", {"Input": "state", "W": b.weight(noise(8, 8) / 3)}, {"Out": "state"})
    body.append_op("scale", {"X": "turn"}, {"Out": "next"}, bias=1.0)
    inputs = {"Input": "steps", "ValueTensor": "state", "StartsTensorList": "turn", "EndsTensorList": "next"}
    body.append_op("set_value", inputs, {"Out": "steps"}, axes=[1], decrease_axes=[1])
    program = loop_of(b, body, ["state", "steps"])
    predictor = pl.Predictor(program, device="opencl", precision=precision)
    for turns in (6, 2):
        feeds = [noise(2, 8), np.array([turns])]
        np.testing.assert_allclose(predictor.run(feeds), pl.Predictor(program).run(feeds), atol=1e-2)
    assert ("set_value", True) in places(predictor, *feeds)
    assert copies(predictor, *feeds).count("download") == 1


@pytest.mark.parametrize("values", [{"fp32_values": [1.5], "shape": [1]}, {}])
def test_set_value_leaves_an_input_that_is_read_again(agrees, values):
    b = Builder()
    x = b.op("tanh", {"X": b.input("x", (4, 7))})
    inputs = {"Input": x} if values else {"Input": x, "ValueTensor": noise(3)}
    changed = b.op("set_value", inputs, axes=[1], starts=[5], ends=[0], steps=[-2], **values)
    agrees(b.program(b.op("elementwise_sub", {"X": changed, "Y": x})), noise(4, 7))


@pytest.mark.parametrize("stacks", [True, False])
def test_a_tensor_array_stays_on_the_device(stacks):
    b = Builder()
    x, array = b.input("x", (2, 8)), b.declare(kind="lod_tensor_array")
    for index, element in enumerate([b.op("tanh", {"X": x}), x, b.op("exp", {"X": x})]):
        b.block.append_op("write_to_array", {"X": element, "I": b.weight([index])}, {"Out": array})
    joined = b.op("tensor_array_to_tensor", {"X": array}, axis=1, use_stack=stacks)
    last = b.op("read_from_array", {"X": array, "I": b.weight([2])})
    program = b.program(b.op("abs", {"X": joined}), b.op("sqrt", {"X": last}))
    predictor = pl.Predictor(program, device="opencl")
    for actual, wanted in zip(predictor.run(noise(2, 8)), pl.Predictor(program).run(noise(2, 8)), strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-5)
    assert copies(predictor, noise(2, 8)) == ["upload", "download", "download"]


def test_the_two_sides_fill_one_concat_and_leave_the_input_alone(agrees):
    b = Builder()
    x = b.input("x", (5, 32))
    halves = [b.declare(), b.declare()]
    b.block.append_op("split", {"X": x}, {"Out": halves}, axis=1, num=2)
    parts = [b.op("elementwise_pow", {"X": b.op("abs", {"X": halves[0]}), "Y": halves[1]})]
    parts += [b.op("elementwise_mul", {"X": half, "Y": halves[1]}) for half in halves]
    feed = noise(5, 32) / 4 + 2
    agrees(b.program(b.op("concat", {"X": parts}, axis=1)), feed, precision="low", on_cpu=["elementwise_pow"])
    np.testing.assert_array_equal(feed, noise(5, 32) / 4 + 2)


@pytest.fixture
def by_cost(device, monkeypatch):
    monkeypatch.setenv("PADDLE_LITE_PY_OPENCL_EAGER", "0")
    monkeypatch.setattr(device, "flops_per_second", 8e12)


def test_work_that_cannot_pay_for_its_launch_stays_on_the_cpu(by_cost):
    b = Builder()
    product = b.op("fc", {"Input": b.input("x", (-1, 256)), "W": noise(256, 256) / 16})
    program = b.program(b.op("softmax", {"X": product}))
    predictor = pl.Predictor(program, device="opencl", threads=1)
    for rows, on_device in [(1, False), (300, True), (1, False)]:
        assert places(predictor, noise(rows, 256))[0] == ("fc", on_device)
        assert bool(copies(predictor, noise(rows, 256))) == on_device
        x = noise(rows, 256)
        np.testing.assert_allclose(predictor.run(x), pl.Predictor(program).run(x), 1e-3, 1e-6)


def test_a_light_operator_stays_with_its_neighbours(by_cost):
    b = Builder()
    x = b.op("fc", {"Input": b.input("x", (300, 256)), "W": noise(256, 256)})
    x = b.op("fc", {"Input": b.op("softmax", {"X": x}), "W": noise(256, 256, seed=1)})
    x = b.op("tanh", {"X": b.op("cumsum", {"X": x}, axis=1)})
    found = places(pl.Predictor(b.program(x), device="opencl", threads=1), noise(300, 256))
    assert found == [("fc", True), ("softmax", True), ("fc", True), ("cumsum", False), ("tanh", False)]


def test_light_branches_do_not_cross_just_because_they_follow_each_other(by_cost):
    """On the CPU they would be quicker than their launches, but each would need its own two copies."""
    b = Builder()
    x, branches = b.input("x", (300, 256)), []
    for seed in range(8):
        x = b.op("fc", {"Input": x, "W": noise(256, 256, seed=seed) / 16})
        branches.append(b.op("slice", {"Input": x}, axes=[1], starts=[0], ends=[1]))
    for branch in [b.op("softmax", {"X": branch}, axis=0) for branch in branches]:
        x = b.op("elementwise_mul", {"X": x, "Y": branch})
    program = b.program(b.op("fc", {"Input": x, "W": noise(256, 256)}))
    assert copies(pl.Predictor(program, device="opencl", threads=1), noise(300, 256)) == ["upload", "download"]


def test_a_result_stays_on_the_device_for_a_later_segment(by_cost):
    b, body = Builder(), pl.BlockDesc(1, 0)
    b.block.append_op("assign", {"X": b.input("x", (300, 256))}, {"Out": "state"})
    body.append_op("fc", {"Input": "state", "W": b.weight(noise(256, 256))}, {"Out": "product"})
    body.append_op("softmax", {"X": "product"}, {"Out": "weights"})
    body.append_op("flip", {"X": "weights"}, {"Out": "state"}, axis=[0])
    predictor = pl.Predictor(loop_of(b, body, ["state"]), device="opencl", threads=1)
    assert copies(predictor, noise(300, 256), np.array([5])) == ["upload", "download"]


def test_a_loop_of_small_steps_leaves_the_device(by_cost):
    b, body = Builder(), pl.BlockDesc(1, 0)
    wide = b.op("fc", {"Input": b.input("x", (300, 256)), "W": noise(256, 1024)})
    b.block.append_op("reduce_mean", {"X": wide}, {"Out": "state"}, dim=[0])
    body.append_op("tanh", {"X": "state"}, {"Out": "state"})
    predictor = pl.Predictor(loop_of(b, body, ["state"]), device="opencl", threads=1)
    found = places(predictor, noise(300, 256), np.array([5]))
    assert ("fc", True) in found and found.count(("tanh", False)) == 5
