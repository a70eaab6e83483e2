"""`paddle-lite-py run`."""

import os
from pathlib import Path

import click
import numpy as np

from ..formats.loader import load_with_files
from ..framework import Error, LoDTensor
from ..runtime import Predictor
from .arrays import read_tensors, write_tensors
from .options import model_argument, params_option, threads_option
from .terminal import printable


@click.command()
@model_argument
@click.argument("inputs", nargs=-1)
@params_option
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write an .npz, or an .npy.")
@threads_option
@click.option("--origin", is_flag=True, help="Run the program as it was saved, without optimizing it.")
def run(
    model: str, inputs: tuple[str, ...], params: str | None, output: Path | None, threads: int | None, origin: bool
) -> None:
    """Run MODEL on arrays from files, and summarise its outputs.

    Each of INPUTS is an .npz of named arrays, NAME=FILE.npy, or FILE.npy for the next input that has no name given.
    In an .npz, NAME.lod0, NAME.lod1 and so on hold the LoD offsets of NAME.
    """
    program, model_files = load_with_files(model, params)
    desc = program.origin_program
    sources = [_split(argument) for argument in inputs]
    feeds = _read_feeds(sources, desc.input_names)
    if output:
        _check_output(output, model_files + [path for _, path in sources], len(set(desc.output_names)))
    results = Predictor(program, threads=threads, optimize=not origin).run_tensors(feeds)
    tensors = dict(zip(desc.output_names, results, strict=True))
    if output:
        write_tensors(output, tensors)
    for name, tensor in tensors.items():
        click.echo(printable(f"{name}: {_summary(tensor)}"))


def _split(argument: str) -> tuple[str, Path]:
    name, _, path = argument.partition("=")
    return (name, Path(path)) if path and not os.path.exists(argument) else ("", Path(argument))


def _read_feeds(sources: list[tuple[str, Path]], expected: list[str]) -> dict[str, LoDTensor]:
    feeds: dict[str, LoDTensor] = {}
    unnamed = []
    for name, path in sources:
        content = read_tensors(path)
        if isinstance(content, LoDTensor):
            if not name:
                unnamed.append(content)
                continue
            content = {name: content}
        elif name:
            raise Error(f"{path}: an .npz file names its own arrays; leave out {name}=")
        for key, tensor in content.items():
            if key in feeds:
                raise Error(f"{path}: input {key!r} is given twice")
            if key not in expected:
                raise Error(f"{path}: the model has no input {key!r}; its inputs are {expected}")
            feeds[key] = tensor
    remaining = [name for name in expected if name not in feeds]
    if len(unnamed) > len(remaining):
        raise Error(f"{len(feeds) + len(unnamed)} arrays are given, but the model's inputs are {expected}")
    if missing := remaining[len(unnamed) :]:
        raise Error(f"no array is given for {missing}; the model's inputs are {expected}")
    return feeds | dict(zip(remaining, unnamed, strict=True))


def _check_output(output: Path, files_read: list[Path], count: int) -> None:
    if os.path.exists(output) and any(output.samefile(path) for path in files_read):
        raise Error(f"{output}: this file is an input, so it is not overwritten")
    if output.suffix not in (".npy", ".npz"):
        raise Error(f"{output}: the output's name must end in .npz or .npy")
    if output.suffix == ".npy" and count != 1:
        raise Error(f"{output}: an .npy file holds one array, and the model has {count} outputs; name an .npz file")


def _summary(tensor: LoDTensor) -> str:
    array = np.asarray(tensor)
    lod = f", lod {tensor.lod()}" if tensor.lod() else ""
    span = f", min {array.min():.6g}, max {array.max():.6g}" if array.size else ""
    return f"{array.dtype}{list(array.shape)}{span}{lod}"
