"""`paddle-lite-py profile`."""

import json
from pathlib import Path

import click

from ..formats.loader import load_with_files
from ..framework import Error
from ..framework.errors import printable
from ..runtime import Predictor, profiling
from .files import protect_inputs, replacing
from .options import device_option, model_argument, params_option, threads_option
from .samples import inputs_option, precision_option, sample_feeds, shape_option


@click.command()
@model_argument
@params_option
@shape_option
@inputs_option
@threads_option
@device_option
@precision_option
@click.option("--runs", type=click.IntRange(min=1), default=20, show_default=True)
@click.option("--top", type=click.IntRange(min=1), help="List only this many of the slowest steps.")
@click.option("--trace", type=click.Path(dir_okay=False, path_type=Path), help="Write a Chrome trace, for Perfetto.")
def profile(
    model: str,
    params: str | None,
    shapes: tuple[str, ...],
    inputs: Path | None,
    threads: int | None,
    device: str,
    precision: str,
    runs: int,
    top: int | None,
    trace: Path | None,
) -> None:
    """Show the median time, speed and kernel of each step of MODEL. Operators joined by + run as one chain."""
    program, model_files = load_with_files(model, params)
    feeds, *others = sample_feeds(program.origin_program, shapes, inputs)
    if others:
        raise Error("a profile is of one set of inputs; give one --shape, or --inputs")
    if trace:
        protect_inputs([trace], model_files + ([inputs] if inputs else []))
    recorded = profiling.record(Predictor(program, threads, device, precision), feeds, runs)
    events = profiling.typical(recorded)
    total = sum(event.seconds for event in events)
    click.echo(f"{'ms':>9}{'%':>6}{'GFLOP/s':>9}  operator (kernel) -> output")
    for event in sorted(events, key=lambda event: -event.seconds)[:top] if top else events:
        click.echo(
            printable(
                f"{_figures(event.seconds, event.flops, total)}  {event.types} ({event.kernel}) -> {event.output}"
            )
        )
    click.echo(f"{_figures(total, sum(event.flops for event in events), total)}  in all, {len(events)} steps")
    if device != "cpu":
        for place, own in _by_place(events).items():
            click.echo(f"{_figures(sum(e.seconds for e in own), sum(e.flops for e in own), total)}  {place}")
    if trace:
        _write_trace(trace, [event for run in recorded for event in run])


def _figures(seconds: float, flops: float, total: float) -> str:
    speed = f"{flops / seconds / 1e9:9.1f}" if flops and seconds else f"{'':9}"
    return f"{1e3 * seconds:9.3f}{100 * seconds / (total or 1):6.1f}{speed}"


def _write_trace(path: Path, events: list[profiling.Event]) -> None:
    slices = [
        {"name": event.types, "ph": "X", "pid": 0, "tid": 0, "ts": 1e6 * (event.start - events[0].start)}
        | {"dur": 1e6 * event.seconds, "args": {"kernel": event.kernel, "output": event.output, "flops": event.flops}}
        for event in events
    ]
    with replacing(path) as stream:
        stream.write(json.dumps({"traceEvents": slices}).encode())


def _by_place(events: list[profiling.Event]) -> dict[str, list[profiling.Event]]:
    on_device = [event for event in events if event.kernel.startswith("opencl")]
    return {
        "on the device": [event for event in on_device if event.kernel != "opencl copy"],
        "in copies": [event for event in on_device if event.kernel == "opencl copy"],
        "on the CPU": [event for event in events if not event.kernel.startswith("opencl")],
    }
