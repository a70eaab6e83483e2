"""A program in which each name has one value, and the one place that edits it.

A `while` becomes a "loop" with one region, and a `conditional_block` a "branch" with two. What cannot be given a name
for each value (state, tensor arrays, what an operator's own block touches) is `mutable`, and stays as it is.
"""

import numpy as np

from .._native.wiring import Wiring
from ..framework import OpDesc
from .regions import Carried, Outcome, Region
from .values import Values

Shape = tuple[int, ...]


class Graph(Wiring):
    """pyx/graph/wiring.pyx has the questions that rules ask, and the edits of free operators."""

    def __init__(self, values: Values, main: Region, regions: dict[int, list[Region]], faulty: set[int]) -> None:
        super().__init__(values, main, regions, faulty)
        self.cache: dict[object, str] = {}

    def new_variable(self, like: str) -> str:
        return self.values.new_name(like)

    def new_constant(self, like: str, array: np.ndarray, lod: list[list[int]] | None = None) -> str:
        return self.values.new_constant(like, array, lod or [])

    def carried(self, loop: OpDesc) -> list[Carried]:
        (body,) = self.regions(loop)
        return list(map(Carried, loop.input("Initial"), body.arguments, body.end.input("X"), loop.output("Out")))

    def set_carried(self, loop: OpDesc, carried: list[Carried]) -> None:
        (body,) = self.regions(loop)
        self._arguments.difference_update(body.arguments)
        body.arguments = [each.argument for each in carried]
        self._arguments.update(body.arguments)
        self._set_results(loop, [each.result for each in carried])
        self._set_inputs(
            [
                (loop, "Initial", [each.initial for each in carried]),
                (body.end, "X", [each.following for each in carried]),
            ]
        )

    def outcomes(self, branch: OpDesc) -> list[Outcome]:
        taken, otherwise = self.regions(branch)
        return list(map(Outcome, taken.end.input("X"), otherwise.end.input("X"), branch.output("Out")))

    def set_outcomes(self, branch: OpDesc, outcomes: list[Outcome]) -> None:
        taken, otherwise = self.regions(branch)
        self._set_results(branch, [each.result for each in outcomes])
        self._set_inputs(
            [
                (taken.end, "X", [each.when_true for each in outcomes]),
                (otherwise.end, "X", [each.when_false for each in outcomes]),
            ]
        )

    def merge_branches(self, first: OpDesc, second: OpDesc, outcomes: list[Outcome]) -> None:
        """`second` takes the condition and the true side of `first`, and its own true side becomes the false one."""
        taken, spare = self.regions(first)
        otherwise, also_spare = self.regions(second)
        self._set_regions(second, [taken, otherwise])
        self._set_results(first, [])
        self.set_outcomes(second, outcomes)
        condition = first.input("Cond")
        self._set_inputs(
            [(second, "Cond", condition), (first, "Cond", []), (spare.end, "X", []), (also_spare.end, "X", [])]
        )
        self._forget(first)

    def insert(self, region: Region, position: int, added: list[OpDesc]) -> None:
        """Into a region below the operator in hand."""
        region.ops[position:position] = added
        self.adopt(added, region)
