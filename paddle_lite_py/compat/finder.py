"""Serve the modules of the table through Python's import system. Private."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from ..framework import Error
from .modules import MODULES, is_for_training, training_class
from .unavailable import MissingModule, MissingName, refusal

ROOTS = ("paddle", "paddlelite")


class Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        dotted = f"{self.__name__}.{name}"
        if dotted in MODULES:
            return importlib.import_module(dotted)
        raise MissingName(refusal(dotted))


class TrainingModule(Module):
    """Has every name. One in lower case may be a function or a module, so this class stands for both."""

    def __getattr__(self, name: str) -> Any:
        dotted = f"{self.__name__}.{name}"
        if name.startswith("_") or dotted in MODULES:
            return super().__getattr__(name)
        return vars(self).setdefault(name, training_class(dotted) if name[:1].isupper() else TrainingModule(dotted))

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise Error(refusal(self.__name__))


class Finder:
    """A module is made on import, since PaddleX asserts that `paddle` is not loaded until it asks."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ROOTS:
            return None
        if name not in MODULES and not is_for_training(name):
            raise MissingModule(refusal(name))
        # As packages, they also bring a failed `from paddle.x import y` here.
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> Module:
        kind = TrainingModule if is_for_training(spec.name) else Module
        return kind(spec.name, "paddle_lite_py, standing in for Paddle's inference interfaces.")

    def exec_module(self, module: ModuleType) -> None:
        names = MODULES.get(module.__name__, {})
        vars(module).update(names)
        module.__all__ = [name for name in names if name[0] != "_"]  # type: ignore[attr-defined]
