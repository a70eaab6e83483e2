"""Where a run's time goes."""

from __future__ import annotations

import statistics
from collections import defaultdict
from dataclasses import dataclass

from .._native.operator import Operator
from .predictor import Feeds, Predictor


@dataclass(frozen=True)
class Event:
    """One step of one run: an operator, or a chain of them that ran interleaved."""

    types: str
    output: str
    kernel: str
    flops: float
    start: float
    seconds: float


def record(predictor: Predictor, feeds: Feeds, runs: int) -> list[list[Event]]:
    """The events of each of `runs` runs, after one that warms up."""
    predictor.run(feeds)
    context = predictor._executor._context
    recorded = []
    try:
        for _ in range(runs):
            steps: list[tuple[list[Operator], float, float]] = []
            context.profile = steps
            predictor.run(feeds)
            recorded.append([_event(*step) for step in steps if step[0][0].type not in ("feed", "fetch")])
    finally:
        context.profile = None
    return recorded


def _event(operators: list[Operator], start: float, end: float) -> Event:
    return Event(
        "+".join(operator.type for operator in operators),
        next((names[0] for names in operators[-1].outputs.values() if names), ""),
        "+".join(getattr(operator, "method", "numpy") or "simd" for operator in operators),
        sum(getattr(operator, "flops", 0.0) for operator in operators),
        start,
        end - start,
    )


def typical(runs: list[list[Event]]) -> list[Event]:
    """An event for each step, with its median time in a run. The turns of a loop are added up."""
    by_step: dict[tuple[str, str], list[list[Event]]] = defaultdict(lambda: [[] for _ in runs])
    for number, events in enumerate(runs):
        for event in events:
            by_step[event.types, event.output][number].append(event)
    merged = []
    for each_run in by_step.values():
        turns = next(events for events in each_run if events)
        seconds = statistics.median(sum(event.seconds for event in events) for events in each_run)
        first = turns[0]
        merged.append(Event(first.types, first.output, first.kernel, sum(e.flops for e in turns), first.start, seconds))
    return merged
