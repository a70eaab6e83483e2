"""The one exception type that callers see, and the faults that become it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def printable(line: str) -> str:
    """`line`, with control characters (line breaks too) and undecodable bytes written as escapes."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


class Error(Exception):
    """Something is wrong with a model or its input; the message names the cause."""

    __module__ = "paddle_lite_py"

    def __init__(self, *args: object, **details: object) -> None:
        # Messages quote names from models, which must not act on the terminal or log that shows them.
        super().__init__(*(printable(arg) if isinstance(arg, str) else arg for arg in args), **details)


class Unknowable(ArithmeticError):
    """A rule for the types of an operator's outputs needs something that only a run will tell.

    In a run it is a fault like any other: only a wildly negative attribute can look like an unknown size there.
    """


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
        # A traceback prints the cause's text too.
        raise Error(f"{cause}: {describe(fault)}") from (fault if str(fault).isprintable() else None)


@contextmanager
def naming(source: str | os.PathLike[str]) -> Iterator[None]:
    """Turns a failure to use the file `source` into an Error that starts with its path."""
    path = os.fspath(source)
    check_path(path)
    try:
        yield
    except Error as error:
        raise Error(f"{path}: {error}") from None
    except MemoryError:
        raise Error(f"{path}: out of memory") from None
    except OSError as error:
        raise Error(f"{path}: {os_reason(error, Path(path))}") from None


def check_path(path: str) -> None:
    try:
        if b"\0" in os.fsencode(path):
            raise Error(f"{path}: a path cannot hold a null character")
    except UnicodeEncodeError:
        raise Error(f"{path}: the file system cannot encode this path") from None


def os_reason(error: OSError, path: Path) -> str:
    return broken_link(path) or error.strerror or str(error)


def broken_link(path: Path) -> str:
    """Words for the link, at `path` or above it, that leads nowhere. Empty if there is none."""
    for link in (path, *path.parents):
        if os.path.islink(link):
            try:
                link.stat()
            except PermissionError:
                return ""
            except OSError:
                subject = "" if link == path else f"{link} is "
                return f"{subject}a broken link to {os.readlink(link)}"
    return ""
