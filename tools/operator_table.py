"""Write docs/operators.md from the operator registry."""

import sys
from collections import defaultdict
from pathlib import Path

from paddle_lite_py import ops
from paddle_lite_py._native.operator import registry

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
KINDS = {"paddle_lite_py._native": "compiled", "paddle_lite_py.ops": "NumPy"}

INTRODUCTION = """\
# Operators

{count} operator types are registered, under Paddle 2's names. The readers translate Paddle 3's operators and
Paddle-Lite's fused ones into these. `paddle-lite-py inspect MODEL` lists any that a model needs and that are missing.

A family is a source file: `pyx/ops/FAMILY.pyx` if it is compiled, else `paddle_lite_py/ops/FAMILY.py`.
`python tools/operator_table.py` writes this page.

| Family | Runs as | About | Types |
|---|---|---|---|
"""


def render() -> str:
    families = defaultdict(list)
    for op_type in ops.types():
        module = registry[op_type].__module__
        # Leave out operators that the running program has registered for itself.
        if module.rpartition(".")[0] in KINDS:
            families[module].append(op_type)
    rows = []
    for module, types in sorted(families.items()):
        package, _, family = module.rpartition(".")
        about = " ".join((sys.modules[module].__doc__ or "").split()).split(". ")[0].rstrip(".").replace("|", r"\|")
        rows.append(f"| {family} | {KINDS[package]} | {about} | {', '.join(f'`{name}`' for name in types)} |\n")
    return INTRODUCTION.format(count=sum(map(len, families.values()))) + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
