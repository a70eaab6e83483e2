"""A start does only what the model needs."""

import gc
import subprocess
import sys

import large_graphs
import pytest
from runtime_programs import small_network

import paddle_lite_py as pl
from paddle_lite_py._native.operator import registry

UNNEEDED = (
    *("google.protobuf", "tarfile", "pkgutil", "click", "paddle_lite_py.formats.journal"),
    *("paddle_lite_py.runtime.cache", "paddle_lite_py.ops.boxes", "paddle_lite_py._native.nms"),
)


@pytest.mark.parametrize("form", ["pdmodel", "json"])
def test_what_a_model_does_not_need_is_not_imported(tmp_path, form):
    if form == "json":
        (tmp_path / "model.json").write_bytes(large_graphs.as_json(large_graphs.deep, 4))
    else:
        small_network().save(tmp_path)
    code = (
        "import sys, numpy; before = set(sys.modules); import paddle_lite_py as pl; pl.Predictor(sys.argv[1]);"
        "print(*set(sys.modules) - before)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "paddle_lite_py.passes" in modules
    assert not set(UNNEEDED).intersection(modules)


def test_each_type_is_first_sought_in_its_own_family():
    built_in = [op_type for op_type in pl.ops.types() if not pl.ops._is_users(op_type)]
    assert [each for each in built_in if next(pl.ops._families(each)) != registry[each].__module__] == []


def test_the_collector_does_not_visit_a_long_program_again_and_again():
    text, collections = large_graphs.as_json(large_graphs.deep, 1500), []
    pl.Predictor(pl.Loader().load_bytes(large_graphs.as_json(large_graphs.deep, 4)))
    gc.callbacks.append(lambda phase, _: collections.append(phase))
    try:
        pl.Predictor(pl.Loader().load_bytes(text))
    finally:
        gc.callbacks.pop()
    assert collections.count("start") < 6


@pytest.mark.parametrize("enabled", [False, True])
def test_the_collector_is_left_as_found(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        pl.Predictor(small_network())
        with pytest.raises(pl.Error):
            pl.Predictor("no such model")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
