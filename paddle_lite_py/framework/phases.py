"""Divide a program into the init net, which runs once, and the normal net."""

from __future__ import annotations

from dataclasses import replace

from . import dataflow
from .descs import RUN_ONCE, BlockDesc, OpDesc, ProgramDesc, VarDesc
from .errors import Error


def split_init(program: ProgramDesc) -> tuple[ProgramDesc | None, ProgramDesc]:
    """(init net or None, normal net). To the normal net, the results of the init net are weights."""
    main, *inner = program.blocks
    for op in (op for block in inner for op in block.ops if op.attrs.get(RUN_ONCE)):
        raise Error(f"operator {op.type} is marked {RUN_ONCE} inside a sub-block; only block 0 may have the mark")
    once = [op for op in main.ops if op.attrs.get(RUN_ONCE)]
    if not once:
        return None, program
    always = [op for op in main.ops if not op.attrs.get(RUN_ONCE)]
    _check_independent(program, once, always)
    declared = {var.name: var for var in main.vars}
    written = {name for op in once for name in dataflow.writes(program, op)}
    written -= {var.name for block in inner for var in block.vars}
    results = [replace(declared.get(name) or VarDesc(name), persistable=True) for name in sorted(written)]
    others = [var for var in main.vars if var.name not in written]
    init = BlockDesc(ops=once, vars=results)
    normal = BlockDesc(ops=always, vars=others + results)
    return replace(program, blocks=[init, *inner]), replace(program, blocks=[normal, *inner])


def _check_independent(program: ProgramDesc, once: list[OpDesc], always: list[OpDesc]) -> None:
    changing = {name: op for op in always for name in dataflow.writes(program, op)}
    for op in once:
        for name in dataflow.reads(program, op) + dataflow.writes(program, op):
            if name in changing:
                raise Error(
                    f"operator {op.type} is marked {RUN_ONCE}, but it uses {name!r}, "
                    f"which operator {changing[name].type} sets on every run"
                )
