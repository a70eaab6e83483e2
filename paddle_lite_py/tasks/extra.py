"""The libraries of the `tasks` extra, which may be missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..framework import Error


class MissingExtra(Error, ImportError):
    """Also an ImportError, since that is what a failed import is expected to raise."""


@contextmanager
def needs_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtra(f"this needs the tasks extra ({error}): pip install 'paddle-lite-py[tasks]'") from None
