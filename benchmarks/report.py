"""Turn the JSON of benchmarks.compare into the table and the chart of docs/performance.md."""

import argparse
import json
import statistics
from html import escape
from pathlib import Path

from .compare import Figures, ratio
from .engines import OURS

_COLOURS = {OURS: "#1f6feb", "onnxruntime": "#8c959f", "openvino": "#d0a215"}
_LABEL_WIDTH, _BAR_WIDTH, _BAR_HEIGHT, _GROUP_GAP = 170, 440, 12, 12


def table(results: dict[str, dict[str, Figures]]) -> str:
    """A cell is ours / the better peer's, and how many times better ours is."""
    rows = [["Model", *(title[0].upper() + title[1:] for title in results)], ["---"] * (len(results) + 1)]
    for model in next(iter(results.values())):
        cells = [measured.get(model) for measured in results.values()]
        rows.append(
            [model, *(f"{_short(c[OURS])} / {_short(c[OURS] * ratio(c))} → {ratio(c):.2f}" if c else "" for c in cells)]
        )
    for title, summary in (("Geometric mean", statistics.geometric_mean), ("Worst", min)):
        rows.append(
            [f"**{title}**", *(f"**{summary(map(ratio, measured.values())):.2f}**" for measured in results.values())]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def chart(title: str, models: dict[str, Figures]) -> str:
    """Each model's bars are scaled to its slowest engine."""
    shapes = [f'<text x="10" y="20" font-weight="bold">{escape(title)}; shorter is better</text>']
    for column, (engine, colour) in enumerate(_COLOURS.items()):
        x = _LABEL_WIDTH + 140 * column
        shapes.append(
            f'<rect x="{x}" y="31" width="10" height="10" fill="{colour}"/><text x="{x + 15}" y="40">{engine}</text>'
        )
    y = 54
    for model, figures in models.items():
        shapes.append(f'<text x="10" y="{y + 22}">{escape(model)}</text>')
        for engine, value in figures.items():
            width, colour = round(_BAR_WIDTH * value / max(figures.values())), _COLOURS[engine]
            shapes.append(
                f'<rect x="{_LABEL_WIDTH}" y="{y}" width="{width}" height="{_BAR_HEIGHT - 1}" fill="{colour}"/>'
            )
            shapes.append(f'<text x="{_LABEL_WIDTH + width + 5}" y="{y + 10}" font-size="11">{_short(value)}</text>')
            y += _BAR_HEIGHT
        y += _GROUP_GAP
    size = f'width="{_LABEL_WIDTH + _BAR_WIDTH + 50}" height="{y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, default=Path("docs/speed.svg"))
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    print(table(results))
    args.chart.write_text(chart(*next(iter(results.items()))))


if __name__ == "__main__":
    main()
