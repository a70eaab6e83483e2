"""The checker that every operator test runs, and the tool that runs it on models."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support import Builder, noise, run_op

import paddle_lite_py as pl
from paddle_lite_py._native.operator import registry
from paddle_lite_py._native.typed import UNKNOWN, Size

TOOL = Path(__file__).parents[1] / "tools" / "check_rules.py"


def set_rule(monkeypatch, rule):
    pl.ops.types()
    monkeypatch.setattr(registry["copysign"], "_infer", lambda op: op._declare("Out", *rule(op._type("X").shape)))


def refuse(shape):
    raise pl.Error("never")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda shape: (shape, np.float64), "says float64"),
        (lambda shape: (shape[:1], np.float32), r"says float32\[2\]"),
        (lambda shape: (shape, np.float32, 0, 1), "0 LoD levels"),
        (lambda shape: (shape[::-1] if isinstance(shape[0], Size) else shape, np.float32), "with unknown sizes"),
        (refuse, "refuses what ran"),
    ],
)
def test_a_wrong_rule_fails_the_operators_test(monkeypatch, rule, words):
    set_rule(monkeypatch, rule)
    with pytest.raises(AssertionError, match=words):
        run_op("copysign", {"X": noise(2, 3), "Y": noise(3)})


def test_a_rule_may_leave_sizes_unknown(monkeypatch):
    set_rule(monkeypatch, lambda shape: ([UNKNOWN, UNKNOWN], np.float32))
    assert run_op("copysign", {"X": noise(2, 3), "Y": noise(3)}).shape == (2, 3)


def test_the_tool_tells_right_wrong_and_missing_rules(monkeypatch):
    net = Builder()
    program = net.program(net.op("copysign", {"X": net.input("x", (2, 3)), "Y": noise(3)}))
    monkeypatch.setattr(pl.Loader, "load", lambda self, path: program)
    main = runpy.run_path(str(TOOL))["main"]

    def outcome():
        result = CliRunner().invoke(main, ["model"])
        return result.exit_code, result.output

    assert outcome() == (0, "1 operators checked, 0 disagreements\n")
    set_rule(monkeypatch, lambda shape: (shape, np.int32))
    status, output = outcome()
    assert status == 1
    assert "copysign, with known sizes: Out is float32[2, 3], but the rule says int32[2, 3]" in output
    monkeypatch.delattr(registry["copysign"], "_infer")
    assert outcome() == (0, "no rule: 1 copysign\n0 operators checked, 0 disagreements\n")
