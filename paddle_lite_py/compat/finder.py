"""Serve the modules of the table through Python's import system. Private."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .modules import MODULES
from .unavailable import MissingModule, MissingName, refusal

ROOTS = ("paddle", "paddlelite")


class Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        dotted = f"{self.__name__}.{name}"
        if dotted in MODULES:
            return importlib.import_module(dotted)
        raise MissingName(refusal(dotted))


class Finder:
    """A module is made on import, since PaddleX asserts that `paddle` is not loaded until it asks."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ROOTS:
            return None
        if name not in MODULES:
            raise MissingModule(refusal(name))
        # As packages, they also bring a failed `from paddle.x import y` here.
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> Module:
        return Module(spec.name, "paddle_lite_py, standing in for Paddle's inference interfaces.")

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(MODULES[module.__name__])
        module.__all__ = [name for name in MODULES[module.__name__] if name[0] != "_"]  # type: ignore[attr-defined]
