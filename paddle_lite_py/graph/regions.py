"""The parts of a graph in single-assignment form."""

from typing import NamedTuple

from .._native.wiring import result_of
from ..framework import BlockDesc, OpDesc

__all__ = ["UNSET", "Carried", "Outcome", "Region", "result_of"]

# In place of a name: the variable has no value on this path.
UNSET = ""


class Region:
    """Operators in running order. `end` is a "yield" whose slot X has the values that it hands to its owner.

    A loop's body also has `arguments`, and yields its next Condition. A region may read the values of those around it.
    """

    def __init__(self, block: BlockDesc | None, ops: list[OpDesc] | None = None) -> None:
        self.block = block
        self.ops = [] if ops is None else ops
        self.end = OpDesc("yield", {"X": []})
        self.arguments: list[str] = []
        # What runs before `ops`, once for all the turns of a loop around the region. The key is that loop's body.
        self.prologues: dict[Region, Region] = {}

    @property
    def parts(self) -> list["Region"]:
        """In running order."""
        return [*self.prologues.values(), self]


class Carried(NamedTuple):
    """A loop variable: before the loop, at the start of a turn, at the end of it, and after the loop."""

    initial: str
    argument: str
    following: str
    result: str


class Outcome(NamedTuple):
    """A result of a branch, and the value that it takes on each side."""

    when_true: str
    when_false: str
    result: str
