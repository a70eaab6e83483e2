import numpy as np
import pytest
from support import run_tensors

import paddle_lite_py as pl


def test_print_passes_its_input_on_and_stops_after_first_n(capsys):
    scope = pl.Scope()
    scope.var("x").get_tensor().set(np.int32([1, 2, 3]))
    attrs = {"message": "seen {0}", "first_n": 1, "summarize": 2, "print_tensor_lod": False}
    op = pl.ops.Print({"In": ["x"]}, {"Out": ["y"]}, attrs, scope)
    op.run()
    op.run()
    assert capsys.readouterr().out == "seen {0} name=x type=int32 shape=[3] data=[1, 2]\n"
    assert np.asarray(scope.var("y").get_tensor()).tolist() == [1, 2, 3]


def test_assert_fails_only_on_false_and_shows_its_data():
    assert run_tensors("assert", {"Cond": np.array([True])}, []) == {}
    with pytest.raises(pl.Error, match=r"assertion failed; its data is \[\[4, 5\]\]"):
        run_tensors("assert", {"Cond": np.array([False]), "Data": np.array([4, 5])}, [])


def test_print_shows_terminal_escapes_as_text(capsys):
    run_tensors("print", {"In": np.int32([1])}, message="\x1b[2J")
    assert capsys.readouterr().out.startswith("\\x1b[2J")
