from pathlib import Path

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py.cli.demo import read_line

FOLDER = Path(__file__).parents[1] / "models" / "ocr"
TEXT = "Hello from paddle-lite-py: 6 * 7 = 42!"


def test_one_operator_runs_on_the_programs_scope():
    program = pl.Loader().load(FOLDER / "model", FOLDER / "params")
    desc = next(each for each in program.origin_program.blocks[0].ops if each.type == "transpose2")
    assert desc.attrs["axis"] == [0, 2, 1]
    op = pl.ops.Transpose2(desc.inputs, desc.outputs, {**desc.attrs, "axis": [0, 2, 1]}, program.scope)
    x = program.scope.var(desc.inputs["X"][0]).get_tensor()
    x.share_data_with(np.arange(16, dtype="float32").reshape(1, 8, 2))
    op.run()
    y = np.asarray(program.scope.find_var(desc.outputs["Out"][0]).get_tensor())
    assert y.tolist() == [[[0, 2, 4, 6, 8, 10, 12, 14], [1, 3, 5, 7, 9, 11, 13, 15]]]


def test_it_reads_lines_of_any_width():
    line = np.load(FOLDER / "line.npy")
    for optimize in (False, True):
        predictor = pl.Predictor(FOLDER, optimize=optimize)
        assert read_line(predictor, line) == TEXT
        assert read_line(predictor, line[:, :69]) == "Hello"
        assert read_line(predictor, np.hstack([line, line])) == f"{TEXT} {TEXT}"


def test_a_batch_gives_what_its_lines_give_alone():
    line = np.load(FOLDER / "line.npy") / np.float32(255)
    batch = np.stack([line[None, :, :100], line[None, :, 100:200]])
    predictor = pl.Predictor(FOLDER)
    (together,) = predictor.run([batch])
    assert together.shape == (2, 25, 96)
    np.testing.assert_allclose(together[1:], predictor.run([batch[1:]])[0], atol=1e-5)


def test_it_is_small_and_holds_no_call_stacks():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 1_000_000
    assert b"op_callstack" not in (FOLDER / "model").read_bytes()
