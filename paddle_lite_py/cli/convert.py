"""The `convert` command."""

import click

from ..formats.loader import load_with_files
from ..formats.writer import output_paths, save
from ..framework import Error
from .options import model_argument, params_option
from .terminal import printable


@click.command()
@model_argument
@click.argument("out", type=click.Path(readable=False))
@params_option
@click.option("--force", is_flag=True, help="Replace the files at OUT, unless they are MODEL's own.")
def convert(model: str, out: str, params: str | None, force: bool) -> None:
    """Write MODEL as OUT.pdmodel and OUT.pdiparams, which Paddle 2.6 loads.

    If OUT is a folder, or ends with a slash, the files in it are named inference.pdmodel and inference.pdiparams.
    """
    program, sources = load_with_files(model, params)
    for path in output_paths(out):
        if path.exists() and any(path.samefile(source) for source in sources):
            raise Error(f"{path} is part of the model being converted; choose another OUT")
        if path.is_file() and not force:
            raise Error(f"{path} already exists; pass --force to replace it")
    for path in save(program, out, overwrite=force):
        click.echo(printable(str(path)))
