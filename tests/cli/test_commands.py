import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from model_files import op, params, pdmodel
from support import noise

from paddle_lite_py.cli import main

A, B, W = noise(4, 3), noise(4, 3, seed=1), noise(3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Models `one` (y = relu(a)) and `two` (file = a - b, y = file * w), and their inputs."""
    monkeypatch.chdir(tmp_path)
    Path("one.pdmodel").write_bytes(pdmodel([op("relu", {"X": "a"}, {"Out": "y"})], {"a": [-1, 3]}, ["y"], {}))
    ops = [
        op("elementwise_sub", {"X": "a", "Y": "b"}, {"Out": "file"}, axis=-1),
        op("elementwise_mul", {"X": "file", "Y": "w"}, {"Out": "y"}, axis=-1),
        op("tanh", {"X": "y"}, {"Out": "unused"}),
    ]
    Path("two.pdmodel").write_bytes(pdmodel(ops, {"a": [-1, 3], "b": [-1, 3]}, ["file", "y"], {"w": W}))
    Path("two.pdiparams").write_bytes(params({"w": W}))
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.savez("both.npz", a=A, b=B)


def invoke(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def output_of(line):
    result = invoke(line)
    assert result.exit_code == 0, result.output
    return result.output


def files():
    return {path: path.exists() and path.read_bytes() for path in Path().iterdir()}


def test_demo():
    assert output_of("demo") == "Hello from paddle-lite-py: 6 * 7 = 42!\n"


def test_an_error_is_one_line_on_stderr(tmp_path):
    command = [sys.executable, "-m", "paddle_lite_py", "inspect", str(tmp_path / "no\nmodel")]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: {tmp_path / 'no'}\\nmodel: ") and result.stderr.count("\n") == 1


def test_inspect():
    lines = output_of("inspect two").splitlines()
    assert lines[:3] == ["inputs", "  a: float32[-1, 3]", "  b: float32[-1, 3]"]
    assert "  weight w: float32[3] persistable" in lines
    assert "  2 elementwise_sub(X=a, Y=b) -> Out=file {axis=-1}  # file: float32[1, 3]" in lines
    summary = output_of("inspect two --summary").splitlines()
    assert summary == lines[: lines.index("block 0")]
    assert summary[-3] == "parameters: 3 in 12 bytes" and "1 tanh" in summary[-1]
    whole = json.loads(output_of("inspect two --json"))
    assert whole.pop("blocks") and json.loads(output_of("inspect two --json --summary")) == whole
    assert "tanh" not in output_of("inspect two --optimized")


def test_inspect_a_strange_model():
    name = "x\x1b[2J\n\x9b"
    strange = op("mys\x07tery", {"X": name}, {"Out": "y"}, limits=[math.inf, math.nan, 0.5], note="\x1b]0;hi")
    Path("strange.pdmodel").write_bytes(pdmodel([strange], {name: [1]}, ["y"], {}))
    text, data = output_of("inspect strange"), output_of("inspect strange --json")
    refused = invoke("inspect strange --optimized")
    assert refused.exit_code == 1
    assert (text + data + refused.output).replace("\n", "").isprintable()
    assert "  x\\x1b[2J\\n\\x9b: float32[1]\n" in text
    assert "unknown operators: mys\\x07tery\n" in text
    parsed = json.loads(data, parse_constant=pytest.fail)
    assert parsed["unknown_operators"] == ["mys\x07tery"]
    assert parsed["inputs"][0]["name"] == name
    assert parsed["blocks"][0]["ops"][1]["attrs"] == {"limits": ["inf", "nan", 0.5], "note": "\x1b]0;hi"}


@pytest.mark.parametrize(
    "inputs",
    ["a.npy b.npy", "b=b.npy a=a.npy --origin", "b.npy a=a.npy --threads 2", "both.npz --params two.pdiparams"],
)
def test_run(inputs):
    assert output_of(f"run two {inputs} -o out.npz").startswith("file: float32[4, 3], min ")
    with np.load("out.npz") as saved:
        assert list(saved) == ["file", "y"]
        np.testing.assert_allclose(saved["y"], (A - B) * W, rtol=1e-6)


@pytest.mark.parametrize(
    "shapes", ["5x3,1x3", "5,3,1,3", "a=5,3,b=1,3", "b=1,3,a=5X3", "[5,3],(1,3)", "5,3 --shape 1,3", "5x3,1,3", "5,3"]
)
def test_run_on_a_shape_however_it_is_written(shapes):
    assert output_of(f"run two --shape {shapes}") == output_of("run two --shape a=5x3,b=1x3")
    assert output_of(f"run two --shape {shapes}").startswith("file: float32[5, 3]")


def test_commas_still_separate_vectors():
    add = op("concat", {"X": ["a", "b"]}, {"Out": "y"}, axis=0)
    Path("join.pdmodel").write_bytes(pdmodel([add], {"a": [-1], "b": [-1]}, ["y"], {}))
    assert output_of("run join --shape 4,5").startswith("y: float32[9]")
    assert "of rank 2" in invoke("run one --shape 4,3,2").output
    assert "not both" in invoke("run one a.npy --shape 4,3").output


@pytest.mark.parametrize("command", ["bench --runs 1", "check", "graph", "inspect", "profile --runs 1", "run"])
@pytest.mark.parametrize("op_type", ["relu", "re\x1b[2Jlu"])
def test_no_command_prints_a_models_escapes(command, op_type):
    x, y = "x\x1b[2J", "y\x9b\x07"
    Path("odd.pdmodel").write_bytes(pdmodel([op(op_type, {"X": x}, {"Out": y})], {x: [1, 2]}, [y], {}))
    # With colour, as on a terminal, click removes no escape itself.
    result = CliRunner().invoke(main, [*command.split(), "odd", "--shape", "1,2"], color=True, catch_exceptions=False)
    assert result.exit_code == 0 or op_type != "relu"
    assert result.output.replace("\n", "").isprintable()


def test_run_replaces_an_earlier_output():
    Path("a.npy").rename("lr=1.npy")
    np.save("out.npy", B)
    output_of("run one lr=1.npy -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), A.clip(0))


def test_lod_goes_in_and_out():
    np.savez("in.npz", **{"a": A, "a.lod0": [0, 2], "a.lod1": [0, 1, 4]})
    assert "lod [[0, 2], [0, 1, 4]]" in output_of("run one in.npz -o out.npz")
    with np.load("out.npz") as saved:
        assert (saved["y.lod0"].tolist(), saved["y.lod1"].tolist()) == ([0, 2], [0, 1, 4])
    assert "cannot hold the output's LoD" in invoke("run one in.npz -o out.npy").output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("two a.npy", "no array is given for ['b']"),
        ("one a.npy b.npy", "2 arrays are given"),
        ("one both.npz", "no input 'b'"),
        ("two both.npz a=a.npy", "given twice"),
        ("two a=both.npz", "names its own arrays"),
        ("one absent.npy", "absent.npy: No such file"),
        ("one broken.npy", "broken.npy: a broken link to gone.npy"),
        ("one one.pdmodel", "not an .npy or .npz"),
        ("one objects.npy", "objects.npy: Object arrays cannot be loaded"),
        ("one cut.npy", "cut.npy: "),
        ("one cut.npz", "cut.npz: "),
        ("one wide.npy -o b.npy", "the model expects [-1, 3]"),
        ("one a.npy -o ./a.npy", "is an input"),
        ("one a.npy -o link.npy", "is an input"),
        ("two both.npz -o two.pdiparams", "is an input"),
        ("two both.npz -o out.npy", "2 outputs"),
        ("one a.npy -o out.txt", "must end in"),
        ("one a.npy -o absent/out.npy", "No such file"),
    ],
)
def test_a_failed_run_changes_no_file(arguments, words):
    np.save("objects.npy", np.array([{}]))
    np.save("wide.npy", noise(2, 5, 1))
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-5])
    Path("cut.npz").write_bytes(Path("both.npz").read_bytes()[:-30])
    Path("link.npy").symlink_to("a.npy")
    Path("broken.npy").symlink_to("gone.npy")
    before = files()
    result = invoke(f"run {arguments}")
    assert result.exit_code == 1
    assert words in result.output
    assert files() == before


def test_a_write_that_fails_keeps_the_earlier_output(monkeypatch):
    def fill_the_disk(stream, *_, **__):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    before = files()
    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    assert "b.npy: No space left" in invoke("run one a.npy -o b.npy").output
    assert files() == before
