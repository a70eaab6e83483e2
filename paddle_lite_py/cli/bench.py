"""`paddle-lite-py bench`."""

import time
from pathlib import Path

import click
import numpy as np

from ..formats import Loader
from ..runtime import Predictor
from .options import device_option, model_argument, params_option
from .samples import describe, inputs_option, precision_option, sample_feeds, shape_option


@click.command()
@model_argument
@params_option
@shape_option
@inputs_option
@click.option("--threads", type=click.IntRange(min=1), multiple=True, help="CPU threads. Repeat it to compare.")
@device_option
@precision_option
@click.option("--runs", type=click.IntRange(min=1), default=50, show_default=True)
def bench(
    model: str,
    params: str | None,
    shapes: tuple[str, ...],
    inputs: Path | None,
    threads: tuple[int, ...],
    device: str,
    precision: str,
    runs: int,
) -> None:
    """Time MODEL, in milliseconds, for each --shape and --threads."""
    program = Loader().load(model, params)
    feed_sets = sample_feeds(program.origin_program, shapes, inputs)
    click.echo(
        f"{'shape':24}{'threads':>8}" + "".join(f"{title:>10}" for title in ("first", "min", "p50", "p90", "p99"))
    )
    for count in threads or [None]:
        predictor = Predictor(program, count, device, precision)
        for feeds in feed_sets:
            times = []
            for _ in range(runs + 1):
                started = time.perf_counter()
                predictor.run(feeds)
                times.append(1e3 * (time.perf_counter() - started))
            figures = "".join(f"{figure:10.3f}" for figure in (times[0], *np.percentile(times[1:], [0, 50, 90, 99])))
            click.echo(f"{describe(feeds):24}{predictor._executor._context.thread_count:8}{figures}")
