"""Operator classes, by Paddle's type name in CamelCase: `transpose2` is `Transpose2`.

`create`, `register`, `types`, `Operator` and those classes are public; the modules of this package are not.
"""

import importlib
import pkgutil

from .. import _native
from .._native.operator import Operator, class_name, register, registry
from ..framework import Error, OpDesc, Scope

__all__ = ["Operator", "create", "register", "types"]


def create(desc: OpDesc, scope: Scope) -> Operator:
    """The operator that `desc` describes, bound to the variables of `scope`."""
    if desc.type not in registry:
        raise Error(f"unknown operator: {desc.type}")
    return registry[desc.type](desc.inputs, desc.outputs, desc.attrs, scope)


def types() -> list[str]:
    """Every registered operator type."""
    return sorted(registry)


def __getattr__(name: str) -> type[Operator]:
    for op_type, operator_class in registry.items():
        if class_name(op_type) == name:
            return operator_class
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *map(class_name, registry)]


# An operator registers itself where it is defined, so there is no list to edit.
for _package, _path in ((_native.__name__, _native.__path__), (__name__, __path__)):
    for _module in pkgutil.iter_modules(_path):
        importlib.import_module(f"{_package}.{_module.name}")
