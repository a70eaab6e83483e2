"""Whatever the JSON reader writes, an operator exists to run it."""

import ast
from pathlib import Path

import paddle_lite_py as pl
from paddle_lite_py.formats import pir
from paddle_lite_py.formats.pir.builder import Builder
from paddle_lite_py.formats.pir.graph import Node, Value
from paddle_lite_py.formats.pir.rules import Rule

EMITTERS = {"Rule", "OpDesc", "emit", "op", "unary", "binary", "_reduce"}


def test_the_table_names_only_registered_operators():
    named = {rule._type for rule in pir._TRANSLATIONS.values() if isinstance(rule, Rule)}
    assert len(named) > 250
    assert named - set(pl.ops.types()) == set()


def test_translations_in_code_name_only_registered_operators():
    named = set()
    for path in Path(pir.__file__).parent.glob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] in EMITTERS:
                first = call.args[ast.unparse(call.func) == "_reduce"]
                if isinstance(first, ast.Constant):
                    named.add(first.value)
    assert {"rsqrt", "select_input", "reduce_mean"} <= named
    assert named - set(pl.ops.types()) == set()


def test_families_of_translations_name_only_registered_operators():
    """Their operators' names are computed, so they are found by translating."""
    attrs = {"data_format": "NCHW"}
    named = set()
    for name, translate in pir.differences.TRANSLATIONS.items():
        if name.endswith("_interp") or translate.__qualname__.startswith(("_float_valued", "_reduction", "_rounding")):
            builder, x = Builder(pir._TRANSLATIONS.get, set(), 4), Value().like((1,), "float32")
            builder.declare(x, "x")
            count = len(pir.signatures.SIGNATURES[name][0].split())
            translate(builder, Node(name, [x, *[None] * (count - 1)], [x.like()], dict(attrs)))
            named.update(op.type for op in builder.block.ops)
    assert {"acosh", "reduce_amin", "bicubic_interp_v2", "trunc"} <= named
    assert named - set(pl.ops.types()) == set()
