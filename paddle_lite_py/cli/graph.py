"""`paddle-lite-py graph`."""

from pathlib import Path

import click

from ..formats.loader import load_with_files
from ..framework import Error
from .files import protect_inputs, replacing
from .measure import chosen_program, measure
from .options import model_argument, optimized_option, params_option
from .picture import as_dot, as_svg, diagrams
from .samples import shape_option

_FORMATS = {".svg": as_svg, ".dot": as_dot, ".gv": as_dot}


@click.command()
@model_argument
@params_option
@optimized_option
@shape_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write an .svg, or a .dot for Graphviz. By default, print SVG.",
)
def graph(model: str, params: str | None, optimized: bool, shapes: tuple[str, ...], output: Path | None) -> None:
    """Draw the operators of MODEL, with their weights and the shapes of their results."""
    if output and output.suffix.lower() not in _FORMATS:
        raise Error(f"{output}: the output's name must end in .svg, .dot or .gv")
    loaded, model_files = load_with_files(model, params)
    program = chosen_program(loaded, optimized)
    drawn = diagrams(program, measure(program, loaded.scope, shapes))
    if output is None:
        return click.echo(as_svg(drawn).encode())
    protect_inputs([output], model_files)
    with replacing(output) as stream:
        stream.write(_FORMATS[output.suffix.lower()](drawn).encode())
