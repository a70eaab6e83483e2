import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import Builder, noise, run_op

import paddle_lite_py as pl


@pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer forks and reads /proc")
def test_a_short_seeded_fuzz(tmp_path):
    tests = [f"tests/{name}.py" for name in ("formats/test_nb", "formats/test_pir", "passes/test_fusion")]
    command = [sys.executable, "-m", "tools.fuzz", "--plain", "--seconds=0", f"--findings={tmp_path}", "--tests"]
    run = subprocess.run([*command, *tests], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr + "".join(map(Path.read_text, tmp_path.glob("*.txt")))
    assert run.stdout.count("gave a result") == 5


def test_an_attribute_of_the_wrong_type():
    with pytest.raises(pl.Error, match="operator fill_constant"):
        run_op("fill_constant", {}, shape=[1], str_value=3)


def test_a_column_of_the_wrong_type():
    builder = Builder()
    program = builder.program(builder.input("x", [1]), builder.input("y", [1]))
    program.origin_program.blocks[0].ops[0].attrs["col"] = [0]
    with pytest.raises(pl.Error, match="col of a feed operator"):
        pl.Predictor(program)


def test_ceil_mode_is_a_flag():
    attrs = {"ksize": [2, 2], "strides": [2, 2], "ceil_mode": 100}
    assert run_op("pool2d", {"X": noise(1, 2, 5, 5)}, **attrs).shape == (1, 2, 3, 3)


def test_svd_of_an_infinity_ends():
    x = noise(4, 3)
    x[0, 0] = np.inf
    with pytest.raises(pl.Error, match="not finite"):
        run_op("svd", {"X": x}, "U")


@pytest.mark.parametrize(("op_type", "slot"), [("diagonal", "Input"), ("trace", "Input"), ("diag_v2", "X")])
def test_the_lowest_offset_names_an_empty_diagonal(op_type, slot):
    assert run_op(op_type, {slot: noise(2, 3)}, offset=-(2**31)).sum() == 0


def test_a_huge_bit_length_is_refused_by_the_optimizer_too():
    builder = Builder()
    inputs = {"X": builder.input("x", [1, 2]), "Scales": [noise(2), noise(1)]}
    result = builder.op("fake_channel_wise_dequantize_max_abs", inputs, quant_bits=[2**62, 8])
    with pytest.raises(pl.Error, match="bit length"):
        pl.Predictor(builder.program(result)).run(noise(1, 2))


def test_saving_a_malformed_operator_names_it():
    builder = Builder()
    program = builder.program(builder.op("hard_swish", {"X": builder.input("x", [1])}, scale=0.0))
    with pytest.raises(pl.Error, match="operator hard_swish is malformed"):
        program.to_bytes()


def test_one_variable_in_a_converted_slot_and_in_another():
    def pooled(dtype):
        builder = Builder()
        x = builder.input("x", [-1, 1], dtype, lod_level=1)
        program = builder.program(builder.op("sequence_pool", {"X": x, "Unread": x}, pooltype="SUM"))
        return pl.Predictor(program).run(pl.LoDTensor(np.ones((3, 1), dtype), [[0, 1, 3]]))[0]

    assert pooled("float64").tolist() == [[1], [2]]
    with pytest.raises(pl.Error, match="X is int32; expected a floating type"):
        pooled("int32")
