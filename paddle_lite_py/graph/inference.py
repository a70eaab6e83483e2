"""The types of a program's values, from each operator's own rule."""

from __future__ import annotations

from collections.abc import Mapping

from .._native.propagation import Rules, Typed, unknown_type
from .._native.typed import NOTHING, UNKNOWN, Size, TensorType, common_type
from ..framework import BlockDesc, LoDTensor, OpDesc, ProgramDesc, Scope, VarDesc, dataflow
from ..framework.access import array_of, held_by
from ..framework.limits import MAX_RANK

# Paddle's operators use two. A damaged file may declare any number.
_MOST_LOD_LEVELS = 8


def declared_type(var: VarDesc | None, trusts_sizes: bool = False) -> TensorType:
    """The dtype and rank of a variable that is set from outside. A file's sizes are not a contract."""
    if var is None:
        return TensorType()
    if var.kind == "lod_tensor_array":
        return TensorType.array(TensorType() if var.persistable else NOTHING)
    if var.shape is None or len(var.shape) > MAX_RANK:
        return TensorType(None, var.dtype)
    shape = [size if trusts_sizes and size >= 0 else UNKNOWN for size in var.shape]
    return TensorType(shape, var.dtype, min(max(var.lod_level, 0), _MOST_LOD_LEVELS))


class ProgramTypes:
    """The types of every value of a program, given those of some inputs. Constants are read from `scope`.

    Without `keeps_operators`, no `Typed` has its `operator`, which takes far more memory than the types do.
    """

    def __init__(
        self,
        program: ProgramDesc,
        scope: Scope,
        inputs: Mapping[str, TensorType] | None = None,
        keeps_operators: bool = True,
    ) -> None:
        self._program, self._keeps_operators, self.rules = program, keeps_operators, Rules()
        self.constants = dataflow.constant_names(program)
        # Those of the constants that have data.
        self.tensors: dict[str, LoDTensor] = {}
        for name in self.constants:
            if array_of(held := held_by(scope.find_var(name))) is not None:
                self.tensors[name] = held
        self._declared = {var.name: var for block in reversed(program.blocks) for var in block.vars}
        # The type that each variable has at this point of the walk, and the type of what was set from outside.
        self._current: dict[str, TensorType] = dict(inputs or {})
        self.given = dict(self._current)
        self._by_operator: dict[int, Typed] = {}
        # The symbols for sizes that change from one turn of a loop to the next.
        self._changing: set[Size] = set()
        self._walk(program.blocks[0])

    def of(self, op: OpDesc) -> Typed:
        return self._by_operator[id(op)]

    def final(self, name: str) -> TensorType:
        """The type of a variable of block 0 after a run."""
        return self._type_of(name)

    def _type_of(self, name: str) -> TensorType:
        found = self._current.get(name)
        if found is None:
            tensor = self.tensors.get(name)
            found = declared_type(self._declared.get(name)) if tensor is None else TensorType.of(tensor)
            self._current[name] = self.given[name] = found
        return found

    def _walk(self, block: BlockDesc) -> None:
        for op in block.ops:
            if dataflow.sub_blocks(op):
                typed = self._through_blocks(op)
                typed.runs_blocks = True
            elif op.type in ("feed", "fetch"):
                typed = Typed({name: self._type_of(name) for name in op.output("Out") if op.type == "feed"})
            else:
                typed = self.rules.apply(op, self._type_of, dataflow.own_writes(op), self._declared)
                for slot in typed.operator._updated if typed.operator else ():
                    for name in op.output(slot):
                        typed.results[name] = common_type([self._type_before(name), typed.results[name]])
                if not self._keeps_operators:
                    typed.operator = None
            self._by_operator[id(op)] = typed
            self._current.update(typed.results)

    def _type_before(self, name: str, is_read: bool = False) -> TensorType:
        """For a variable that is about to be written, perhaps for the first time."""
        var = self._declared.get(name)
        is_new = name not in self._current and var is not None and not var.persistable and var.kind == "lod_tensor"
        return NOTHING if is_new and not is_read else self._type_of(name)

    def _walk_inner(self, index: int, entry: Mapping[str, TensorType]) -> dict[str, TensorType]:
        """The types that the outer variables in `entry` have after the block."""
        block = self._program.blocks[index]
        own = {var.name: var for var in block.vars if not var.persistable}
        hidden_types = {name: self._current.pop(name) for name in own if name in self._current}
        hidden_vars = {name: self._declared[name] for name in own}
        self._declared.update(own)
        self._current.update(entry)
        self._walk(block)
        after = {name: self._current[name] for name in entry}
        for name in own:
            self._current.pop(name, None)
        self._current.update(hidden_types)
        self._declared.update(hidden_vars)
        return after

    def _through_blocks(self, op: OpDesc) -> Typed:
        read = dataflow.inner_reads(self._program, op)
        before = {name: self._type_before(name, name in read) for name in dataflow.outer_writes(self._program, op)}
        blocks = dataflow.sub_blocks(op)
        if op.type.startswith("conditional_block"):
            outcomes = [self._walk_inner(index, before) for index in blocks] + [before] * (len(blocks) == 1)
            return Typed({name: common_type([each[name] for each in outcomes]) for name in before}, before=before)
        results = self._settle_loop(op, before)
        if op.type != "while":
            results.update({name: unknown_type(self._declared.get(name)) for name in op.output_names})
        return Typed(results, before=before)

    def _settle_loop(self, op: OpDesc, before: dict[str, TensorType]) -> dict[str, TensorType]:
        """Widen the types of the carried variables until another turn adds nothing."""
        # Starting from the last answer keeps nested loops from multiplying the work.
        earlier = self._by_operator.get(id(op), Typed(before)).results
        carried = {name: self._widened(_without_items(each), earlier[name]) for name, each in before.items()}
        while True:
            settled = carried
            for index in dataflow.sub_blocks(op):
                after = self._walk_inner(index, carried)
                carried = {name: self._widened(each, after[name]) for name, each in carried.items()}
            if all(carried[name] is settled[name] for name in carried):
                return carried

    def _widened(self, old: TensorType, new: TensorType) -> TensorType:
        """`old` itself if it already allows for `new`."""
        if old is NOTHING or new is NOTHING:
            return _without_items(new) if old is NOTHING else old
        if old.is_array and new.is_array:
            element = self._widened(old.element, new.element)
            return old if element is old.element else TensorType.array(element)
        both = common_type([old, new])
        if (both.dtype, both.rank, both.lod_level, both.is_array) != (old.dtype, old.rank, old.lod_level, old.is_array):
            return both
        changed = [(a, b) for a, b in zip(old.shape or (), both.shape or (), strict=True) if a != b]
        if all(a in self._changing for a, _ in changed):
            return old
        self._changing.update(b for _, b in changed if isinstance(b, Size))
        return both


def _without_items(given: TensorType) -> TensorType:
    return given if given is NOTHING or given.is_array else TensorType(given.shape, given.dtype, given.lod_level)
