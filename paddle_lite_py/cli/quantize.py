"""The `quantize` command."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from ..formats.destination import Destination
from ..formats.loader import load_with_files, opened
from ..formats.writer import save, write_program
from ..framework import Error, LoDTensor, Program
from ..framework.errors import naming, printable
from ..runtime import Predictor
from .convert import _OTHER_FORMATS, _companions
from .feeds import read_feeds
from .images import IMAGE_SUFFIXES
from .measure import weight_sizes
from .options import model_argument, params_option, threads_option
from .run import _array_files
from .samples import inputs_option, sample_feeds, shape_option

if TYPE_CHECKING:
    from ..quantize.results import Result
    from ..tasks.samples import ImageSamples

_Item = TypeVar("_Item")

_WORST_LAYERS = 5
# The two models are timed in turn, for this many rounds or, after the least, seconds.
_LEAST_ROUNDS, _MOST_ROUNDS, _TIMING_SECONDS = 3, 25, 2.0


@click.command()
@model_argument
@click.argument("out", type=click.Path(readable=False))
@click.option(
    "--samples",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="A folder of typical inputs: an .npy or .npz file for each run, or images for a model of ocr or predict. "
    "Some dozens are enough.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0, min_open=True),
    help="With --samples, layers stay in float until the outputs' relative error is within this.  [default: 0.15]",
)
@shape_option
@inputs_option
@params_option
@threads_option
@click.option("--force", is_flag=True, help="Replace the model at OUT, unless it is MODEL itself.")
def quantize(
    model: str,
    out: str,
    samples: Path | None,
    tolerance: float | None,
    shapes: tuple[str, ...],
    inputs: Path | None,
    params: str | None,
    threads: int | None,
    force: bool,
) -> None:
    """Write an int8 copy of MODEL to the folder OUT, and compare their size, speed and results.

    Without --samples, matrix products get int8 weights and scale their inputs at run time, and convolutions stay in
    float. --inputs or --shape then gives the input for the comparison. Paddle 2.6 loads the result.
    """
    # The other commands need none of this.
    from ..quantize import calibration, procedure

    if samples and (shapes or inputs):
        raise click.UsageError("with --samples, the models are compared on those; leave out --shape and --inputs")
    if tolerance is not None and not samples:
        raise click.UsageError("--tolerance needs --samples")
    if out.lower().endswith(_OTHER_FORMATS) and not os.path.isdir(out):
        raise Error(f"{out}: quantize writes a .pdmodel and its .pdiparams, not {os.path.splitext(out)[1]}")
    target = out if out.endswith(".pdmodel") else os.path.join(out, "")
    destination = Destination(target)
    with opened(model, params) as path:
        program, sources = load_with_files(path, params)
        companions = _companions(path, destination.folder)
    _check_room(destination, companions, sources, force)
    # What cannot be saved should be refused before the work, not after.
    write_program(program.origin_program)
    files = _sample_files(samples, model, program) if samples else None
    trial = [] if files else _trial_inputs(program, shapes, inputs)
    try:
        result = procedure.quantize_program(program, files, tolerance or procedure.DEFAULT_TOLERANCE, _progress)
    except calibration.BadSample as bad:
        assert files
        raise Error(f"{files.paths[bad.number - 1]}: {bad.cause}") from None
    if result.caveat:
        raise Error(result.caveat)
    if trial:
        procedure.judge_on(program, result, trial)
    lines = list(_report(program, result, threads))
    lines += [f"wrote {file}" for file in save(result.program, target, overwrite=force, companions=companions)]
    for line in lines:
        click.echo(printable(line))


def _check_room(destination: Destination, companions: Iterable[str], sources: list[Path], force: bool) -> None:
    with naming(destination.folder):
        replaced = [*destination.old_files(force), *(destination.folder / name for name in companions)]
    existing = [file for file in replaced if os.path.lexists(file)]
    for file in existing:
        if file.exists() and any(source.exists() and file.samefile(source) for source in sources):
            raise Error(f"{file} is part of the model being quantised; choose another OUT")
    if existing and not force:
        raise Error(f"{existing[0]} already exists; pass --force to replace it")


def _sample_files(path: Path, model: str, program: Program) -> _SampleFiles | ImageSamples:
    suffixes = {file.suffix.lower() for file in [path, *path.glob("[!.]*")]}
    if suffixes.isdisjoint((*IMAGE_SUFFIXES, ".pdf")) or not suffixes.isdisjoint((".npy", ".npz")):
        return _SampleFiles(path, program)
    from ..tasks.samples import ImageSamples

    return ImageSamples(path, model)


class _SampleFiles:
    """Read one at a time, since together they may not fit in memory."""

    def __init__(self, path: Path, program: Program) -> None:
        self.paths, self._names = _array_files(path), program.origin_program.input_names

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator[dict[str, LoDTensor]]:
        for path in self.paths:
            try:
                yield read_feeds([("", path)], self._names)
            except Error as error:
                raise Error(f"{path}: {str(error).removeprefix(printable(f'{path}: '))}") from None


def _trial_inputs(program: Program, shapes: tuple[str, ...], inputs: Path | None) -> list[dict[str, LoDTensor]]:
    """Empty if none was asked for and none can be made up that runs."""
    try:
        feed_sets = sample_feeds(program.origin_program, shapes, inputs)
        predictor = Predictor(program)
        for feeds in feed_sets:
            predictor.run(feeds)
    except Error:
        if shapes or inputs:
            raise
        return []
    return feed_sets


def _progress(stage: str, items: Iterable[_Item]) -> Iterator[_Item]:
    """Off a terminal, this prints only the stage."""
    with click.progressbar(items, label=f"{stage:18}", show_pos=True, file=sys.stderr) as bar:
        yield from bar


def _report(program: Program, result: Result, threads: int | None) -> Iterator[str]:
    reasons = Counter(layer.reason for layer in result.layers)
    in_int8 = reasons.pop("")
    in_float = ", ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
    yield f"layers: {in_int8} of {len(result.layers)} in int8" + (f"; in float: {in_float}" if reasons else "")
    before, after = (_megabytes(each) for each in (program, result.program))
    yield f"weights: {before:.3g} MB -> {after:.3g} MB, {after / before:.0%}"
    if result.samples:
        before, after = _milliseconds([program, result.program], result.samples[0], threads)
        yield f"time: {before:.3g} ms -> {after:.3g} ms, {before / after:.2f} times as fast"
        yield f"error: {result.error:.2%} in {', '.join(result.judged)}"
    else:
        yield "time and error: not measured; give --inputs or --shape"
    measured = [layer for layer in result.layers if layer.error is not None]
    worst = sorted(measured, key=lambda layer: (layer.harm or 0, layer.error), reverse=True)[:_WORST_LAYERS]
    width = max(len(printable(layer.name)) for layer in worst)
    yield "worst layers:"
    for layer in worst:
        harm = "" if layer.harm is None else f", {layer.harm:.2%} in the outputs"
        fate = "; left in float" if layer.reason else ""
        yield f"  {layer.name:{width}}  {layer.kind:24}  {layer.error:.2%} in its result{harm}{fate}"


def _megabytes(program: Program) -> float:
    return sum(size for _, size in weight_sizes(program.origin_program, program.scope).values()) / 1e6


def _milliseconds(programs: list[Program], feeds: list[LoDTensor], threads: int | None) -> list[float]:
    predictors = [Predictor(program, threads) for program in programs]
    times: list[list[float]] = [[] for _ in programs]
    for rounds in range(_MOST_ROUNDS):
        if rounds >= _LEAST_ROUNDS and sum(map(sum, times)) > _TIMING_SECONDS:
            break
        for predictor, own in zip(predictors, times, strict=True):
            # The first run packs weights, and the other model has since had the cache.
            predictor.run(feeds)
            started = time.perf_counter()
            predictor.run(feeds)
            own.append(time.perf_counter() - started)
    return [1e3 * statistics.median(own) for own in times]
