"""The one exception type, and the faults that become it."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Something is wrong with a model or its input; the message names the cause."""

    __module__ = "paddle_lite_py"


# What NumPy and Python raise when a model's slots, attributes or shapes make no sense.
FAULTS = (Error, ValueError, TypeError, AttributeError, LookupError, ArithmeticError, MemoryError, RecursionError)


def describe(fault: Exception) -> str:
    return f"{fault} is missing" if isinstance(fault, KeyError) else str(fault)


@contextmanager
def blaming(cause: str) -> Iterator[None]:
    """Turns any other fault into an Error that starts with `cause`."""
    try:
        yield
    except Error:
        raise
    except FAULTS as fault:
        raise Error(f"{cause}: {describe(fault)}") from fault
