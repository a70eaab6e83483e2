"""The one place that edits a program.

A rule looks at an operator and at what produces its inputs, and returns operators to put in its place, or None to
decline. Producers that nothing reads any more then disappear by themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass

import numpy as np

from .. import ops
from ..framework import BlockDesc, LoDTensor, OpDesc, ProgramDesc, Scope, VarDesc, dataflow
from ..framework.descs import RUN_ONCE
from ..framework.errors import FAULTS

Shape = tuple[int, ...]
Rewrite = Callable[["Graph", OpDesc], "list[OpDesc] | None"]


@dataclass(frozen=True)
class Rule:
    op_types: Collection[str] | None  # None for every type
    rewrite: Rewrite


def rule(rules: list[Rule], *op_types: str) -> Callable[[Rewrite], Rewrite]:
    def add(rewrite: Rewrite) -> Rewrite:
        rules.append(Rule(op_types or None, rewrite))
        return rewrite

    return add


def result_of(op: OpDesc) -> str:
    """The name of an operator's main output."""
    return (op.output("Out") or op.output("Output") or op.output("Y") or op.output_names or [""])[0]


class Workspace:
    """The variables and constants of the program being optimized."""

    def __init__(self, program: ProgramDesc, scope: Scope) -> None:
        self.program, self._scope = program, scope
        self.vars = {var.name: var for block in reversed(program.blocks) for var in block.vars}
        self.constants: dict[str, LoDTensor] = {}
        for name in dataflow.constant_names(program):
            held = getattr(scope.find_var(name), "_value", None)
            if isinstance(held, LoDTensor) and held._array is not None:
                self.constants[name] = held
        self._stored = set(self.constants)
        self.not_tensors = dataflow.non_tensor_names(program)
        self._taken = {
            *self.vars,
            *(n for b in program.blocks for op in b.ops for n in op.input_names + op.output_names),
        }
        self._serial = 0

    def declare(self, block: BlockDesc, like: str, shape: Shape | None, dtype: np.dtype | None) -> str:
        while True:
            self._serial += 1
            name = f"{like.partition('@')[0]}@{self._serial}"
            if name not in self._taken and self._scope.find_var(name) is None:
                break
        self.vars[name] = VarDesc(name, shape, dtype)
        block.vars.append(self.vars[name])
        return name

    def add_constant(self, like: str, tensor: LoDTensor) -> str:
        array = np.asarray(tensor)
        name = self.declare(self.program.blocks[0], like, array.shape, array.dtype)
        self.vars[name].persistable = True
        self.constants[name] = tensor
        return name

    def finish(self) -> None:
        """Drop the variables that nothing uses, and store the new constants."""
        kept = [op for block in self.program.blocks for op in block.ops]
        used = {name for op in kept for name in op.input_names + op.output_names}
        used.update(name for op in kept if dataflow.sub_blocks(op) for name in dataflow.shared_with_owner(op))
        for block in self.program.blocks:
            block.vars = [var for var in block.vars if var.name in used]
        for name in (self.constants.keys() - self._stored) & used:
            self._scope.var(name)._value = self.constants[name]


