"""Operator classes, by Paddle's type name in CamelCase: `transpose2` is `Transpose2`.

`create`, `register`, `types`, `Operator` and those classes are public; the modules of this package are not.
"""

import importlib
from collections.abc import Iterator
from fnmatch import fnmatchcase

from .._native import FAMILIES
from .._native.operator import Operator, class_name, register, registered, registered_types, registry, sharing_slots
from ..framework import Error, OpDesc, Scope
from ..framework.locking import importing

__all__ = ["Operator", "create", "register", "types"]

_all_imported = False


def _families(op_type: str | None) -> Iterator[str]:
    """Every module, the likeliest first: importing them all takes longer than running a small model."""
    yield from (module for module, listed in FAMILIES.items() if op_type in listed)
    for module, listed in FAMILIES.items():
        if any(fnmatchcase(str(op_type), pattern) for pattern in listed if "*" in pattern):
            yield module
    yield from FAMILIES


def _find(op_type: str | None) -> type[Operator] | None:
    """The class of a type. None asks for every family to be imported."""
    global _all_imported
    if op_type in registry:
        return registry[op_type]
    if registered(op_type) is None and not _all_imported:
        with importing:
            for family in _families(op_type):
                importlib.import_module(family)
                if registered(op_type):
                    break
            else:
                _all_imported = True
    return registered(op_type)


def _is_users(op_type: str) -> bool:
    """Whether a class from outside this package is registered for the type."""
    return op_type in registry and not registry[op_type].__module__.startswith("paddle_lite_py.")


def create(desc: OpDesc, scope: Scope) -> Operator:
    """The operator that `desc` describes, bound to the variables of `scope`."""
    return _class_of(desc)(desc.inputs, desc.outputs, desc.attrs, scope)


def _create_sharing(desc: OpDesc, scope: Scope) -> Operator:
    """As `create`, for a desc whose slots will stay as they are while the operator is in use."""
    return sharing_slots(_class_of(desc), desc, scope)


def _class_of(desc: OpDesc) -> type[Operator]:
    operator_class = registry.get(desc.type) or _find(desc.type)
    if operator_class is None:
        raise Error(f"unknown operator: {desc.type}")
    return operator_class


def types() -> list[str]:
    """Every registered operator type."""
    _find(None)
    return registered_types()


def __getattr__(name: str) -> type[Operator]:
    for op_type in types() if name[:1].isupper() else ():
        if class_name(op_type) == name:
            return registry[op_type]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *map(class_name, types())]
