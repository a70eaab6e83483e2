"""What the rest of Paddle turns into. Private."""

from typing import Any, NoReturn

from ..framework import Error


class MissingName(Error, AttributeError):
    """Also an AttributeError, so that `hasattr` answers no."""


class MissingModule(Error, ModuleNotFoundError):
    """Also an ImportError, so that optional imports are skipped."""


def refusal(name: str) -> str:
    return (
        f"{name} is not available: paddle_lite_py stands in for Paddle here, and it is an inference runtime. "
        "It runs exported models on NumPy arrays; training, layers and tensor maths need the real Paddle"
    )


def placeholder(name: str) -> type:
    """A class that can be imported, subclassed and given to `isinstance`, but has no instances."""

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise Error(refusal(name))

    module, _, short_name = name.rpartition(".")
    return type(short_name, (), {"__new__": refuse, "__module__": module})
