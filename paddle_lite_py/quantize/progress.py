"""How a caller follows the work."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

_Item = TypeVar("_Item")


class Progress(Protocol):
    """Passes on the items of a stage as they are worked through."""

    def __call__(self, stage: str, items: Iterable[_Item], /) -> Iterable[_Item]: ...


def unseen(stage: str, items: Iterable[_Item]) -> Iterable[_Item]:
    return items
