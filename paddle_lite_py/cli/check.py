"""`paddle-lite-py check`."""

from collections import defaultdict
from collections.abc import Iterator

import click

from .. import ops
from ..formats import Loader
from ..framework import Error, Program, dataflow
from ..framework.errors import printable
from ..runtime import Runtime
from .divergence import Comparison
from .feeds import read_feeds, split_source
from .options import device_option, model_argument, params_option, threads_option
from .samples import describe, one_sample, precision_option, shape_option

_TOLERANCES = {"normal": 1e-3, "low": 5e-2}


@click.command()
@model_argument
@click.argument("inputs", nargs=-1)
@params_option
@shape_option
@threads_option
@device_option
@precision_option
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    help="The difference allowed, over a tensor's largest magnitude. By default 1e-3, or 5e-2 at low precision.",
)
def check(
    model: str,
    inputs: tuple[str, ...],
    params: str | None,
    shapes: tuple[str, ...],
    threads: int | None,
    device: str,
    precision: str,
    tolerance: float | None,
) -> None:
    """Say whether MODEL can be run, and whether the optimized program gives the answers of the saved one.

    INPUTS are files, as for `run`. Without them, inputs are made up. Exits with 1 if anything is wrong.
    """
    if inputs and shapes:
        raise click.UsageError("give input files or --shape, not both")
    runtime = Runtime(device, threads, precision)
    program = Loader().load(model, params)
    origin = program.origin_program
    if problems := list(_operator_problems(program)):
        _echo(*problems)
        raise Error("the model cannot be run. Add operators of your own with paddle_lite_py.ops.register")
    _echo("operators: all are supported")

    open_shapes = [v.name for v in origin.blocks[0].vars if v.shape is None or -1 in v.shape[1:]]
    if not inputs and not shapes and (names := [name for name in origin.input_names if name in open_shapes]):
        return _echo(f"values: not compared, since input {names[0]!r} has no fixed shape; give --shape or input files")
    feeds = read_feeds([*map(split_source, inputs)], origin.input_names) if inputs else one_sample(origin, shapes)
    _echo(f"inputs: {describe(feeds) or 'none'}{'' if inputs else ', made up'}")
    comparison = Comparison(program, feeds, runtime, _TOLERANCES[precision] if tolerance is None else tolerance)
    differences = comparison.of_outputs()
    for name, difference in differences.items():
        _echo(f"output {name}: {difference.text}")
    if wrong := [name for name, difference in differences.items() if difference.too_large]:
        position, name, difference = comparison.first_difference(wrong[0], differences[wrong[0]])
        _echo(f"first difference: {name}: {difference.text}")
        if position is not None:
            _echo(f"  from operator {position} of block 0: {origin.blocks[0].ops[position]!r}")
        raise Error(f"the optimized program on {device} differs from the origin on the CPU")


def _echo(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def _operator_problems(program: Program) -> Iterator[str]:
    """Each unknown type, and each attribute value that is refused, with where it is first used."""
    origin, scope, known = program.origin_program, program.scope.new_scope(), set(ops.types())
    places: dict[str, list[str]] = defaultdict(list)
    for index in dataflow.reachable_blocks(origin):
        for position, op in enumerate(origin.blocks[index].ops):
            place = f"operator {position} of block {index}"
            if op.type not in known:
                places[f"missing operator: {op.type}"].append(place)
                continue
            for name in op.input_names + op.output_names:
                if scope.find_var(name) is None:
                    scope.var(name)
            try:
                ops.create(op, scope)
            except Error as error:
                places[f"unsupported: {error}"].append(place)
    for problem, found in places.items():
        yield f"{problem} ({found[0]}{f', and {len(found) - 1} more' if found[1:] else ''})"
