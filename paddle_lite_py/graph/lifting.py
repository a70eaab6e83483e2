"""Descs to a graph: a name for each value that a variable takes, and explicit values through loops and branches."""

from __future__ import annotations

from collections import Counter

from .. import ops
from .._native.operator import has_own_compute
from .._native.typed import NOTHING, TensorType
from .._native.wiring import edited
from ..framework import BlockDesc, OpDesc, ProgramDesc, Scope, dataflow
from ..framework.descs import BOOKKEEPING_ATTRS, LOOP_INVARIANT, RUN_ONCE
from .graph import Graph
from .inference import ProgramTypes
from .regions import UNSET, Region
from .values import Values

_CONDITION_SLOTS = {"while": "Condition", "conditional_block": "Cond", "conditional_block_infer": "Cond"}
_DROPPED_ATTRS = BOOKKEEPING_ATTRS | {LOOP_INVARIANT}


def lift(origin: ProgramDesc, scope: Scope) -> Graph:
    """The graph has copies of the operators. It never changes a variable's declaration."""
    program = ProgramDesc([], origin.version, dict(origin._op_versions))
    for block in origin.blocks:
        program.blocks.append(BlockDesc(block.idx, block.parent_idx, list(map(_bare_copy, block.ops)), block.vars))
    return _Lifter(program, scope).graph()


def _bare_copy(op: OpDesc) -> OpDesc:
    copy = edited(op)
    for name in _DROPPED_ATTRS.intersection(op.attrs):
        del copy.attrs[name]
    return copy


def _is_understood(op: OpDesc, stored: set[str]) -> bool:
    """Whether an operator with a block is a plain loop or branch."""
    condition, known = op.input(_CONDITION_SLOTS.get(op.type, "")), ops._find(op.type)
    if len(condition) != 1 or known is None or has_own_compute(known) or op.attrs.get(RUN_ONCE):
        return False
    return dataflow.sub_blocks(op) == [op.attrs.get("sub_block")] and condition[0] not in stored


def _mutable_names(program: ProgramDesc, types: ProgramTypes, stored: set[str]) -> set[str]:
    """`stored` has the persistable variables that operators write."""
    blocks = [program.blocks[index] for index in dataflow.reachable_blocks(program)]
    declarations = Counter(var.name for block in blocks for var in block.vars if not var.persistable)
    mutable = stored | dataflow.non_tensor_names(program) | {name for name, count in declarations.items() if count > 1}
    for block in blocks:
        unwritten = {var.name for var in block.vars if not var.persistable} if block is not blocks[0] else set()
        for op in block.ops:
            if not types.of(op).runs_blocks:
                if unwritten:
                    # A loop's body reads these from its previous turn.
                    mutable.update(unwritten.intersection(op.input_names))
                mutable.update(_kept_outputs(op))
            elif not _is_understood(op, stored):
                mutable.update(dataflow.shared_with_owner(op), dataflow.outer_writes(program, op))
            if unwritten:
                unwritten.difference_update(dataflow.writes(program, op))
    return mutable


def _kept_outputs(op: OpDesc) -> list[str]:
    """The outputs whose names matter, or whose old values may survive."""
    known = ops._find(op.type)
    if known is None or op.type == "feed":
        return []
    if op.attrs.get(RUN_ONCE) or (not known.pure and has_own_compute(known)):
        return op.output_names
    return [name for slot in known._updated for name in op.output(slot)] if known._updated else []


