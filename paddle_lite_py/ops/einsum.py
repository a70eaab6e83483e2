"""Einstein summation."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ._rules import Dim, Shape, broadcast, broadcast_size, promoted

# Below this many input elements, searching for a contraction order costs more than it saves.
_SEARCH_SIZE = 4096


def _terms(equation: str) -> tuple[list[str], str]:
    """The labels of each operand and of the result. One dot stands for the ellipsis."""
    left, arrow, result = equation.replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        unrepeated = [label for label in left if label.isalpha() and left.count(label) == 1]
        result = "." + "".join(sorted(unrepeated))
    return left.split(","), result


def _result_shape(equation: str, shapes: Sequence[Shape]) -> list[Dim]:
    terms, result = _terms(equation)
    if len(terms) != len(shapes):
        raise Error(f"equation {equation!r} has {len(terms)} operands, but there are {len(shapes)}")
    sizes: dict[str, list[Dim]] = defaultdict(list)
    unlabelled = []
    for term, shape in zip(terms, shapes, strict=True):
        before, ellipsis, after = term.partition(".")
        spare = len(shape) - len(before + after)
        if spare < 0 or (spare and not ellipsis):
            raise Error(f"equation {equation!r} does not suit an operand of shape {list(shape)}")
        start, end = len(before), len(before) + spare
        unlabelled.append(shape[start:end])
        for label, size in zip(before + after, [*shape[:start], *shape[end:]], strict=True):
            sizes[label].append(size)
    axes = {label: [broadcast_size(each)] for label, each in sizes.items()}
    axes["."] = broadcast(*unlabelled)
    if not axes.keys() >= set(result):
        raise Error(f"the result of equation {equation!r} has a label that no operand has")
    return [size for label in result for size in axes[label]]


@register("einsum")
class Einsum(Operator):
    def _infer(self) -> None:
        shapes = [operand.shape for operand in self._types("Operands")]
        self._declare("Out", _result_shape(self.attr("equation"), shapes), promoted(self, "Operands"))

    def compute(self) -> None:
        operands = self.input_list("Operands")
        search = len(operands) > 1 and sum(operand.size for operand in operands) > _SEARCH_SIZE
        self.set_output("Out", np.einsum(self.attr("equation"), *operands, optimize=search))
