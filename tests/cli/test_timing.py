import json

import pytest
from click.testing import CliRunner
from nets import Net

from paddle_lite_py.cli import main


@pytest.fixture
def model(tmp_path):
    net = Net((1, 3, 8, 8), dynamic=True)
    net.program(net.add("softmax", net.conv(net.x, 4, 3))).save(tmp_path / "model")
    return str(tmp_path / "model")


def test_bench_has_a_row_for_each_shape_and_thread_count(model):
    options = ["--shape", "1x3x8x8", "--shape", "x=2x3x9x9", "--threads", "1", "--threads", "2", "--runs", "3"]
    header, *rows = map(str.split, CliRunner().invoke(main, ["bench", model, *options]).output.splitlines())
    assert header == ["shape", "threads", "first", "min", "p50", "p90", "p99"]
    assert [row[0] for row in rows] == ["1x3x8x8", "2x3x9x9"] * 2
    assert all(0 < float(row[3]) <= float(row[4]) <= float(row[6]) for row in rows)


def test_profile_lists_kernels_and_writes_a_trace(model, tmp_path):
    trace = tmp_path / "trace.json"
    result = CliRunner().invoke(main, ["profile", model, "--shape", "1x3x8x8", "--runs", "2", "--trace", str(trace)])
    assert "conv2d (planar)" in result.output
    convolutions = [event for event in json.loads(trace.read_text())["traceEvents"] if event["name"] == "conv2d"]
    assert [event["args"]["flops"] for event in convolutions] == [2 * 64 * 4 * 27] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give --shape"),
        (["--shape", "y=1"], "no input 'y'"),
        (["--shape", "1x-3"], "not a shape"),
        (["--shape", "3x8x8"], "expects"),
    ],
)
def test_bad_shapes_are_explained(model, options, message):
    result = CliRunner().invoke(main, ["bench", model, *options])
    assert result.exit_code == 1
    assert message in result.output
