"""An einsum of one or two tensors becomes sums, transposes and one matrix product."""

from collections import Counter
from dataclasses import dataclass
from string import digits
from typing import Any

import numpy as np

from .._native.typed import Size
from ..framework import OpDesc
from ..graph.graph import Graph
from .rules import Rule, rule

RULES: list[Rule] = []


@dataclass(frozen=True)
class _Term:
    """A value, with one letter for each axis. Digits stand for the axes of an ellipsis."""

    name: str
    labels: str


class _Writer:
    """Collects the operators that take the place of an einsum."""

    def __init__(self, graph: Graph, result: str) -> None:
        self._graph, self._result = graph, result
        self.ops: list[OpDesc] = []

    def add(self, op_type: str, inputs: dict[str, list[str]], **attrs: Any) -> str:
        name = self._graph.new_variable(self._result)
        self.ops.append(OpDesc(op_type, inputs, {"Out": [name]}, attrs))
        return name

    def summed(self, term: _Term, wanted: str) -> _Term:
        """`term` without the axes that are not wanted."""
        axes = [axis for axis, label in enumerate(term.labels) if label not in wanted]
        if not axes:
            return term
        return _Term(self.add("reduce_sum", {"X": [term.name]}, dim=axes), _among(term.labels, wanted))

    def arranged(self, term: _Term, labels: str) -> _Term:
        if term.labels == labels:
            return term
        axes = [term.labels.index(label) for label in labels]
        return _Term(self.add("transpose2", {"X": [term.name]}, axis=axes), labels)

    def merged(self, name: str, first: int, count: int) -> str:
        """With one axis in place of `count`, which may be none."""
        if count == 0:
            return self.add("unsqueeze2", {"X": [name]}, axes=[first])
        if count == 1:
            return name
        return self.add("flatten_contiguous_range", {"X": [name]}, start_axis=first, stop_axis=first + count - 1)

    def as_matrices(self, name: str, batch: str, rows: str, columns: str) -> str:
        name = self.merged(name, len(batch) + len(rows), len(columns))
        return self.merged(name, len(batch), len(rows))

    def size(self, term: _Term, label: str) -> str:
        """A tensor that holds the size of one axis."""
        axis, shape = term.labels.index(label), self.add("shape", {"Input": [term.name]})
        return self.add("slice", {"Input": [shape]}, axes=[0], starts=[axis], ends=[axis + 1])

    def stretched(self, term: _Term, other: _Term, label: str) -> _Term:
        """`term` with the size that `other` has on this axis, unless that is 1. If they are equal it is a view."""
        sizes, goal = [self.size(term, each) for each in term.labels], self.size(other, label)
        axis, one = term.labels.index(label), self._graph.new_constant("one", np.ones(1, np.int32))
        is_one = self.add("equal", {"X": [goal], "Y": [one]})
        sizes[axis] = self.add("where", {"Condition": [is_one], "X": [sizes[axis]], "Y": [goal]})
        return _Term(self.add("expand_as_v2", {"X": [term.name], "@target_shape[]": sizes}), term.labels)

    def matched(self, x: _Term, y: _Term, output: str) -> tuple[_Term, _Term]:
        """An einsum may broadcast an axis that it sums over, which a matrix product does not."""
        x_shape, y_shape = (self._graph.type(term.name).shape or () for term in (x, y))
        for label in _without(_among(x.labels, y.labels), output):
            x_size, y_size = x_shape[x.labels.index(label)], y_shape[y.labels.index(label)]
            if x_size == y_size:
                continue
            # Unless `y` is the one that may be 1, this also refuses sizes that do not fit.
            if _may_be_one(x_size) or not _may_be_one(y_size):
                x = self.stretched(x, y, label)
            if _may_be_one(y_size):
                y = self.stretched(y, x, label)
        return x, y

    def product(self, x: _Term, y: _Term, output: str) -> _Term:
        x, y = self.matched(x, y, output)
        x, y = self.summed(x, output + y.labels), self.summed(y, output + x.labels)
        batch = _among(_among(output, x.labels), y.labels)
        inner = _without(_among(x.labels, y.labels), output)
        rows, columns = _without(x.labels, y.labels), _without(y.labels, x.labels)
        # The product can read the second operand either way round, so its last axis stays last.
        turned = y.labels.endswith(tuple(inner))
        y_groups = (columns, inner) if turned else (inner, columns)
        left = self.as_matrices(self.arranged(x, batch + rows + inner).name, batch, rows, inner)
        right = self.as_matrices(self.arranged(y, batch + "".join(y_groups)).name, batch, *y_groups)
        name = self.add("matmul_v2", {"X": [left], "Y": [right]}, trans_x=False, trans_y=turned)
        if len(rows) != 1 or len(columns) != 1:
            sizes = [self.size(_Term(name, batch), label) for label in batch]
            sizes += [self.size(x if label in rows else y, label) for label in rows + columns]
            # From one axis, so that reshape cannot take a size of 0 for "as in the input".
            name = self.add("reshape2", {"X": [self.merged(name, 0, len(batch) + 2)], "ShapeTensor": sizes})
        return _Term(name, batch + rows + columns)


def _may_be_one(size: int | Size) -> bool:
    return size == 1 or isinstance(size, Size)


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str] | None:
    """The labels of each operand and of the result. None if the equation is faulty or takes a diagonal."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    written = left.split(",")
    letters = "".join(part.replace("...", "", 1) for part in [*written, output])
    if len(written) != len(ranks) or not (letters.isascii() and letters.isalpha()):
        return None
    operands = []
    for part, rank in zip(written, ranks, strict=True):
        hidden = rank - len(part.replace("...", ""))
        # Ellipses line up at their ends.
        operands.append(part.replace("...", digits[: max(hidden, 0)][::-1]))
    counts = Counter("".join(operands))
    ellipsis = _among(digits[::-1], "".join(counts))
    if not arrow:
        output = "..." + "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    output = output.replace("...", ellipsis)
    if list(map(len, operands)) != ranks or not set(ellipsis) <= set(output) <= set(counts):
        return None
    return (operands, output) if all(len(set(labels)) == len(labels) for labels in [*operands, output]) else None


@rule(RULES, "einsum")
def as_matrix_product(graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    names, results = op.input("Operands"), op.output("Out")
    if len(names) not in (1, 2) or [name for name in op.output_names if graph.is_needed(name)] != results:
        return None
    ranks = [rank for name in names if (rank := graph.rank(name)) is not None]
    are_plain = all(graph.is_float32(name) and not graph.type(name).lod_level for name in names)
    parsed = _parse(str(op.attrs.get("equation")), ranks) if are_plain and len(ranks) == len(names) else None
    # Files differ on the rank of a result that is one number.
    if parsed is None or not parsed[1]:
        return None
    terms, output = list(map(_Term, names, parsed[0])), parsed[1]
    writer = _Writer(graph, results[0])
    result = writer.summed(terms[0], output) if len(terms) == 1 else writer.product(terms[0], terms[1], output)
    name = writer.arranged(result, output).name
    if not writer.ops:
        return graph.forward(results[0], name)
    writer.ops[-1].outputs = {"Out": results}
    return writer.ops
