"""Where and how models run, and the scope that sets the defaults."""

from __future__ import annotations

import re
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from ..framework import Error
from .threads import thread_count

_CHOICES = {"device": ("cpu", "opencl"), "precision": ("normal", "low"), "memory": ("normal", "low")}


@dataclass(frozen=True)
class Settings:
    """What an executor runs with. `threads` is the number in use, which may be less than was asked for."""

    device: str
    threads: int
    precision: str
    memory: str


_scopes: ContextVar[tuple[Settings, ...]] = ContextVar("runtimes", default=())


class Runtime:
    """Defaults for the predictors and executors that this thread creates inside a `with` block.

    What is left as None comes from the enclosing block.
    """

    def __init__(
        self,
        device: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        memory: str | None = None,
    ) -> None:
        given = {"device": device, "threads": threads, "precision": precision, "memory": memory}
        self._given: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        for name, allowed in _CHOICES.items():
            value = self._given.get(name, allowed[0])
            if value not in allowed and not (name == "device" and re.fullmatch("opencl:[0-9]{1,4}", str(value))):
                raise Error(f"{name} is {given[name]!r}; expected {' or '.join(map(repr, allowed))}")
        if threads is not None:
            self._given["threads"] = thread_count(threads)

    @staticmethod
    def current() -> Settings:
        """The `device`, `threads`, `precision` and `memory` in force on this thread."""
        scopes = _scopes.get()
        return scopes[-1] if scopes else Settings("cpu", thread_count(None), "normal", "normal")

    def _settings(self) -> Settings:
        return replace(self.current(), **self._given)

    def __enter__(self) -> Settings:
        settings = self._settings()
        _scopes.set((*_scopes.get(), settings))
        return settings

    def __exit__(self, *exception: object) -> None:
        _scopes.set(_scopes.get()[:-1])

    def __repr__(self) -> str:
        return f"Runtime({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"
