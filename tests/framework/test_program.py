import os
import subprocess
import sys

import numpy as np
import pytest
from runtime_programs import counter, doubling_loop, put, small_network
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py.formats.pdmodel_encoder import encode_program


def types(program):
    return [op.type for op in program.origin_program.blocks[0].ops]


def test_pruning_drops_operators_and_weights_and_leaves_the_original():
    program = small_network()
    before = program.to_bytes()
    middle = program.prune("hidden", "deep")
    assert types(middle) == ["feed", "conv2d", "elementwise_add", "relu", "fetch"]
    assert len(middle.scope.local_var_names()) == 1
    assert program.to_bytes() == before
    hidden, deep = pl.Predictor(program, outputs=["hidden", "deep"]).run(noise(1, 3, 4, 4))
    np.testing.assert_allclose(pl.Predictor(pl.Loader().load_bytes(*middle.to_bytes())).run(hidden)[0], deep, atol=1e-5)


def test_inputs_are_reordered_or_dropped():
    a, b = E.input([1], name="a"), E.input([1], name="b")
    program = E.build([(a - b).named("difference"), (-b).named("negative")])
    assert pl.Predictor(program, inputs=["b", "a"]).run([1], [5])[0] == 4
    assert program.prune(outputs="negative").origin_program.input_names == ["b"]


def test_one_result_of_an_operator_or_a_weight_can_be_fed():
    left, right = E.split(E.input([2], name="x"), 2)
    program = E.build(left.named("left") + right * E.const([10.0], name="factor"))
    assert pl.Predictor(program, inputs=["x", "left", "factor"]).run([1, 2], [500], [3])[0] == 506


def test_loops_and_state_survive_pruning():
    assert pl.Predictor(doubling_loop().prune()).run([1], [3])[0] == 8
    assert pl.Predictor(doubling_loop(), outputs="turn").run([1], [3])[0] == 3
    predictor = pl.Predictor(counter().prune())
    assert [predictor.run(np.zeros(1))[0].item() for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    ("make", "ends", "message"),
    [
        (small_network, {"outputs": "hiden"}, r"no variable 'hiden'.*similar names are \['hidden'"),
        (small_network, {"inputs": "deep", "outputs": "hidden"}, "also need input 'image'"),
        (small_network, {"inputs": ["image", "image"]}, "named twice"),
        (small_network, {"outputs": []}, "no outputs"),
        (doubling_loop, {"inputs": ["total", "turns"]}, "'total' cannot be an input"),
    ],
)
def test_impossible_ends_are_refused(make, ends, message):
    with pytest.raises(pl.Error, match=message):
        make().prune(**ends)


def test_a_hand_written_program_is_saved_with_the_weights_in_its_scope():
    program = pl.Program()
    block = program.origin_program.blocks[0]
    block.append_op("elementwise_mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    with pytest.raises(pl.Error, match="rank of input 'x'"):
        program.prune("x", "y").to_bytes()
    put(program.scope, w=[2, 3], x=[1, 1])
    with pytest.raises(pl.Error, match=r"no outputs.*prune"):
        program.to_bytes()
    loaded = pl.Loader().load_bytes(*program.prune("x", "y").to_bytes())
    assert pl.Predictor(loaded).run(np.array([5, 7]))[0].tolist() == [10, 21]


def test_save_writes_a_folder_or_a_named_pair(tmp_path):
    program = small_network()
    folder, pair = program.save(tmp_path / "new" / "net"), program.save(tmp_path / "net.pdmodel")
    assert folder == [tmp_path / "new/net/inference.pdmodel", tmp_path / "new/net/inference.pdiparams"]
    assert pair == [tmp_path / "net.pdmodel", tmp_path / "net.pdiparams"]
    assert tuple(path.read_bytes() for path in folder) == program.to_bytes()


def test_a_failed_or_refused_save_leaves_the_old_model(tmp_path, monkeypatch):
    small_network(4).save(tmp_path)
    old = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(pl.Error, match="already exists"):
        small_network().save(tmp_path)
    outcomes = iter([None, OSError(28, "No space left on device")])

    def fsync(_):
        if error := next(outcomes):
            raise error

    with monkeypatch.context() as patch, pytest.raises(pl.Error, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        small_network().save(tmp_path, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == old
    assert small_network().save(tmp_path, overwrite=True)[1].read_bytes() == small_network().to_bytes()[1]


def test_load_then_save_keeps_unknown_attributes():
    extras = {"a_flag": True, "a_long": 1 << 40, "a_float": 0.25, "a_text": "naïve", "a_list": ["x", ""]}
    original = E.build(E.op("relu", {"X": E.input([1])}, **extras)).origin_program
    loaded = pl.Loader().load_bytes(encode_program(original))
    again = pl.Loader().load_bytes(*loaded.to_bytes())
    assert extras.items() <= again.origin_program.blocks[0].ops[1].attrs.items()
    assert again.to_bytes() == loaded.to_bytes()


@pytest.mark.parametrize("modules", ["paddle, paddle_lite_py", "paddle_lite_py, paddle"])
def test_it_loads_beside_real_paddle(tmp_path, modules):
    pytest.importorskip("paddle")
    small_network().save(tmp_path)
    script = f"""
import sys
sys.path = {sys.path!r}
import numpy, {modules}
image = numpy.linspace(-1, 1, 192, dtype="float32").reshape(1, 3, 8, 8)
(ours,) = paddle_lite_py.Predictor(sys.argv[1]).run(image)
paddle.enable_static()
executor = paddle.static.Executor(paddle.CPUPlace())
program, _, outputs = paddle.static.load_inference_model(sys.argv[1] + "/inference", executor)
numpy.testing.assert_allclose(executor.run(program, {{"image": image}}, outputs)[0], ours, atol=1e-4)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
