"""Diagrams side by side, as SVG. It is built as a tree, so no name can become markup."""

from xml.etree.ElementTree import Element, SubElement, tostring

from .diagram import Diagram
from .layout import LINE_HEIGHT, PADDING, Node, lay_out

_MARGIN, _TITLE_HEIGHT, _LEAST_WIDTH = 24, 28, 70
_INK = "#555"


def as_svg(diagrams: list[Diagram]) -> str:
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace", "font-size": "12"})
    arrowhead = _add(_add(root, "defs"), "marker", id="arrow", viewBox="0 0 8 8", refX=8, refY=4, orient="auto")
    arrowhead.attrib |= {"markerWidth": "7", "markerHeight": "7"}
    _add(arrowhead, "path", d="M0 0L8 4L0 8z", fill=_INK)
    _add(root, "rect", width="100%", height="100%", fill="white")
    left, tallest = float(_MARGIN), 0.0
    for diagram in diagrams:
        nodes, width, height = lay_out(diagram.boxes)
        panel = _add(root, "g", transform=f"translate({left:.0f} {_MARGIN + _TITLE_HEIGHT})")
        _add(panel, "text", y=-LINE_HEIGHT, font_weight="bold").text = diagram.title
        arrows = _add(panel, "g", fill="none", stroke=_INK)
        for node in nodes:
            _draw_arrows(arrows, node)
            _draw_box(panel, node)
        left, tallest = left + max(width, _LEAST_WIDTH) + 2 * _MARGIN, max(tallest, height)
    size = f"{left - _MARGIN:.0f}", f"{tallest + _MARGIN + _TITLE_HEIGHT:.0f}"
    root.attrib |= {"width": size[0], "height": size[1], "viewBox": f"0 0 {size[0]} {size[1]}"}
    return tostring(root, encoding="unicode")


def _add(parent: Element, tag: str, **attributes: float | str) -> Element:
    texts = {key: value if isinstance(value, str) else f"{value:.0f}" for key, value in attributes.items()}
    return SubElement(parent, tag, {key.replace("_", "-"): text for key, text in texts.items()})


def _draw_arrows(parent: Element, node: Node) -> None:
    for place, source in enumerate(sorted(node.above, key=lambda source: source.x), 1):
        end = node.x + node.width * (place / (len(node.above) + 1) - 0.5)
        middle = (source.row_bottom + node.y) / 2
        path = f"M{source.x:.0f} {source.y + source.height:.0f}V{source.row_bottom:.0f}"
        path += f"C{source.x:.0f} {middle:.0f} {end:.0f} {middle:.0f} {end:.0f} {node.y:.0f}"
        _add(parent, "path", d=path, **({"marker_end": "url(#arrow)"} if node.box else {}))


def _draw_box(parent: Element, node: Node) -> None:
    if node.box is None:
        return
    group = _add(parent, "g", transform=f"translate({node.x - node.width / 2:.0f} {node.y:.0f})")
    _add(group, "title").text = node.box.tooltip
    _add(group, "rect", width=node.width, height=node.height, rx=5, fill=node.box.colour, stroke=_INK)
    for row, line in enumerate(node.box.lines):
        weight = {} if row else {"font_weight": "bold"}
        _add(group, "text", x=PADDING, y=PADDING + LINE_HEIGHT * (row + 0.75), **weight).text = line
