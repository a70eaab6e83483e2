"""Make a program one that Paddle 2.6 runs to the same answers, or say why it cannot be."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Any

from ...framework import Error, OpDesc, ProgramDesc, VarDesc
from ...framework.dataflow import reachable_blocks
from ...framework.descs import BOOKKEEPING_ATTRS, RUN_ONCE
from ..codes import PADDLE_2_6_2
from .rewrites import Rewriter

__all__ = ["for_paddle26"]

# Attributes that count here and that Paddle 2.6 would ignore, each with the value at which that does no harm.
_IGNORED_THERE: dict[str, dict[str, Any]] = {
    "cumprod": {"exclusive": False, "reverse": False},
    "histogram": {"density": False},
    "max_pool2d_with_index": {"ceil_mode": False},
    "max_pool3d_with_index": {"ceil_mode": False},
    "thresholded_relu": {"value": 0},
}


@dataclass
class _Signature:
    """A line of signatures.jsonl, which tools/list_paddle26_signatures.py writes."""

    type: str
    version: int = 0
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    required_outputs: list[str] = field(default_factory=list)
    attr_types: dict[str, int] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    tensor_attrs: list[str] = field(default_factory=list)
    # Attributes that it accepts without declaring them.
    hints: list[str] = field(default_factory=list)
    # The integer and boolean dtypes for which it has no CPU kernel.
    lacks: list[str] = field(default_factory=list)


@cache
def _signatures() -> dict[str, _Signature]:
    lines = resources.files(__name__).joinpath("signatures.jsonl").read_text("utf-8").splitlines()
    return {fields["type"]: _Signature(**fields) for fields in map(json.loads, lines)}


def for_paddle26(original: ProgramDesc) -> ProgramDesc:
    """A copy with the same weights, in which each operator is one of 2.6's and has all that 2.6 declares for it."""
    program = original.copy()
    program.version = PADDLE_2_6_2
    rewriter = Rewriter(program)
    obstacles: set[str] = set()
    for block in (program.blocks[index] for index in reachable_blocks(program)):
        rewriter.rewrite(block)
        for op in block.ops:
            if signature := _signatures().get(op.type):
                _complete(op, signature, rewriter)
                obstacles.update(_obstacles(op, signature), _missing_kernel(op, signature, rewriter))
                if signature.version:
                    program._op_versions[op.type] = signature.version
            else:
                obstacles.add(f"operator {op.type}")
    if obstacles:
        raise Error(f"Paddle 2.6 has no equivalent for: {'; '.join(sorted(obstacles))}")
    _declare_ends(program)
    return program


def _attr_of(slot: str) -> str:
    return slot[1:].removesuffix("[]")


def _complete(op: OpDesc, signature: _Signature, rewriter: Rewriter) -> None:
    """Paddle's passes and other readers of the format look up slots and attributes without allowing for absence."""
    for slot in signature.required_outputs:
        op.outputs[slot] = op.output(slot) or [rewriter.variable(f"{op.type}.{slot}")]
    op.inputs = {slot: [] for slot in signature.inputs} | op.inputs
    op.outputs = {slot: [] for slot in signature.outputs} | op.outputs
    from_variables = {_attr_of(slot) for slot in op.inputs if slot.startswith("@")}
    for name, value in signature.defaults.items():
        if name not in from_variables:
            op.attrs.setdefault(name, value)
    op._attr_types.update(signature.attr_types)


def _obstacles(op: OpDesc, signature: _Signature) -> Iterator[str]:
    ignored = _IGNORED_THERE.get(op.type, {})
    for name, value in op.attrs.items():
        # One that has a type came from a file, or is declared.
        known = name in op._attr_types or name in signature.hints or name in BOOKKEEPING_ATTRS or name == RUN_ONCE
        if value != ignored[name] if name in ignored else not known:
            yield f"attribute {name} of {op.type}"
    for slot, names in op.inputs.items():
        if slot.startswith("@"):
            if _attr_of(slot) not in signature.tensor_attrs:
                yield f"a tensor as attribute {_attr_of(slot)} of {op.type}"
        elif names and slot not in signature.inputs:
            yield f"input {slot} of {op.type}"
    given = {*op.attrs, *(_attr_of(slot) for slot in op.inputs if slot.startswith("@"))}
    for name in signature.attr_types.keys() - given:
        yield f"{op.type} without attribute {name}"


def _missing_kernel(op: OpDesc, signature: _Signature, rewriter: Rewriter) -> list[str]:
    """Where X and Out have one dtype, that is the kernel's."""
    names = op.input("X")[:1] + op.output("Out")[:1]
    dtypes = {str(rewriter.var(name).dtype) for name in names}
    lacking = len(names) == 2 and len(dtypes) == 1 and not dtypes.isdisjoint(signature.lacks)
    return [f"{op.type} of {dtypes.pop()}"] if lacking else []


def _declare_ends(program: ProgramDesc) -> None:
    main = program.blocks[0]
    declared = {var.name for var in main.vars}
    for op in main.ops:
        names = {"feed": op.input("X"), "fetch": op.output("Out")}.get(op.type, [])
        for name in set(names) - declared:
            declared.add(name)
            main.vars.append(
                VarDesc(name, persistable=True, kind="feed_minibatch" if op.type == "feed" else "fetch_list")
            )
