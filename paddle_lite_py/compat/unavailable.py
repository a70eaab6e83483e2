"""What the rest of Paddle turns into. Private."""

from collections.abc import Callable
from typing import Any, NoReturn

from ..framework import Error


class MissingName(Error, AttributeError):
    """Also an AttributeError, so that `hasattr` answers no."""


class MissingModule(Error, ModuleNotFoundError):
    """Also an ImportError, so that optional imports are skipped."""


def refusal(name: str) -> str:
    return (
        f"{name} is not available: paddle_lite_py stands in for Paddle here, and it is an inference runtime. "
        "Training, layers and tensor maths need the real Paddle. "
        "To run an exported model on NumPy arrays: import paddle_lite_py as pl; pl.Predictor(path).run(arrays)"
    )


def refusing(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Error(refusal(name))

    return refuse


class Partial:
    """The base of a class that has only some of the attributes of Paddle's, and explains the absence of the others."""

    _paddle_name: str

    def __getattr__(self, name: str) -> Any:
        raise MissingName(refusal(f"{self._paddle_name}.{name}"))


def _explained_class(name: str, methods: dict[str, Any]) -> type:
    module, _, short_name = name.rpartition(".")
    return type(short_name, (Partial,), {"__module__": module, "_paddle_name": name, **methods})


def placeholder(name: str) -> type:
    """A class or function that can be imported, subclassed and given to `isinstance`, but not called."""
    return _explained_class(name, {"__new__": refusing(name)})


def inert(name: str) -> type:
    """A placeholder whose instances can be made, but not used. Its subclasses have no instances."""

    def create(cls: type, *args: Any, **kwargs: Any) -> object:
        if cls is not made:
            raise Error(refusal(name))
        return object.__new__(cls)

    made = _explained_class(name, {"__new__": create, "__call__": refusing(name)})
    return made
