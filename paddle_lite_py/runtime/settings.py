"""Where and how models run, and the scope that sets the defaults."""

from __future__ import annotations

import os
import re
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from ..framework import Error
from ..framework.errors import check_path
from .threads import thread_count

_CHOICES = {"device": ("cpu", "opencl"), "precision": ("normal", "low"), "memory": ("normal", "low")}


@dataclass(frozen=True)
class Settings:
    """What an executor runs with. `threads` is the number in use, which may be less than was asked for."""

    device: str
    threads: int
    precision: str
    memory: str
    cache_dir: str | None = None


_scopes: ContextVar[tuple[Settings, ...]] = ContextVar("runtimes", default=())


def _defaults(threads: int) -> Settings:
    return Settings("cpu", threads, "normal", "normal")


def _absolute_folder(cache_dir: str | os.PathLike[str]) -> str:
    """It must stay the same folder when the working directory changes."""
    if not isinstance(cache_dir, str | os.PathLike) or not os.fspath(cache_dir):
        raise Error(f"cache_dir is {cache_dir!r}; expected the path of a folder, or None")
    check_path(os.fsdecode(cache_dir))
    return os.path.abspath(os.fsdecode(cache_dir))


class Runtime:
    """Defaults for the predictors and executors that this thread creates inside a `with` block.

    What is left as None comes from the enclosing block. `cache_dir` is where predictors keep their prepared models.
    """

    def __init__(
        self,
        device: str | None = None,
        threads: int | None = None,
        precision: str | None = None,
        memory: str | None = None,
        *,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        given = {"device": device, "threads": threads, "precision": precision, "memory": memory}
        self._given: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        for name, allowed in _CHOICES.items():
            value = self._given.get(name, allowed[0])
            if value not in allowed and not (name == "device" and re.fullmatch("opencl:[0-9]{1,4}", str(value))):
                raise Error(f"{name} is {given[name]!r}; expected {' or '.join(map(repr, allowed))}")
        if threads is not None:
            self._given["threads"] = thread_count(threads)
        if cache_dir is not None:
            self._given["cache_dir"] = _absolute_folder(cache_dir)

    @staticmethod
    def current() -> Settings:
        """The `device`, `threads`, `precision`, `memory` and `cache_dir` in force on this thread."""
        scopes = _scopes.get()
        return scopes[-1] if scopes else _defaults(thread_count(None))

    def _settings(self) -> Settings:
        # The default number of threads takes some finding out, so it is not sought when a number is given.
        if "threads" in self._given and not _scopes.get():
            return replace(_defaults(self._given["threads"]), **self._given)
        return replace(self.current(), **self._given)

    def __enter__(self) -> Settings:
        settings = self._settings()
        _scopes.set((*_scopes.get(), settings))
        return settings

    def __exit__(self, *exception: object) -> None:
        _scopes.set(_scopes.get()[:-1])

    def __repr__(self) -> str:
        return f"Runtime({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"
