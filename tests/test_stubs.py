import ast
import importlib
import pkgutil
from pathlib import Path

import pytest

from paddle_lite_py import _native


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(_native.__path__)])
def test_a_compiled_module_has_a_stub_that_names_only_what_is_there(name):
    module = importlib.import_module(f"{_native.__name__}.{name}")
    stub = ast.parse(Path(_native.__path__[0], f"{name}.pyi").read_text())
    defined = {node.name for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    protocols = {node.name for node in stub.body if "Protocol" in map(ast.unparse, getattr(node, "bases", ()))}
    assert defined - protocols <= set(vars(module))
