"""What the boxes say, and which are joined. All text leaves here printable."""

from dataclasses import dataclass, field

from ...framework import OpDesc, ProgramDesc, VarDesc, dataflow
from ...framework.errors import printable
from ..measure import Measures, declarations

_END, _WEIGHTED, _CONTROL, _PLAIN = "#d9ecd3", "#d5e5f6", "#fbe3c2", "#f1f1f1"
_SHOWN_ATTRS = ("pooling_type", "ksize", "strides", "groups", "activation")
_LONGEST_LINE, _MOST_LINES = 44, 10


@dataclass
class Box:
    """`sources` are earlier boxes, by index."""

    lines: list[str]
    tooltip: str
    colour: str
    sources: list[int]


@dataclass
class Diagram:
    title: str
    boxes: list[Box] = field(default_factory=list)

    def add(self, lines: list[str], tooltip: str, colour: str, sources: list[int]) -> int:
        if len(lines) > _MOST_LINES:
            lines = [*lines[: _MOST_LINES - 1], f"and {len(lines) - _MOST_LINES + 1} more"]
        self.boxes.append(Box([_shortened(printable(line)) for line in lines], printable(tooltip), colour, sources))
        return len(self.boxes) - 1


def diagrams(program: ProgramDesc, measures: Measures) -> list[Diagram]:
    """One for each block that runs."""
    declared = declarations(program)
    return [_diagram(program, index, declared, measures) for index in dataflow.reachable_blocks(program)]


def _diagram(program: ProgramDesc, index: int, declared: dict[str, VarDesc], measures: Measures) -> Diagram:
    diagram, block = Diagram(f"block {index}"), program.blocks[index]
    read = {name for op in block.ops for name in dataflow.reads(program, op)}
    writers: dict[str, int] = {}
    for position, op in enumerate(block.ops):
        reads = [] if op.type == "feed" else dataflow.reads(program, op)
        for name in reads if index and not dataflow.sub_blocks(op) else ():
            var = declared.get(name, VarDesc(name))
            if name not in writers and not var.persistable:
                writers[name] = diagram.add([name, _type_of(var)], f"{var!r}, from outside this pass", _END, [])
        weights = [
            f"{slot} {list(declared[name].shape or ())}"
            for slot, names in op.inputs.items()
            for name in names
            if name not in writers and name in declared and declared[name].persistable and op.type != "feed"
        ]
        written = [] if op.type == "fetch" else dataflow.writes(program, op)
        # Spare outputs, such as XShape, would crowd out the result.
        shown = [name for name in written if name in read and name in op.output_names]
        shown = shown or [name for name in written if name not in op.output("XShape")][:1]
        inferred = measures.results[index, position]
        results = [f"→ {_type_of(inferred.get(name) or declared.get(name, VarDesc(name)))}" for name in shown]
        colour = _CONTROL if dataflow.sub_blocks(op) else _WEIGHTED if weights else _PLAIN
        if op.type in ("feed", "fetch"):
            lines, colour = [*(op.output("Out") if op.type == "feed" else op.input("X")), *results], _END
        else:
            lines = [op.type, *_remarks(op), *weights, *results]
        sources = list(dict.fromkeys(writers[name] for name in reads if name in writers))
        writers.update(dict.fromkeys(written, diagram.add(lines or [op.type], f"{position} {op!r}", colour, sources)))
    return diagram


def _remarks(op: OpDesc) -> list[str]:
    """The attributes that tell one layer from another. The tooltip has the rest."""
    shown = [f"{key} {op.attrs[key]}" for key in _SHOWN_ATTRS if str(op.attrs.get(key, 1)) not in ("1", "[1, 1]", "")]
    return [*(f"runs block {child}" for child in dataflow.sub_blocks(op)), *shown]


def _type_of(var: VarDesc) -> str:
    if var.kind != "lod_tensor":
        return var.kind
    return ("" if var.dtype is None else var.dtype.name) + ("[?]" if var.shape is None else str(list(var.shape)))


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…"
