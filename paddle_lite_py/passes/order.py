"""The running order of the optimized operators."""

from ..framework import OpDesc
from .graph import Graph, result_of
from .patterns import CONVS, TRANSPOSED_CONVS

_STAGES = (*CONVS, *TRANSPOSED_CONVS, "pool2d", "blend", "join_enlarged")


def bring_readers_close(graph: Graph) -> list[OpDesc]:
    """Delay an image operator until just before the next one that alone reads it, so that the two can form a chain."""
    delayed: dict[int, OpDesc] = {}
    ordered: list[OpDesc] = []
    for op in graph:
        if op.type in _STAGES and graph.sole_producer(result_of(op)) is op:
            (reader,) = graph.readers(result_of(op))
            if reader.type in _STAGES and (reader.input("Input") or reader.input("X")) == [result_of(op)]:
                delayed[id(reader)] = op
                continue
        run = [op]
        while id(run[-1]) in delayed:
            run.append(delayed.pop(id(run[-1])))
        ordered += reversed(run)
    return ordered
