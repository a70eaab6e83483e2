"""Tables as HTML, for Jupyter. Every word of a model passes through `code`."""

import html
from collections.abc import Iterable, Sequence

# An operator's type, and a text for each of its input slots, output slots and attributes.
OpText = tuple[str, list[str], list[str], list[str]]
# A variable's name and type.
VarText = tuple[str, str]

_CELL = 'style="text-align: left; vertical-align: top"'
_OP_COLUMNS = ("type", "inputs", "outputs", "attributes")
# A longer table starts folded.
_MOST_OPEN_ROWS = 40


def code(text: str) -> str:
    """Inside <code>, a notebook also leaves dollar signs alone."""
    return f"<code>{html.escape(text if text.isprintable() else repr(text))}</code>"


def op_html(op: OpText) -> str:
    return _table(_OP_COLUMNS, [_op_cells(op)])


def variables_html(role: str, variables: Iterable[VarText]) -> str:
    return _table((role, "type"), ([code(name), code(described)] for name, described in variables))


def block_html(title: str, ops: Sequence[OpText], variables: Sequence[VarText]) -> str:
    rows = ([str(position), *_op_cells(op)] for position, op in enumerate(ops))
    op_table, var_table = _table(("#", *_OP_COLUMNS), rows), variables_html("variable", variables)
    op_part = _folded(f"{title}: {len(ops)} operators", op_table, len(ops) <= _MOST_OPEN_ROWS)
    return op_part + _folded(f"{title}: {len(variables)} variables", var_table, False)


def _op_cells(op: OpText) -> list[str]:
    op_type, inputs, outputs, attrs = op
    return [code(op_type), "<br>".join(map(code, inputs)), "<br>".join(map(code, outputs)), " ".join(map(code, attrs))]


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th {_CELL}>{column}</th>" for column in columns)
    body = "".join("<tr>" + "".join(f"<td {_CELL}>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _folded(summary: str, content: str, is_open: bool) -> str:
    return f"<details{' open' * is_open}><summary>{summary}</summary>{content}</details>"
