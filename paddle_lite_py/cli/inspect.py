"""`paddle-lite-py inspect`."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from .. import ops
from ..formats import Loader
from ..framework import OpDesc, ProgramDesc, VarDesc
from ..framework.dataflow import reachable_blocks
from ..framework.descs import BOOKKEEPING_ATTRS
from ..runtime.executor import check_operators
from .options import model_argument, params_option
from .terminal import printable


@click.command()
@model_argument
@params_option
@click.option("--optimized", is_flag=True, help="Show the fused program that runs, not the one that was saved.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every variable and whole attribute values.")
def inspect(model: str, params: str | None, optimized: bool, as_json: bool) -> None:
    """Show the inputs, outputs, blocks and operators of MODEL.

    MODEL is a folder, a program file or a path prefix.
    """
    loaded = Loader().load(model, params)
    program = loaded.origin_program
    if optimized:
        check_operators(program)
        program = loaded.optimize_program
    if as_json:
        click.echo(json.dumps(_as_data(program), indent=2, allow_nan=False))
    else:
        click.echo("\n".join(map(printable, _as_lines(program))))


def _declared(program: ProgramDesc, names: list[str]) -> list[VarDesc]:
    return [program.blocks[0].find_var(name) or VarDesc(name) for name in names]


def _counts(program: ProgramDesc) -> Counter[str]:
    return Counter(op.type for index in reachable_blocks(program) for op in program.blocks[index].ops)


def _unknown(program: ProgramDesc) -> list[str]:
    return sorted(set(_counts(program)).difference(ops.types()))


def _as_lines(program: ProgramDesc) -> Iterator[str]:
    for title, names in (("inputs", program.input_names), ("outputs", program.output_names)):
        yield title
        yield from (f"  {var!r}" for var in _declared(program, names))
    for block in program.blocks:
        yield f"block {block.idx}" + (f" (in block {block.parent_idx})" if block.parent_idx >= 0 else "")
        yield from (f"  weight {var!r}" for var in block.vars if var.persistable and var.kind == "lod_tensor")
        yield from (f"  {position} {op!r}" for position, op in enumerate(block.ops))
    yield "operators: " + ", ".join(f"{count} {op_type}" for op_type, count in _counts(program).most_common())
    if unknown := _unknown(program):
        yield f"unknown operators: {', '.join(unknown)}"


def _as_data(program: ProgramDesc) -> dict[str, Any]:
    return {
        "inputs": [_var_data(var) for var in _declared(program, program.input_names)],
        "outputs": [_var_data(var) for var in _declared(program, program.output_names)],
        "unknown_operators": _unknown(program),
        "blocks": [
            {
                "idx": block.idx,
                "parent_idx": block.parent_idx,
                "vars": [_var_data(var) for var in block.vars],
                "ops": [_op_data(op) for op in block.ops],
            }
            for block in program.blocks
        ],
    }


def _var_data(var: VarDesc) -> dict[str, Any]:
    return {
        "name": var.name,
        "kind": var.kind,
        "shape": var.shape,
        "dtype": None if var.dtype is None else var.dtype.name,
        "lod_level": var.lod_level,
        "persistable": var.persistable,
    }


def _op_data(op: OpDesc) -> dict[str, Any]:
    attrs = {name: _plain(value) for name, value in op.attrs.items() if name not in BOOKKEEPING_ATTRS}
    return {"type": op.type, "inputs": op.inputs, "outputs": op.outputs, "attrs": attrs}


def _plain(value: Any) -> Any:
    """JSON has no infinity, NaN or complex number, so those become strings."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