class _Lifter:
    def __init__(self, program: ProgramDesc, scope: Scope) -> None:
        self._program, self._types = program, ProgramTypes(program, scope, keeps_operators=False)
        constants = self._types.constants
        persistable = {var.name for block in program.blocks for var in block.vars if var.persistable}
        self._stored = persistable - constants
        mutable = _mutable_names(program, self._types, self._stored) - constants
        self._values = Values(program, scope, self._types.rules, self._types.tensors, mutable)
        self._regions: dict[int, list[Region]] = {}
        self._faulty: set[int] = set()
        # The value that each variable has at this point, and the names that a new value cannot take.
        self._current: dict[str, str] = {}
        self._claimed: set[str] = set()
        # The variables that have had a value of another name. Most never do.
        self._renamed: set[str] = set()

    def graph(self) -> Graph:
        values, main = self._values, self._program.blocks[0]
        writes = Counter([name for op in main.ops if op.type not in ("feed", "fetch") for name in self._writes_of(op)])
        # A program written by hand need not declare what it writes.
        undeclared = [name for name in writes if name not in values.declared]
        fetched = [name for op in main.ops if op.type == "fetch" for name in op.input("X")]
        values.visible = [name for name in dict.fromkeys(fetched + undeclared) if name not in values.mutable]
        # The last value of such a variable is given the name when the graph is written back.
        self._claimed.update(name for name in values.visible if writes[name] > 1)
        for op in main.ops:
            if self._types.of(op).runs_blocks:
                self._claimed.update(self._written_by(op))
        region = self._region(main)
        region.end.inputs["X"] = [self._read(name) for name in values.visible]
        for name, given in self._types.given.items():
            if name not in values.mutable:
                values.types.setdefault(name, given)
        return Graph(values, region, self._regions, self._faulty)

    def _writes_of(self, op: OpDesc) -> list[str]:
        return dataflow.outer_writes(self._program, op) if self._types.of(op).runs_blocks else dataflow.own_writes(op)

    def _written_by(self, op: OpDesc) -> list[str]:
        """The variables that it gives new values."""
        return [name for name in self._writes_of(op) if name not in self._values.mutable and op.type != "fetch"]

    def _read(self, name: str) -> str:
        if name not in self._current:
            self._claimed.add(name)
        return self._current.get(name, name)

    def _define(self, name: str, of_type: TensorType) -> str:
        value = name
        if name in self._claimed:
            value = self._values.new_name(name)
            self._renamed.add(name)
        self._claimed.add(name)
        self._current[name], self._values.types[value] = value, of_type
        return value

    def _region(self, block: BlockDesc) -> Region:
        return Region(block, [self._lift(op) for op in block.ops])

    def _lift(self, op: OpDesc) -> OpDesc:
        blocks = dataflow.sub_blocks(op) if self._types.of(op).runs_blocks else []
        if op.type == "feed":
            self._claimed.update(op.output_names)
        elif blocks and _is_understood(op, self._stored):
            return self._loop(op) if op.type == "while" else self._branch(op)
        elif blocks:
            self._regions[id(op)] = [self._region(self._program.blocks[index]) for index in blocks]
        elif op.type != "fetch":
            self._rename(op)
        return op

    def _rename(self, op: OpDesc) -> None:
        typed = self._types.of(op)
        if typed.error is not None:
            self._faulty.add(id(op))
        inputs = op.input_names
        self._claimed.update(inputs)
        if not self._renamed.isdisjoint(inputs):
            op.inputs = {slot: list(map(self._read, names)) for slot, names in op.inputs.items()}
        for names in op.outputs.values():
            for position, name in enumerate(names):
                if name in typed.results and name not in self._values.mutable:
                    names[position] = self._define(name, typed.results[name])

    def _values_before(self, op: OpDesc, names: list[str]) -> list[str]:
        before = self._types.of(op).before
        return [UNSET if before[name] is NOTHING and name not in self._current else self._read(name) for name in names]

    def _loop(self, op: OpDesc) -> OpDesc:
        names, types, (condition,) = self._written_by(op), self._types.of(op).results, op.input("Condition")
        loop = OpDesc("loop", {"Condition": [self._read(condition)], "Initial": self._values_before(op, names)})
        self._claimed.update(names)
        arguments = [self._define(name, types[name]) for name in names]
        body = self._region(self._program.blocks[op.attrs["sub_block"]])
        body.arguments = arguments
        body.end.inputs = {"X": [self._current[name] for name in names], "Condition": [self._read(condition)]}
        loop.outputs["Out"] = [self._define(name, types[name]) for name in names]
        self._regions[id(loop)] = [body]
        return loop

    def _branch(self, op: OpDesc) -> OpDesc:
        names, types = self._written_by(op), self._types.of(op).results
        is_scalar = bool(op.attrs.get("is_scalar_condition"))
        slots = ("Cond",) if is_scalar else ("Cond", "Input")
        branch = OpDesc("branch", {slot: [self._read(name) for name in op.input(slot)] for slot in slots})
        branch.attrs["is_scalar_condition"] = is_scalar
        otherwise = Region(None)
        otherwise.end.inputs["X"] = self._values_before(op, names)
        taken = self._region(self._program.blocks[op.attrs["sub_block"]])
        taken.end.inputs["X"] = [self._read(name) for name in names]
        branch.outputs["Out"] = [self._define(name, types[name]) for name in names]
        self._regions[id(branch)] = [taken, otherwise]
        return branch
