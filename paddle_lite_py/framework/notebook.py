"""Descs as HTML, for Jupyter. Every word of a model passes through `_code`."""

import html
import reprlib
from collections.abc import Iterable, Sequence

from .descs import BOOKKEEPING_ATTRS, BlockDesc, OpDesc, ProgramDesc, VarDesc

_CELL = 'style="text-align: left; vertical-align: top"'
_OP_COLUMNS = ("type", "inputs", "outputs", "attributes")
# A longer table starts folded.
_MOST_OPEN_ROWS = 40


def op_html(op: OpDesc) -> str:
    return _table(_OP_COLUMNS, [_op_cells(op)])


def block_html(block: BlockDesc) -> str:
    title = f"block {block.idx}" + (f" (in block {block.parent_idx})" if block.parent_idx >= 0 else "")
    ops = _table(("#", *_OP_COLUMNS), ([str(position), *_op_cells(op)] for position, op in enumerate(block.ops)))
    is_short = len(block.ops) <= _MOST_OPEN_ROWS
    variables = _folded(f"{title}: {len(block.vars)} variables", _variables("variable", block.vars), False)
    return _folded(f"{title}: {len(block.ops)} operators", ops, is_short) + variables


def program_html(program: ProgramDesc) -> str:
    if not program.blocks:
        return _code(repr(program))
    ends = [
        _variables(role, [program.blocks[0].find_var(name) or VarDesc(name) for name in names])
        for role, names in (("input", program.input_names), ("output", program.output_names))
    ]
    return "".join([*ends, *map(block_html, program.blocks)])


def _code(text: str) -> str:
    """Inside <code>, a notebook also leaves dollar signs alone."""
    return f"<code>{html.escape(text if text.isprintable() else repr(text))}</code>"


def _op_cells(op: OpDesc) -> list[str]:
    slots = [
        [f"{slot}: {', '.join(names)}" for slot, names in each.items() if names] for each in (op.inputs, op.outputs)
    ]
    attrs = [f"{key}={reprlib.repr(value)}" for key, value in op.attrs.items() if key not in BOOKKEEPING_ATTRS]
    return [_code(op.type), *("<br>".join(map(_code, lines)) for lines in slots), " ".join(map(_code, attrs))]


def _variables(role: str, variables: list[VarDesc]) -> str:
    rows = ([_code(var.name), _code(repr(var).removeprefix(f"{var.name}: "))] for var in variables)
    return _table((role, "type"), rows)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th {_CELL}>{column}</th>" for column in columns)
    body = "".join("<tr>" + "".join(f"<td {_CELL}>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _folded(summary: str, content: str, is_open: bool) -> str:
    return f"<details{' open' * is_open}><summary>{summary}</summary>{content}</details>"
