"""`paddle-lite-py inspect`."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import click

from .. import ops
from ..formats import Loader
from ..framework import BlockDesc, Error, OpDesc, ProgramDesc, VarDesc
from ..framework.dataflow import reachable_blocks
from ..framework.descs import BOOKKEEPING_ATTRS
from ..framework.errors import printable
from .measure import Measures, chosen_program, measure, weight_sizes
from .options import model_argument, optimized_option, params_option
from .samples import shape_option


@click.command()
@model_argument
@params_option
@optimized_option
@shape_option
@click.option(
    "--type", "patterns", multiple=True, metavar="TYPE", help="Show only these operators: conv2d, '*_interp*'."
)
@click.option("--summary", is_flag=True, help="Show only the inputs, outputs and totals.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every variable and whole attribute values.")
def inspect(
    model: str,
    params: str | None,
    optimized: bool,
    shapes: tuple[str, ...],
    patterns: tuple[str, ...],
    summary: bool,
    as_json: bool,
) -> None:
    """Show the inputs, outputs, operators, parameter count and FLOPs of MODEL.

    MODEL is a folder, a program file, a path prefix or an archive.
    """
    loaded = Loader().load(model, params)
    program = chosen_program(loaded, optimized)
    types = sorted({op.type for block in program.blocks for op in block.ops})
    for pattern in patterns:
        if not any(fnmatchcase(op_type, pattern) for op_type in types):
            raise Error(f"no operator has type {pattern!r}; the types are {', '.join(types)}")
    listing = _Listing(program, patterns, weight_sizes(program, loaded.scope), measure(program, loaded.scope, shapes))
    if as_json:
        data = _summary_data(listing) | ({} if summary else {"blocks": _blocks_data(listing)})
        click.echo(json.dumps(data, indent=2, allow_nan=False))
    else:
        lines = [*_summary_lines(listing), *(() if summary else _block_lines(listing))]
        click.echo("\n".join(map(printable, lines)))


@dataclass
class _Listing:
    """The operators whose types match `patterns`, or all of them, and their totals."""

    program: ProgramDesc
    patterns: tuple[str, ...]
    weights: dict[str, tuple[int, int]]
    measures: Measures

    def rows(self, block: BlockDesc) -> list[tuple[int, OpDesc, int | None]]:
        """(position, operator, FLOPs)"""
        return [
            (position, op, self.measures.flops.get(position) if block is self.program.blocks[0] else None)
            for position, op in enumerate(block.ops)
            if not self.patterns or any(fnmatchcase(op.type, pattern) for pattern in self.patterns)
        ]

    def variables(self, block: BlockDesc) -> list[VarDesc]:
        if not self.patterns:
            return block.vars
        used = {name for _, op, _ in self.running() for name in op.input_names + op.output_names}
        return [var for var in block.vars if var.name in used]

    def running(self) -> list[tuple[int, OpDesc, int | None]]:
        return [row for index in reachable_blocks(self.program) for row in self.rows(self.program.blocks[index])]

    def totals(self) -> dict[str, Any]:
        rows = [(op, flops) for _, op, flops in self.running() if op.type not in ("feed", "fetch")]
        sizes = [self.weights[name] for name in {name for op, _ in rows for name in op.input_names} & set(self.weights)]
        return {
            "parameters": sum(values for values, _ in sizes),
            "parameter_bytes": sum(size for _, size in sizes),
            "flops": None if self.measures.obstacle else sum(flops or 0 for _, flops in rows),
            "unmeasured_operators": sum(flops is None for _, flops in rows),
        }


def _declared(program: ProgramDesc, names: list[str]) -> list[VarDesc]:
    return [program.blocks[0].find_var(name) or VarDesc(name) for name in names]


def _unknown(program: ProgramDesc) -> list[str]:
    return sorted({op.type for index in reachable_blocks(program) for op in program.blocks[index].ops} - {*ops.types()})


def _summary_lines(listing: _Listing) -> Iterator[str]:
    program, totals = listing.program, listing.totals()
    for title, names in (("inputs", program.input_names), ("outputs", program.output_names)):
        yield title
        yield from (f"  {var!r}" for var in _declared(program, names))
    yield f"parameters: {totals['parameters']:,} in {totals['parameter_bytes']:,} bytes"
    yield f"FLOPs: {_describe_flops(totals, listing.measures)}"
    counts = Counter(op.type for _, op, _ in listing.running())
    yield "operators: " + ", ".join(f"{count} {op_type}" for op_type, count in counts.most_common())
    if unknown := _unknown(program):
        yield f"unknown operators: {', '.join(unknown)}"


def _block_lines(listing: _Listing) -> Iterator[str]:
    for block in listing.program.blocks:
        yield f"block {block.idx}" + (f" (in block {block.parent_idx})" if block.parent_idx >= 0 else "")
        yield from (f"  weight {v!r}" for v in listing.variables(block) if v.persistable and v.kind == "lod_tensor")
        for position, op, flops in listing.rows(block):
            remarks = [repr(var) for var in listing.measures.results.get((block.idx, position), {}).values()]
            remarks += [f"{flops:,} FLOPs"] if flops else []
            yield f"  {position} {op!r}" + (f"  # {', '.join(remarks)}" if remarks else "")


def _describe_flops(totals: dict[str, Any], measures: Measures) -> str:
    if measures.obstacle:
        return f"unknown, since {measures.obstacle}"
    inputs = ", ".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in measures.inputs.items())
    text = f"{totals['flops']:,} for {inputs or 'one run'}"
    if left_out := totals["unmeasured_operators"]:
        return f"at least {text}; operators that cannot be measured from these shapes alone: {left_out}"
    return text


def _summary_data(listing: _Listing) -> dict[str, Any]:
    program = listing.program
    return {
        "inputs": [_var_data(var) for var in _declared(program, program.input_names)],
        "outputs": [_var_data(var) for var in _declared(program, program.output_names)],
        "unknown_operators": _unknown(program),
        **listing.totals(),
    }


def _blocks_data(listing: _Listing) -> list[dict[str, Any]]:
    return [
        {
            "idx": block.idx,
            "parent_idx": block.parent_idx,
            "vars": [_var_data(var) for var in listing.variables(block)],
            "ops": [
                _op_data(*row, listing.measures.results.get((block.idx, row[0]), {})) for row in listing.rows(block)
            ],
        }
        for block in listing.program.blocks
    ]


def _var_data(var: VarDesc) -> dict[str, Any]:
    return {
        "name": var.name,
        "kind": var.kind,
        "shape": var.shape,
        "dtype": None if var.dtype is None else var.dtype.name,
        "lod_level": var.lod_level,
        "persistable": var.persistable,
    }


def _op_data(position: int, op: OpDesc, flops: int | None, results: dict[str, VarDesc]) -> dict[str, Any]:
    attrs = {name: _plain(value) for name, value in op.attrs.items() if name not in BOOKKEEPING_ATTRS}
    return {
        "position": position,
        "type": op.type,
        "inputs": op.inputs,
        "outputs": op.outputs,
        "attrs": attrs,
        "flops": flops,
        "results": [_var_data(var) for var in results.values()],
    }


def _plain(value: Any) -> Any:
    """JSON has no infinity, NaN or complex number, so those become strings."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
