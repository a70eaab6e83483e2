"""Diagrams in Graphviz's language."""

from .diagram import Diagram

# Graphviz reads backslash sequences and HTML entities even inside quotes.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def as_dot(diagrams: list[Diagram]) -> str:
    lines = ["digraph program {", '  node [shape=box, style="rounded,filled", fontname=monospace];']
    for number, diagram in enumerate(diagrams):
        lines += [f"  subgraph cluster_{number} {{", f'    label="{diagram.title}";']
        for index, box in enumerate(diagram.boxes):
            label = "".join(f"{line.translate(_ESCAPES)}\\l" for line in box.lines)
            lines.append(f'    n{number}_{index} [label="{label}", fillcolor="{box.colour}"];')
            lines += [f"    n{number}_{source} -> n{number}_{index};" for source in box.sources]
        lines.append("  }")
    return "\n".join([*lines, "}", ""])
