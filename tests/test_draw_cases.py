import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(REPOSITORY)])
    return lambda module: importlib.import_module(f"tools.draw_cases.{module}")


def draw_cases(*arguments):
    command = [sys.executable, "-m", "tools.draw_cases", *map(str, arguments)]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)


def test_mismatch_sees_dtype_shape_and_values(tool):
    mismatch, expected = tool("compare").mismatch, np.float32([1, np.nan, np.inf])
    assert mismatch(expected * np.float32(1.00001), expected) is None
    assert mismatch(expected * np.float32(1.001), expected).startswith("1 of 3 values differ")
    assert mismatch(np.float32([1, 0, -np.inf]), expected).startswith("2 of 3 values differ")
    assert mismatch(expected.astype("float64"), expected) == "float64[3], expected float32[3]"
    assert mismatch(np.array([7]), np.array(7)) == "int64[1], expected int64[]"
    assert mismatch(np.array(10**9 + 1), np.array(10**9)).startswith("1 of 1 values differ")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform == "win32", reason="the tool forks")
def test_a_crash_costs_one_case(tool):
    checks = {"fine": lambda: None, "dies": lambda: os._exit(3), "raises": lambda: int("x"), "differs": lambda: "no"}
    results = dict(tool("isolation").isolated(lambda name: checks[name](), checks))
    assert results.pop("raises").startswith("ValueError")
    assert results == {"fine": None, "dies": "crashed with exit code 3", "differs": "no"}


def test_an_existing_folder_is_left_alone(tmp_path):
    done = draw_cases("--keep", tmp_path)
    assert done.returncode == 1
    assert "exists" in done.stderr
    assert not any(tmp_path.iterdir())


def test_draws_agree_with_paddle():
    pytest.importorskip("paddle")
    done = draw_cases("--draws", 3, "-k", r"maths\.(cos|sin)$")
    assert (done.returncode, done.stdout) == (0, "6 cases of 2 recipes: 0 differ; Paddle refused 0\n")
