"""Cut out the part of a program that lies between named variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from . import dataflow
from .descs import BlockDesc, OpDesc, ProgramDesc, VarDesc
from .errors import Error
from .scope import Scope
from .tensor import LoDTensor


def with_ends(ops: list[OpDesc], inputs: Sequence[str], outputs: Sequence[str]) -> list[OpDesc]:
    feeds = [OpDesc("feed", {"X": ["feed"]}, {"Out": [name]}, {"col": at}) for at, name in enumerate(inputs)]
    fetches = [OpDesc("fetch", {"X": [name]}, {"Out": ["fetch"]}, {"col": at}) for at, name in enumerate(outputs)]
    return feeds + ops + fetches


def prune(
    original: ProgramDesc, scope: Scope, inputs: str | Sequence[str] | None, outputs: str | Sequence[str] | None
) -> tuple[ProgramDesc, Scope]:
    """The part that computes `outputs` from `inputs`, with every variable declared, and a scope of its weights."""
    dataflow.check_blocks(original)
    program = original.copy()
    main = program.blocks[0]
    body = [op for op in main.ops if op.type not in ("feed", "fetch")]
    declared = {name: VarDesc(name) for op in body for name in op.input_names + op.output_names}
    declared.update({var.name: var for var in main.vars})
    fed = _checked("input", original.input_names if inputs is None else inputs, declared)
    fetched = _checked("output", original.output_names if outputs is None else outputs, declared)
    if not fetched:
        raise Error("the model has no outputs; name at least one")
    if repeated := [name for name, count in Counter(fed).items() if count > 1]:
        raise Error(f"input {repeated[0]!r} is named twice")

    cuts = [name for name in fed if name not in original.input_names]
    _detach_producers(program, body, cuts, declared)
    body, needed = _live_ops(program, body, fetched, declared)
    if inputs is None:
        fed = [name for name in fed if name in needed]
    if missing := [name for name in original.input_names if name in needed and name not in fed]:
        raise Error(f"outputs {fetched} also need input {missing[0]!r}, which is not among {fed}")

    main.ops = with_ends(body, fed, fetched)
    for name in needed.intersection(declared).difference(var.name for var in main.vars):
        _describe_from_scope(declared[name], scope, name in fed)
    for name in fed:
        declared[name].persistable = False
    _drop_unused(program, declared)
    return program, _weights(program, scope)


def _checked(role: str, names: str | Sequence[str], declared: dict[str, VarDesc]) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in declared:
            import difflib

            similar = difflib.get_close_matches(str(name), declared)
            hint = f"; similar names are {similar}" if similar else ""
            raise Error(f"block 0 has no variable {name!r} to use as an {role}{hint}")
        if declared[name].kind != "lod_tensor":
            raise Error(f"{role} {name!r} is a {declared[name].kind}, not a tensor")
    return listed


def _detach_producers(program: ProgramDesc, body: list[OpDesc], cuts: list[str], declared: dict[str, VarDesc]) -> None:
    """Have the producer of each new input write elsewhere, since its other results may still be needed."""
    for name in cuts:
        producers = [op for op in body if name in dataflow.writes(program, op)]
        if len(producers) > 1 or any(map(dataflow.sub_blocks, producers)):
            raise Error(f"{name!r} cannot be an input: it is set more than once, or in a sub-block")
        unused = f"{name}.unused"
        while unused in declared:
            unused += "_"
        declared[unused] = replace(declared[name], name=unused, persistable=False)
        for op in producers:
            op.outputs = {slot: [unused if n == name else n for n in names] for slot, names in op.outputs.items()}


def _live_ops(
    program: ProgramDesc, body: list[OpDesc], outputs: list[str], declared: dict[str, VarDesc]
) -> tuple[list[OpDesc], set[str]]:
    """The operators that `outputs` depend on, and the names whose values those need at the start."""
    state: set[str] = set()
    while True:
        needed, live = {*outputs, *state}, []
        for op in reversed(body):
            written = dataflow.writes(program, op)
            if not needed.isdisjoint(written):
                live.append(op)
                # A branch may leave the old value, and an array is written an item at a time.
                if not dataflow.sub_blocks(op) and op.type != "select_output":
                    needed.difference_update(name for name in written if declared[name].kind == "lod_tensor")
                needed.update(dataflow.reads(program, op))
        # What one run leaves in a persistable variable, the next one reads.
        carried = {name for name in needed if name in declared and declared[name].persistable}
        if carried <= state:
            return live[::-1], needed
        state |= carried


def _describe_from_scope(var: VarDesc, scope: Scope, is_fed: bool) -> None:
    """A program written by hand may just put its weights, and an example of each input, in the scope."""
    held = getattr(scope.find_var(var.name), "_value", None)
    if isinstance(held, LoDTensor) and held._array is not None:
        var.shape = (-1,) * held._array.ndim if is_fed else held._array.shape
        var.dtype, var.lod_level, var.persistable = held._array.dtype, len(held._lod), not is_fed


def _drop_unused(program: ProgramDesc, declared: dict[str, VarDesc]) -> None:
    reachable = dataflow.reachable_blocks(program)
    ops = [op for index in reachable for op in program.blocks[index].ops]
    used = {name for op in ops for name in op.input_names + op.output_names}
    used.update(name for op in ops if dataflow.sub_blocks(op) for name in dataflow.shared_with_owner(op))
    program.blocks[0].vars = [var for var in declared.values() if var.name in used]
    # An empty block keeps the place of one that is gone, so that indices stay valid.
    program.blocks = [block if at in reachable else BlockDesc(at, 0) for at, block in enumerate(program.blocks)]


def _weights(program: ProgramDesc, scope: Scope) -> Scope:
    weights = Scope()
    for var in (var for block in program.blocks for var in block.vars if var.persistable):
        held = getattr(scope.find_var(var.name), "_value", None)
        if isinstance(held, LoDTensor):
            weights.var(var.name)._value = LoDTensor(held._array, held._lod)
    return weights
