"""A program in which each name has one value, and the one place that edits it.

A `while` becomes a "loop" with one region, and a `conditional_block` a "branch" with two. What cannot be given a name
for each value (state, tensor arrays, what an operator's own block touches) is `mutable`, and stays as it is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from .. import ops
from .._native.typed import TensorType
from ..framework import OpDesc, dataflow
from ..framework.descs import RUN_ONCE
from .regions import Carried, Outcome, Region, result_of
from .values import Values

Shape = tuple[int, ...]
Offer = Callable[[OpDesc], "list[OpDesc] | None"]


class Graph:
    """Rules see free operators, which are pure and touch nothing mutable, and loops and branches.

    A producer that nothing reads any more disappears by itself.
    """

    def __init__(self, values: Values, main: Region, regions: dict[int, list[Region]], faulty: set[int]) -> None:
        """`regions` and `faulty` go by the `id` of operators. A faulty one is left to report its fault when it runs."""
        self.values, self.main, self._regions, self._faulty = values, main, regions, faulty
        self._producers: dict[str, OpDesc] = {}
        self._readers: dict[str, dict[int, OpDesc]] = defaultdict(dict)
        # Holding a removed desc keeps its id from being used again.
        self._removed: dict[int, OpDesc] = {}
        # For each free operator, its main output and all that it writes.
        self._free: dict[int, tuple[str, list[str]]] = {}
        self._homes: dict[int, Region] = {}
        self._serials: dict[int, int] = {}
        self._arguments: set[str] = set()
        self._sweeping = main
        self.cache: dict[object, str] = {}
        self._link_region(main)

    def regions(self, op: OpDesc) -> list[Region]:
        return self._regions.get(id(op), [])

    def operators(self, region: Region) -> list[OpDesc]:
        return [op for op in region.ops if id(op) not in self._removed]

    def walk(self, region: Region | None = None) -> Iterator[OpDesc]:
        """Every operator in and below a region, yields included."""
        for part in (region or self.main).parts:
            for op in self.operators(part):
                yield op
                for inner in self.regions(op):
                    yield from self.walk(inner)
        yield (region or self.main).end

    def is_argument(self, name: str) -> bool:
        return name in self._arguments

    def is_free(self, op: OpDesc) -> bool:
        return id(op) in self._free

    def home(self, op: OpDesc) -> Region:
        return self._homes[id(op)]

    def definer(self, name: str) -> OpDesc | None:
        """The operator that gives this value, of whatever kind and wherever it is."""
        return self._producers.get(name)

    def producer(self, name: str, *op_types: str) -> OpDesc | None:
        """The free operator beside the one in hand whose main output this is, if it has one of these types."""
        op = self._producers.get(name)
        if op is None or (op_types and op.type not in op_types) or id(op) in self._faulty:
            return None
        is_main_output = id(op) in self._free and self._free[id(op)][0] == name
        return op if is_main_output and self._homes[id(op)] is self._sweeping else None

    def sole_producer(self, name: str, *op_types: str) -> OpDesc | None:
        """The same, if one operator alone reads its results, so that it can be merged into that one."""
        op = self.producer(name, *op_types)
        if op is None or len(self._readers[name]) != 1:
            return None
        written = self._free[id(op)][1]
        return None if len(written) > 1 and any(self.is_needed(other) for other in written if other != name) else op

    def readers(self, name: str) -> Collection[OpDesc]:
        return self._readers[name].values()

    def is_needed(self, name: str) -> bool:
        return bool(self._readers[name])

    def serial(self, op: OpDesc) -> int:
        """Larger for operators that were added later."""
        return self._serials[id(op)]

    def preceding(self) -> Iterator[OpDesc]:
        """The operators before the one in hand, nearest first."""
        return (op for op in reversed(self._sweeping.ops) if id(op) not in self._removed)

    def constant(self, name: str) -> np.ndarray | None:
        return self.values.constant(name)

    def constant_input(self, op: OpDesc, slot: str) -> np.ndarray | None:
        return self.constant(op.input(slot)[0]) if op.input(slot) else None

    def type(self, name: str) -> TensorType:
        """That of a value which a rule has added comes from its producer, when it is first asked for."""
        types, pending = self.values.types, [name]
        while name not in types:
            op = self._producers.get(pending[-1])
            if op is None:
                types[pending.pop()] = TensorType()
            elif untyped := [each for each in op.input_names if each not in types]:
                pending += untyped
            else:
                self.values.infer(op)
                types.setdefault(pending.pop(), TensorType())
        return types[name]

    def shape(self, name: str) -> Shape | None:
        """As far as it is known; -1 stands for any size."""
        return self.type(name).dims

    def rank(self, name: str) -> int | None:
        return self.type(name).rank

    def is_float32(self, name: str) -> bool:
        return self.type(name).dtype == np.float32

    def new_variable(self, like: str) -> str:
        return self.values.new_name(like)

    def new_constant(self, like: str, array: np.ndarray, lod: list[list[int]] | None = None) -> str:
        return self.values.new_constant(like, array, lod or [])

    def forward(self, name: str, source: str) -> list[OpDesc]:
        """For a rule to return when `name` is just `source`."""
        for key, reader in self._readers.pop(name, {}).items():
            reader.inputs = {slot: [source if n == name else n for n in names] for slot, names in reader.inputs.items()}
            self._readers[source][key] = reader
        return []

    def carried(self, loop: OpDesc) -> list[Carried]:
        (body,) = self.regions(loop)
        return list(map(Carried, loop.input("Initial"), body.arguments, body.end.input("X"), loop.output("Out")))

    def set_carried(self, loop: OpDesc, carried: list[Carried]) -> None:
        (body,) = self.regions(loop)
        self._arguments.difference_update(body.arguments)
        body.arguments = [each.argument for each in carried]
        self._arguments.update(body.arguments)
        self._set_results(loop, [each.result for each in carried])
        self._set_inputs(
            [
                (loop, "Initial", [each.initial for each in carried]),
                (body.end, "X", [each.following for each in carried]),
            ]
        )

    def outcomes(self, branch: OpDesc) -> list[Outcome]:
        taken, otherwise = self.regions(branch)
        return list(map(Outcome, taken.end.input("X"), otherwise.end.input("X"), branch.output("Out")))

    def set_outcomes(self, branch: OpDesc, outcomes: list[Outcome]) -> None:
        taken, otherwise = self.regions(branch)
        self._set_results(branch, [each.result for each in outcomes])
        self._set_inputs(
            [
                (taken.end, "X", [each.when_true for each in outcomes]),
                (otherwise.end, "X", [each.when_false for each in outcomes]),
            ]
        )

    def merge_branches(self, first: OpDesc, second: OpDesc, outcomes: list[Outcome]) -> None:
        """`second` takes the condition and the true side of `first`, and its own true side becomes the false one."""
        taken, spare = self.regions(first)
        otherwise, also_spare = self.regions(second)
        self._regions[id(second)] = [taken, otherwise]
        self._removed[id(first)], self._regions[id(first)] = first, [spare, also_spare]
        self._set_results(first, [])
        self.set_outcomes(second, outcomes)
        condition = first.input("Cond")
        self._set_inputs(
            [(second, "Cond", condition), (first, "Cond", []), (spare.end, "X", []), (also_spare.end, "X", [])]
        )

    def insert(self, region: Region, position: int, added: list[OpDesc]) -> None:
        """Into a region below the operator in hand."""
        region.ops[position:position] = added
        self.adopt(added, region)

    def adopt(self, added: list[OpDesc], home: Region) -> None:
        """Count operators as readers before the rule returns them, so that no edit takes their inputs for dead."""
        for op in added:
            self._link(op, home)

    def move(self, op: OpDesc, region: Region) -> None:
        """To the end of `region`. It leaves its old place when that region is next given its `ops`."""
        region.ops.append(op)
        self._homes[id(op)] = region

    def sweep(self, offer: Offer, region: Region | None = None) -> None:
        """Offer each operator in running order, after those in its regions. What replaces one is offered in turn."""
        for part in (region or self.main).parts:
            pending, part.ops = part.ops[::-1], []
            while pending:
                op = pending.pop()
                key = id(op)
                if key in self._removed:
                    continue
                for inner in self._regions.get(key, ()):
                    self.sweep(offer, inner)
                self._sweeping = part
                is_offered = (key in self._free and key not in self._faulty) or op.type in ("loop", "branch")
                replacement = offer(op) if is_offered else None
                if replacement is None:
                    part.ops.append(op)
                else:
                    self._replace(op, replacement, part)
                    pending += reversed(replacement)
            part.ops = self.operators(part)

    def remove_if_dead(self, candidates: Iterable[OpDesc]) -> None:
        pending = list(candidates)
        while pending:
            op = pending.pop()
            if id(op) in self._free and not any(map(self.is_needed, self._free[id(op)][1])):
                pending += self._unlink(op)

    def remove(self, dead: Iterable[OpDesc]) -> None:
        """Free operators whose results only other dead ones read."""
        for op in dead:
            if id(op) in self._free:
                self._unlink(op)

    def _link_region(self, region: Region) -> None:
        self._arguments.update(region.arguments)
        for op in region.ops:
            self._link(op, region)
            for inner in self.regions(op):
                self._link_region(inner)
        self._link(region.end, region)

    def _link(self, op: OpDesc, home: Region) -> None:
        key, inputs = id(op), op.input_names
        self._serials[key], self._homes[key] = len(self._serials), home
        if op.type == "fetch":
            # The yield of the main region stands for it.
            return
        for name in inputs:
            self._readers[name][key] = op
        outputs = dataflow.own_writes(op)
        for name in outputs:
            self._producers[name] = op
        known = ops._find(op.type) if outputs and key not in self._regions else None
        if known and known.pure and not op.attrs.get(RUN_ONCE) and self.values.mutable.isdisjoint(inputs + outputs):
            self._free[key] = result_of(op), outputs

    def _unlink(self, op: OpDesc) -> list[OpDesc]:
        """Takes out a free operator, and returns the producers of its inputs."""
        self._removed[id(op)] = op
        for name in self._free.pop(id(op))[1]:
            if self._producers.get(name) is op:
                del self._producers[name]
        return self._stop_reading(op)

    def _stop_reading(self, op: OpDesc) -> list[OpDesc]:
        sources = []
        for name in op.input_names:
            self._readers[name].pop(id(op), None)
            if name in self._producers:
                sources.append(self._producers[name])
        return sources

    def _set_inputs(self, changes: list[tuple[OpDesc, str, list[str]]]) -> None:
        sources = []
        for op, slot, names in changes:
            sources += self._stop_reading(op)
            op.inputs[slot] = names
            for name in op.input_names:
                self._readers[name][id(op)] = op
        self.remove_if_dead(sources)

    def _set_results(self, op: OpDesc, names: list[str]) -> None:
        for name in op.output("Out"):
            if self._producers.get(name) is op:
                del self._producers[name]
        op.outputs["Out"] = names
        self._producers.update(dict.fromkeys(names, op))

    def _replace(self, op: OpDesc, replacement: list[OpDesc], home: Region) -> None:
        """A loop or a branch is edited in place, and is among its own replacements."""
        sources = self._unlink(op) if id(op) in self._free else []
        for new in replacement:
            if id(new) not in self._serials:
                self._link(new, home)
        self.remove_if_dead(sources)
