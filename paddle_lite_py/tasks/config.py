"""The YAML that Paddle's toolkits write beside a model."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml

from ..framework import Error
from ..framework.errors import naming

T = TypeVar("T")

# This loader constructs nothing but text, lists and mappings, so a label such as `no` or `007` stays as it is written.
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
# PyYAML writes this one for a tuple, and it is read as a list.
_PLAIN_TAGS.add("tag:yaml.org,2002:python/tuple")
_DEEPEST = 50
_NULLS = ("", "~", "null", "Null", "NULL", "None")
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
# No size in a file is larger, in pixels.
_LARGEST_SIZE = 16384


def read_config(path: Path) -> Config:
    with naming(path):
        content = path.read_bytes()
        try:
            _check_events(content)
            values = yaml.load(content, _Loader)
        except yaml.YAMLError as error:
            reason = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
            raise Error(f"not valid YAML: {reason}") from None
        if not isinstance(values, dict):
            raise Error("expected a YAML mapping of settings")
    return Config(values, str(path))


def _check_events(content: bytes) -> None:
    """libyaml composes by recursion, so deep nesting would overflow the C stack."""
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise Error(f"the YAML is nested more than {_DEEPEST} deep")
        if (tag := getattr(event, "tag", None)) and tag not in _PLAIN_TAGS:
            raise Error(f"the YAML has the tag {tag}; only plain data is loaded")


class Config:
    """A mapping of settings. A getter converts a value, or raises an Error that says where it is and what is wrong.

    A setting is required if its getter is given no default.
    """

    def __init__(self, values: dict[str, Any] | None = None, where: str = "") -> None:
        self._values = {key: value for key, value in (values or {}).items() if value not in _NULLS}
        self._keys = list(values or ())
        self.where = where

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def error(self, problem: str) -> Error:
        return Error(f"{self.where}: {problem}")

    def allow(self, *keys: str) -> None:
        """A setting that we would pass over may change the numbers."""
        for key in self._values:
            if key not in keys:
                raise self.error(f"the setting {key!r} is not known")

    def _get(self, key: str, default: T | None, convert: Callable[[Any], T], expected: str) -> T:
        if key not in self._values:
            if default is None:
                raise self.error(f"{key} is missing")
            return default
        try:
            return convert(self._values[key])
        except (ValueError, TypeError, LookupError, ArithmeticError):
            raise self.error(f"{key} is {reprlib.repr(self._values[key])}; expected {expected}") from None

    def text(self, key: str, default: str | None = None) -> str:
        return self._get(key, default, _text, "text")

    def texts(self, key: str) -> list[str]:
        return self._get(key, None, lambda value: list(map(_text, _list(value))), "a list of texts")

    def choice(self, key: str, choices: dict[str, T], default: str) -> T:
        """The case of the name does not matter."""
        return self._get(key, choices[default], lambda name: choices[_text(name).lower()], " or ".join(choices))

    def flag(self, key: str, default: bool) -> bool:
        return self._get(key, default, lambda value: _FLAGS[_text(value).lower()], "true or false")

    def number(self, key: str, default: float | None = None) -> float:
        return self._get(key, default, _number, "a number")

    def per_channel(self, key: str, default: list[float] | None = None) -> list[float]:
        """One number for all channels, or one for each."""
        return self._get(key, default, lambda value: list(map(_number, _sized(value, (1, 3)))), "1 or 3 numbers")

    def size(self, key: str, default: int | None = None) -> int:
        return self._get(key, default, _size, f"a whole number from 1 to {_LARGEST_SIZE}")

    def sizes(self, key: str, count: int) -> list[int]:
        """One size stands for all of them."""

        def convert(value: Any) -> list[int]:
            sizes = list(map(_size, _sized(value, (1, count))))
            return sizes * (count // len(sizes))

        return self._get(key, None, convert, f"{count} whole numbers from 1 to {_LARGEST_SIZE}")

    def section(self, key: str) -> Config:
        """Empty if there is none."""
        values = self._get(key, None, _mapping, "a mapping") if key in self else {}
        return Config(values, f"{self.where}: {key}")

    def steps(self, key: str, known: Collection[str]) -> Iterator[tuple[str, Config]]:
        """The name and settings of each step in a list, written as `- Name: {...}` or as `- {type: Name, ...}`."""
        if key not in self:
            return
        for values in self._get(key, None, lambda value: list(map(_mapping, _list(value))), "a list of steps"):
            step = Config(values, f"{self.where}: {key}")
            if "type" in step:
                name = step.text("type")
                settings = Config({k: value for k, value in values.items() if k != "type"}, f"{step.where}: {name}")
            elif len(values) == 1:
                (name,) = values
                settings = step.section(name)
            else:
                raise step.error(f"the step with {list(values)} has no name; check its indentation")
            if name not in known:
                raise step.error(f"the step {name!r} is not known; the known ones are {', '.join(known)}")
            yield name, settings


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value


def _mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise TypeError
    return value


def _sized(value: Any, counts: tuple[int, ...]) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if len(values) not in counts:
        raise ValueError
    return values


def _number(value: Any) -> float:
    """The toolkits write a scale as a quotient, such as 1./255., and evaluate it."""
    dividend, slash, divisor = _text(value).partition("/")
    number = float(dividend) / float(divisor) if slash else float(dividend)
    if not math.isfinite(number):
        raise ValueError
    return number


def _size(value: Any) -> int:
    size = _number(value)
    if not size.is_integer() or not 1 <= size <= _LARGEST_SIZE:
        raise ValueError
    return int(size)
