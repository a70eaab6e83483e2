import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from float_models import IMAGE, TOKENS, error_of, int8_weights, mobile, samples_of, transformer
from support import noise

import paddle_lite_py as pl
from paddle_lite_py.cli import main
from paddle_lite_py.quantize import procedure, quantize


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mobile().save("mobile")
    transformer().save("text")
    Path("mobile/inference.yml").write_text("size: 12")
    Path("samples").mkdir()
    Path("samples/notes.txt").write_text("not a sample")
    for number, x in enumerate(samples_of(IMAGE, 4)):
        np.savez(f"samples/{number}.npz", x=x) if number % 2 else np.save(f"samples/{number}.npy", x)


def invoke(line):
    return CliRunner().invoke(main, ["quantize", *line.split()], catch_exceptions=False)


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_it_writes_what_the_function_gives_and_reports_on_it():
    result = invoke("mobile out --samples samples")
    assert result.exit_code == 0, result.output
    samples, written = samples_of(IMAGE, 4), pl.Loader().load("out")
    assert written.to_bytes()[1] == quantize(pl.Loader().load("mobile"), samples).to_bytes()[1]
    assert Path("out/inference.yml").read_text() == "size: 12"
    assert "Calibrating" in result.stderr
    assert "layers: 5 of 7 in int8; in float: too small to gain (2)" in result.stdout
    assert re.search(r"weights: .* MB -> .* MB.*\ntime: .* ms -> .* ms", result.stdout)
    error = float(re.search(r"error: ([\d.]+)%", result.stdout)[1]) / 100
    assert error == pytest.approx(error_of(written, mobile(), samples), rel=0.1)
    worst = [float(each) for each in re.findall(r"([\d.]+)% in its result", result.stdout)]
    assert len(worst) == 5 and worst == sorted(worst, reverse=True)


def test_it_names_the_layers_that_a_tolerance_leaves_in_float():
    error = procedure.quantize_program(mobile(), samples_of(IMAGE, 4), 1).error
    result = invoke(f"mobile out --samples samples --tolerance {0.7 * error}")
    assert "too inexact" in result.stdout and "in the outputs; left in float" in result.stdout
    assert 0 < len(int8_weights(pl.Loader().load("out"))) < 5


def test_without_samples():
    np.save("x.npy", noise(*TOKENS))
    for options in ("", "--inputs x.npy", "--shape 1x3x32"):
        result = invoke(f"text out.pdmodel --force {options}")
        assert "layers: 6 of 6 in int8" in result.stdout and "error: " in result.stdout
    assert len(int8_weights(pl.Loader().load("out.pdmodel"))) == 6


def test_an_input_that_cannot_be_made_up_only_shortens_the_report():
    program = transformer()
    program.origin_program.blocks[0].find_var("x").shape = (-1, -1, 32)
    program.save("open")
    assert "time and error: not measured" in invoke("open out").stdout
    assert Path("out/inference.pdmodel").exists()


def test_the_help_gives_the_real_default():
    assert f"default: {procedure.DEFAULT_TOLERANCE}" in " ".join(invoke("--help").output.split())


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: Path(path).write_text("hello"), "not an .npy or .npz file"),
        (lambda path: np.savez(path, y=noise(*IMAGE)), "no input 'y'"),
        (lambda path: np.savez(path), "no array is given"),
        (lambda path: np.savez(path, x=noise(8, 12, 12)), "of rank 4"),
        (lambda path: np.savez(path, x=np.full(IMAGE, np.nan)), "NaN"),
    ],
)
def test_a_bad_sample_is_named(write, message):
    write("samples/2b.npz")
    result = invoke("mobile out --samples samples")
    assert result.exit_code == 1 and message in result.stderr
    assert result.stderr.count("2b.npz: ") == 1
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("mobile out", 1, "convolutions need samples"),
        ("mobile out --samples text", 1, "holds no .npy or .npz file"),
        ("mobile out --samples missing", 1, "missing: No such file"),
        ("mobile text --samples samples", 1, "pass --force"),
        ("mobile mobile --samples samples --force", 1, "part of the model being quantised"),
        ("text out.onnx", 1, "not .onnx"),
        ("text samples/notes.txt", 1, "notes.txt"),
        ("text out --shape 3x3", 1, "of rank 3"),
        ("text out --tolerance 0.1", 2, "needs --samples"),
        ("mobile out --samples samples --shape 1x8x4x4", 2, "leave out --shape"),
    ],
)
def test_a_refusal_changes_no_file(line, status, message):
    before, result = files(), invoke(line)
    assert result.exit_code == status and message in result.stderr
    assert files() == before
