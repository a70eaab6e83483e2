"""Drop what no result depends on, even where it feeds itself around a loop."""

from ..framework import OpDesc, dataflow
from ..graph.graph import Graph


def drop_dead_code(graph: Graph) -> None:
    """Exporters carry every name that a loop or a branch assigns, whether or not anything reads it."""
    operators = list(graph.walk())
    needed = _needed_values(graph, operators)
    graph.remove([op for op in operators if needed.isdisjoint(dataflow.own_writes(op))])
    for op in operators:
        if op.type == "loop":
            graph.set_carried(
                op, [each for each in graph.carried(op) if not needed.isdisjoint((each.argument, each.result))]
            )
        elif op.type == "branch":
            graph.set_outcomes(op, [each for each in graph.outcomes(op) if each.result in needed])


def _needed_values(graph: Graph, operators: list[OpDesc]) -> set[str]:
    # For the values of loops and branches, what each may be.
    sources: dict[str, list[str]] = {}
    pending = list(graph.main.end.input_names)
    for op in operators:
        if op.type == "loop":
            pending += op.input("Condition") + graph.regions(op)[0].end.input("Condition")
            for each in graph.carried(op):
                sources[each.argument] = sources[each.result] = [each.initial, each.following]
        elif op.type == "branch":
            pending += op.input_names
            sources.update({each.result: [each.when_true, each.when_false] for each in graph.outcomes(op)})
        elif not graph.is_free(op) and op.type not in ("yield", "fetch"):
            pending += op.input_names
    needed: set[str] = set()
    while pending:
        name = pending.pop()
        if name in needed:
            continue
        needed.add(name)
        if name in sources:
            pending += sources[name]
        elif (source := graph.definer(name)) is not None and graph.is_free(source):
            pending += source.input_names
    return needed
