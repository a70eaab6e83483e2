"""The running order of the optimized operators."""

from ..framework import OpDesc
from ..graph.graph import Graph
from ..graph.regions import Region, result_of
from .patterns import CONVS, TRANSPOSED_CONVS

_STAGES = (*CONVS, *TRANSPOSED_CONVS, "pool2d", "blend", "join_enlarged")


def bring_readers_close(graph: Graph) -> None:
    """Delay an image operator until just before the next one that alone reads it, so that the two can form a chain."""
    for region in {graph.home(op) for op in graph.walk()}:
        region.ops = _reordered(graph, region)


def _next_stage(graph: Graph, op: OpDesc) -> OpDesc | None:
    readers = [reader for name in op.output_names for reader in graph.readers(name)]
    if op.type not in _STAGES or not graph.is_free(op) or len(readers) != 1 or readers[0].type not in _STAGES:
        return None
    (reader,) = readers
    is_main_input = (reader.input("Input") or reader.input("X")) == [result_of(op)]
    return reader if is_main_input and graph.home(reader) is graph.home(op) else None


def _reordered(graph: Graph, region: Region) -> list[OpDesc]:
    delayed: dict[int, OpDesc] = {}
    ordered: list[OpDesc] = []
    for op in graph.operators(region):
        if (reader := _next_stage(graph, op)) is not None:
            delayed[id(reader)] = op
            continue
        run = [op]
        while id(run[-1]) in delayed:
            run.append(delayed.pop(id(run[-1])))
        ordered += reversed(run)
    return ordered
