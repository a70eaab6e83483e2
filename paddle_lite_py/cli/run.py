"""`paddle-lite-py run`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

import click
import numpy as np

from ..formats.loader import load_with_files
from ..framework import Error, LoDTensor
from ..framework.errors import printable
from ..runtime import Predictor
from .arrays import write_tensors
from .feeds import Source, read_feeds, split_source
from .files import protect_inputs
from .images import IMAGE_SUFFIXES
from .options import device_option, model_argument, params_option, threads_option
from .samples import one_sample, precision_option, shape_option

_SUFFIXES = (".npy", ".npz")


@click.command()
@model_argument
@click.argument("inputs", nargs=-1)
@params_option
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write an .npz or .npy; with --each, a folder.")
@click.option("--each", is_flag=True, help="Run once for each file, or each array file of a folder.")
@shape_option
@threads_option
@device_option
@precision_option
@click.option("--origin", is_flag=True, help="Run the program as it was saved, without optimizing it.")
def run(
    model: str,
    inputs: tuple[str, ...],
    params: str | None,
    output: Path | None,
    each: bool,
    shapes: tuple[str, ...],
    threads: int | None,
    device: str,
    precision: str,
    origin: bool,
) -> None:
    """Run MODEL on arrays from files, and summarise its outputs.

    Each of INPUTS is an .npz of named arrays, NAME=FILE.npy, or FILE.npy for the next input that has no name given.
    In an .npz, NAME.lod0, NAME.lod1 and so on hold the LoD offsets of NAME.
    With --each, every run shares the NAME=FILE.npy arguments and takes one of the others.
    With --shape instead of INPUTS, the inputs are made up.
    """
    if shapes and (inputs or each):
        raise click.UsageError("give input files or --shape, not both")
    sources = [split_source(argument) for argument in inputs]
    _refuse_images([path for _, path in sources])
    program, model_files = load_with_files(model, params)
    predictor = Predictor(program, threads, device, precision, optimize=not origin)
    if each:
        return _run_each(predictor, sources, output, model_files)
    if len(sources) > len(predictor.input_names) > 0:
        raise Error(
            f"{len(sources)} arrays are given, but the model's inputs are {predictor.input_names}; "
            "to run once for each file, pass --each"
        )
    feeds = one_sample(program.origin_program, shapes) if shapes else read_feeds(sources, predictor.input_names)
    if output:
        protect_inputs([output], model_files + [path for _, path in sources])
        _check_suffix(output, len(set(predictor.output_names)))
    for line in _run_once(predictor, feeds, output):
        click.echo(printable(line))


def _refuse_images(paths: list[Path]) -> None:
    for path in paths:
        if path.suffix.lower() in (*IMAGE_SUFFIXES, ".pdf"):
            raise Error(
                f"{path}: run takes arrays, not images. For its text, use `paddle-lite-py ocr FILE`; "
                "for classes, boxes or a mask, `paddle-lite-py predict MODEL FILE`"
            )


def _run_once(predictor: Predictor, feeds: dict[str, LoDTensor], output: Path | None) -> list[str]:
    tensors = dict(zip(predictor.output_names, predictor.run_tensors(feeds), strict=True))
    if output:
        write_tensors(output, tensors)
    return [f"{name}: {_summary(tensor)}" for name, tensor in tensors.items()]


def _run_each(predictor: Predictor, sources: list[Source], folder: Path | None, model_files: list[Path]) -> None:
    """A file that fails is reported, and the others still run."""
    shared = [source for source in sources if source[0]]
    files = [file for name, path in sources if not name for file in _array_files(path)]
    if not files:
        raise Error("--each needs files or folders to run on")
    outputs = _prepare_folder(folder, files, [*model_files, *files, *(path for _, path in shared)]) if folder else {}
    lines, failures = [], []
    bar = click.progressbar(files, show_pos=True, file=sys.stderr)
    try:
        with bar if sys.stderr.isatty() else nullcontext(files) as progress:
            for file in progress:
                try:
                    feeds = read_feeds([*shared, ("", file)], predictor.input_names)
                    lines += [f"{file}: {line}" for line in _run_once(predictor, feeds, outputs.get(file))]
                except Error as error:
                    failures.append(f"{file}: {str(error).removeprefix(printable(f'{file}: '))}")
    finally:
        # Printed after the bar, which they would break up.
        for line in lines:
            click.echo(printable(line))
        for line in failures:
            click.echo(printable(line), err=True)
    if failures:
        raise Error(f"{len(failures)} of {len(files)} files failed")


def _array_files(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in _SUFFIXES)
    if not files:
        _refuse_images(sorted(path.glob("[!.]*")))
        raise Error(f"{path}: the folder holds no .npy or .npz file")
    return files


def _prepare_folder(folder: Path, files: list[Path], files_read: list[Path]) -> dict[Path, Path]:
    """Each input's output file, once it is certain that none replaces an input or another output."""
    outputs = {file: folder / f"{file.stem}.npz" for file in files}
    owners: dict[str, Path] = {}
    for file, output in outputs.items():
        # Many file systems ignore case.
        if (owner := owners.setdefault(output.name.casefold(), file)) != file:
            raise Error(f"{owner} and {file} would both be written to {output}; run them into different folders")
    protect_inputs(outputs.values(), files_read)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"{folder}: with --each the output is a folder, which cannot be made: {error.strerror}") from None
    return outputs


def _check_suffix(output: Path, count: int) -> None:
    if output.suffix.lower() not in _SUFFIXES:
        raise Error(f"{output}: the output's name must end in .npz or .npy")
    if output.suffix.lower() == ".npy" and count != 1:
        raise Error(f"{output}: an .npy file holds one array, and the model has {count} outputs; name an .npz file")


def _summary(tensor: LoDTensor) -> str:
    array = np.asarray(tensor)
    lod = f", lod {tensor.lod()}" if tensor.lod() else ""
    span = f", min {array.min():.6g}, max {array.max():.6g}" if array.size else ""
    return f"{array.dtype}{list(array.shape)}{span}{lod}"