class Graph:
    """One block as dataflow. Rules see only free operators: pure ones whose variables each have a single value."""

    def __init__(self, workspace: Workspace, block: BlockDesc, shared: Set[str]) -> None:
        self._workspace, self._block = workspace, block
        self._producers: dict[str, OpDesc] = {}
        self._readers: dict[str, dict[int, OpDesc]] = defaultdict(dict)
        self._removed: dict[int, OpDesc] = {}
        # For each free operator, its main output and all that it writes.
        self._free: dict[int, tuple[str, list[str]]] = {}
        self._serials: dict[int, int] = {}
        self._ops = list(block.ops)
        self.cache: dict[object, str] = {}

        program = workspace.program
        writes: set[str] = set()
        # Names that must keep their value: something other than a free operator of this block may look.
        self._pinned = set(shared)
        changing: set[str] = set()
        read: set[str] = set()
        for op in self._ops:
            read.update(dataflow.reads(program, op))
            written = dataflow.writes(program, op)
            changing.update(read.intersection(written), writes.intersection(written))
            writes.update(written)
            if dataflow.sub_blocks(op) or op.type in ("feed", "fetch"):
                self._pinned.update(dataflow.reads(program, op), written)
        local = {var.name for var in block.vars if not var.persistable}
        self._pinned.update(writes - local, changing)
        self._unruly = changing
        for op in self._ops:
            self._link(op)
        for op in reversed(self._ops):
            self._remove_if_dead(op)

    def __iter__(self) -> Iterator[OpDesc]:
        return (op for op in self._ops if id(op) not in self._removed)

    def producer(self, name: str, *op_types: str) -> OpDesc | None:
        """The free operator whose main output this is, if it has one of these types."""
        op = self._producers.get(name)
        fits = op is not None and (not op_types or op.type in op_types) and self._free[id(op)][0] == name
        return op if fits else None

    def sole_producer(self, name: str, *op_types: str) -> OpDesc | None:
        """The same, if one operator alone reads its results, so that it can be merged into that one."""
        op = self.producer(name, *op_types)
        if op is None or len(self.readers(name)) != 1 or name in self._pinned:
            return None
        written = self._free[id(op)][1]
        return None if len(written) > 1 and any(self.is_needed(other) for other in written if other != name) else op

    def readers(self, name: str) -> Collection[OpDesc]:
        return self._readers[name].values()

    def is_pinned(self, name: str) -> bool:
        return name in self._pinned

    def is_needed(self, name: str) -> bool:
        return name in self._pinned or bool(self._readers[name])

    def serial(self, op: OpDesc) -> int:
        """Larger for operators that were added later."""
        return self._serials[id(op)]

    def constant(self, name: str) -> np.ndarray | None:
        tensor = self._workspace.constants.get(name)
        return None if tensor is None else tensor._array

    def constant_tensor(self, name: str) -> LoDTensor | None:
        return self._workspace.constants.get(name)

    def constant_input(self, op: OpDesc, slot: str) -> np.ndarray | None:
        return self.constant(op.input(slot)[0]) if op.input(slot) else None

    def shape(self, name: str) -> Shape | None:
        """As far as it is known; -1 stands for any size."""
        described = self._described(name)
        return None if described is None else described.shape

    def rank(self, name: str) -> int | None:
        shape = self.shape(name)
        return None if shape is None else len(shape)

    def is_float32(self, name: str) -> bool:
        described = self._described(name)
        return described is not None and described.dtype == np.float32

    def _described(self, name: str) -> np.ndarray | VarDesc | None:
        array = self.constant(name)
        return self._workspace.vars.get(name) if array is None else array

    def new_variable(self, like: str, shape: Shape | None = None) -> str:
        described = self._described(like)
        return self._workspace.declare(self._block, like, shape, None if described is None else described.dtype)

    def new_constant(self, like: str, value: np.ndarray | LoDTensor) -> str:
        return self._workspace.add_constant(like, value if isinstance(value, LoDTensor) else LoDTensor(value))

    def forward(self, name: str, source: str) -> list[OpDesc]:
        """For a rule to return when `name` is just `source`."""
        if name in self._pinned:
            return [OpDesc("assign", {"X": [source]}, {"Out": [name]})]
        for key, reader in self._readers.pop(name, {}).items():
            reader.inputs = {slot: [source if n == name else n for n in names] for slot, names in reader.inputs.items()}
            self._readers[source][key] = reader
        return []

    def rewrite(self, rules: Iterable[Rule]) -> None:
        """One sweep in running order. What a rule returns is offered to the rules in turn."""
        by_type: dict[str, list[Rewrite]] = {}
        pending, self._ops = self._ops[::-1], []
        while pending:
            op = pending.pop()
            if id(op) in self._removed:
                continue
            if op.type not in by_type:
                by_type[op.type] = [r.rewrite for r in rules if r.op_types is None or op.type in r.op_types]
            for rewrite in by_type[op.type] if id(op) in self._free else ():
                replacement = _attempt(rewrite, self, op)
                if replacement is not None:
                    self._replace(op, replacement)
                    pending += reversed(replacement)
                    break
            else:
                self._ops.append(op)
        self._ops = list(self)

    def _link(self, op: OpDesc) -> None:
        key, inputs, outputs = id(op), op.input_names, dataflow.writes(self._workspace.program, op)
        for name in inputs:
            self._readers[name][key] = op
        self._serials[key] = len(self._serials)
        known = ops._find(op.type)
        if known is None or not known.pure or not outputs or op.attrs.get(RUN_ONCE) or dataflow.sub_blocks(op):
            return
        if self._unruly.isdisjoint(names := inputs + outputs) and self._workspace.not_tensors.isdisjoint(names):
            self._free[key] = result_of(op), outputs
            for name in outputs:
                self._producers[name] = op

    def _unlink(self, op: OpDesc) -> list[OpDesc]:
        """Takes out a free operator, and returns the free producers of its inputs."""
        key, sources = id(op), []
        # Holding the desc keeps its id from being used again.
        self._removed[key] = op
        for name in self._free.pop(key)[1]:
            self._producers.pop(name, None)
        for name in op.input_names:
            self._readers[name].pop(key, None)
            if name in self._producers:
                sources.append(self._producers[name])
        return sources

    def _replace(self, op: OpDesc, replacement: list[OpDesc]) -> None:
        sources = self._unlink(op)
        for new in replacement:
            self._link(new)
        self._remove_if_dead(*sources)

    def _remove_if_dead(self, *candidates: OpDesc) -> None:
        pending = list(candidates)
        while pending:
            op = pending.pop()
            if id(op) in self._free and not any(map(self.is_needed, self._free[id(op)][1])):
                pending += self._unlink(op)


def _attempt(rewrite: Rewrite, graph: Graph, op: OpDesc) -> list[OpDesc] | None:
    try:
        return rewrite(graph, op)
    except FAULTS:
        # A malformed operator is left as it is, to report its own fault when it is built or run.
        return None
