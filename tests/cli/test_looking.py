"""check, graph, the figures of inspect, and run on many files."""

import json
import shutil
import subprocess
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from model_files import op, params, pdmodel
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import passes
from paddle_lite_py.cli import main
from paddle_lite_py.cli.divergence import difference
from paddle_lite_py.cli.picture.diagram import Box
from paddle_lite_py.cli.picture.layout import lay_out

SVG = "{http://www.w3.org/2000/svg}"
SHAPE = "--shape 1x3x8x8"


def save(name, ops, inputs, outputs, weights=None):
    Path(f"{name}.pdmodel").write_bytes(pdmodel(ops, inputs, outputs, weights or {}))
    if weights:
        Path(f"{name}.pdiparams").write_bytes(params(weights))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Models `net` (a convolution, two branches and a product) and `sub` (y = a - b)."""
    monkeypatch.chdir(tmp_path)
    window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
    ops = [
        op("conv2d", {"Input": "x", "Filter": "filter"}, {"Output": "convolved"}, **window),
        op("relu", {"X": "convolved"}, {"Out": "positive"}),
        op("sin", {"X": "positive"}, {"Out": "left"}),
        op("cos", {"X": "positive"}, {"Out": "right"}),
        op("elementwise_add", {"X": "left", "Y": "right"}, {"Out": "both"}, axis=-1),
        op("matmul_v2", {"X": "both", "Y": "w"}, {"Out": "y"}, trans_x=False, trans_y=False),
    ]
    save("net", ops, {"x": [-1, 3, -1, 8]}, ["y"], {"filter": noise(4, 3, 3, 3), "w": noise(6, 5)})
    save("sub", [op("elementwise_sub", {"X": "a", "Y": "b"}, {"Out": "y"}, axis=-1)], {"a": [-1, 3], "b": [3]}, ["y"])


def invoke(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.mark.parametrize("variant", ["", "--optimized"])
def test_inspect_counts_parameters_and_flops(variant):
    convolution, product = 2 * (4 * 6 * 6) * 27, 2 * (4 * 6 * 5) * 6
    data = json.loads(invoke(f"inspect net {SHAPE} --json {variant}"))
    assert (data["parameters"], data["parameter_bytes"]) == (138, 552)
    assert (data["flops"], data["unmeasured_operators"]) == (convolution + product, 0)
    text = invoke(f"inspect net {SHAPE} --type conv* {variant}")
    assert f"108 in 432 bytes\nFLOPs: {convolution:,} for x=1x3x8x8\noperators: 1 conv2d\nblock 0" in text
    assert "weight w" not in text


def test_inspect_says_what_it_cannot_count():
    assert "FLOPs: unknown, since input 'x' has no fixed shape" in invoke("inspect net")
    assert "the model expects [-1, 3, -1, 8]" in invoke("inspect net --shape 1x3x8", 1)
    assert " for x=1x3x8x9" in invoke("inspect net --shape 1x3x8x9")
    assert "cannot be made up" in invoke(f"inspect net --shape {10**9}x3x{10**9}x8", 1)
    assert "no operator has type 'pool2d'" in invoke("inspect net --type pool2d", 1)
    save("odd", [op("where_index", {"Condition": "x"}, {"Out": "y"})], {"x": [3]}, ["y"])
    assert "FLOPs: at least 0 for x=3; operators that cannot be measured from these shapes alone: 1\n" in invoke(
        "inspect odd"
    )


def test_check_passes_a_sound_model():
    assert "output y: " in invoke(f"check net {SHAPE}")
    np.save("x.npy", noise(2, 3, 5, 8))
    assert "inputs: 2x3x5x8\n" in invoke("check net x.npy")
    assert "values: not compared" in invoke("check net")


def test_check_lists_everything_that_is_missing():
    ops = [
        op("my\x1bop", {"X": "x"}, {"Out": "a"}),
        op("my\x1bop", {"X": "a"}, {"Out": "b"}),
        op("pool2d", {"X": "b"}, {"Out": "y"}, pooling_type="median", ksize=[2, 2]),
    ]
    save("odd", ops, {"x": [1]}, ["y"])
    missing, unsupported, _ = invoke("check odd", 1).splitlines()
    assert missing == "missing operator: my\\x1bop (operator 1 of block 0, and 1 more)"
    assert "median" in unsupported
    assert unsupported.endswith("(operator 3 of block 0)")


@pytest.mark.parametrize(("broken", "position", "name"), [("sin", 3, "left"), ("cos", 4, "right")])
def test_check_finds_the_operator_that_the_optimizer_broke(monkeypatch, broken, position, name):
    def faulty(origin, scope, optimize=passes.optimize):
        program = optimize(origin, scope)
        for desc in program.blocks[0].ops:
            desc.type = "tanh" if desc.type == broken else desc.type
        return program

    monkeypatch.setattr(passes, "optimize", faulty)
    text = invoke(f"check net {SHAPE}", 1)
    assert f"first difference: {name}: DIFFERS by" in text
    assert f"from operator {position} of block 0: {broken}(X=positive)" in text


def test_check_does_not_blame_the_optimizer_for_chance():
    draw = op("uniform_random", {}, {"Out": "y"}, shape=[50], dtype=5, min=0.0, max=1.0, seed=0)
    save("dice", [draw], {}, ["y"])
    assert "since it is random" in invoke("check dice")


@pytest.mark.parametrize(
    ("expected", "actual", "differs"),
    [
        ([1.0, np.nan, np.inf], [1.0001, np.nan, np.inf], False),
        ([1.0, 2.0], [1.0, np.nan], True),
        ([np.inf, 1.0], [np.inf, 1.1], True),
        ([0.0], [1e-9], False),
        ([100000], [100001], True),
        ([True], [False], True),
        ([1.0], [[1.0]], True),
        (1.0, 2.0, True),
        ([], [], False),
    ],
)
def test_what_counts_as_a_difference(expected, actual, differs):
    assert difference(pl.LoDTensor(expected), pl.LoDTensor(actual), 1e-3).too_large == differs


def texts_of(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_graph_draws_operators_weights_shapes_and_arrows():
    svg = invoke(f"graph net {SHAPE}")
    assert texts_of(svg)[:6] == [
        *("block 0", "x", "→ float32[1, 3, 8, 8]"),
        *("conv2d", "Filter [4, 3, 3, 3]", "→ float32[1, 4, 6, 6]"),
    ]
    assert svg.count("marker-end") == 8
    invoke("graph net --optimized -o net.svg")
    assert "activation relu" in texts_of(Path("net.svg").read_bytes())
    assert "must end in" in invoke("graph net -o net.pdmodel", 1)
    Path("link.svg").symlink_to("net.pdiparams")
    assert "is an input" in invoke("graph net -o link.svg", 1)


def test_graph_keeps_names_as_text():
    name, shown = '<script>"];\\N&lt;\x00', '<script>"];\\N&lt;\\x00'
    save("odd", [op(name, {"X": name}, {"Out": "y"})], {name: [1]}, ["y"])
    assert texts_of(invoke("graph odd")).count(shown) == 2
    invoke("graph odd -o odd.dot")
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    assert texts_of(subprocess.run(["dot", "-Tsvg", "odd.dot"], capture_output=True).stdout).count(shown) == 2


def test_boxes_never_overlap_and_arrows_point_down():
    random = np.random.default_rng(0)
    sources = [sorted({*random.integers(0, index, 2).tolist()}) if index % 7 else [] for index in range(60)]
    nodes, width, height = lay_out([Box(["x" * random.integers(1, 40)] * 2, "", "", each) for each in sources])
    assert all(a.y != b.y or abs(a.x - b.x) > (a.width + b.width) / 2 for a, b in combinations(nodes, 2))
    assert all(above.y + above.height < node.y for node in nodes for above in node.above)
    assert all(-1e-6 < n.x - n.width / 2 <= n.x + n.width / 2 <= width and n.y + n.height < height for n in nodes)
    assert sum(len(node.above) for node in nodes if node.box) == sum(map(len, sources))


@pytest.fixture
def many():
    Path("in").mkdir()
    np.save("b.npy", noise(3))
    np.save("in/1.npy", noise(1, 3))
    np.savez("in/3.npz", a=noise(3, 3))
    Path("in/notes.txt").touch()
    Path("in/._1.npy").touch()


def test_run_each_goes_on_after_a_bad_file(many):
    Path("in/2.npy").write_text("not an array")
    text = invoke("run sub b=b.npy in --each -o out", 1)
    assert f"{Path('in/2.npy')}: not an .npy or .npz file\nError: 1 of 3 files failed" in text
    assert sorted(path.name for path in Path("out").iterdir()) == ["1.npz", "3.npz"]
    for rows in (1, 3):
        with np.load(f"out/{rows}.npz") as saved:
            np.testing.assert_array_equal(saved["y"], noise(rows, 3) - noise(3))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in --each -o in", "is an input"),
        ("in 1.npy --each -o out", "would both be written"),
        ("in --each -o b.npy", "is a folder"),
        ("--each", "needs files"),
        ("in/1.npy in/1.npy", "pass --each"),
    ],
)
def test_run_each_refuses_before_it_writes(many, arguments, words):
    np.save("1.npy", noise(2, 3))
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert words in invoke(f"run sub b=b.npy {arguments}", 1)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
