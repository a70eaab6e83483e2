"""A graph back to descs, in which each carried value is a variable that `assign` sets."""

from __future__ import annotations

import numpy as np

from ..framework import BlockDesc, BlockIndex, OpDesc, ProgramDesc, VarDesc, dataflow
from ..framework.descs import LOOP_INVARIANT
from .graph import Graph
from .regions import UNSET, Region

Move = tuple[str, str]


def lower(graph: Graph) -> ProgramDesc:
    """The constants that rules have added go into the scope."""
    return _Lowering(graph).program()


class _Lowering:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._values, self._program = graph, graph.values, graph.values.program
        self._renamed: dict[str, str] = {}
        # By block, the variables that it defines.
        self._defined: dict[int, list[VarDesc]] = {}

    def program(self) -> ProgramDesc:
        main = self._program.blocks[0]
        moves = self._name_visible_values()
        ops = self._operators(self._graph.main, main)
        fetches = [op for op in ops if op.type == "fetch"]
        main.ops = [*(op for op in ops if op.type != "fetch"), *self._assign_together(moves, main), *fetches]
        self._declare_variables()
        return self._program

    def _name_visible_values(self) -> list[Move]:
        """Returns the moves for those values that cannot simply take the name of their variable."""
        graph, visible = self._graph, set(self._values.visible)
        moves = []
        for name, value in zip(self._values.visible, graph.main.end.input("X"), strict=True):
            source = graph.definer(value)
            is_movable = source is not None and (graph.is_free(source) or source.type in ("loop", "branch"))
            is_spare = graph.definer(name) is None and not graph.is_needed(name)
            if is_movable and is_spare and value not in visible and value not in self._renamed:
                self._renamed[value] = name
            else:
                moves.append((value, name))
        return moves

    def _name(self, value: str) -> str:
        return self._renamed.get(value, value)

    def _define(self, value: str, block: BlockDesc, like: str | None = None) -> str:
        name, values = self._name(value), self._values
        # What a program leaves undeclared outlasts a run.
        if name not in values.mutable and (name in values.declared or not values.is_original(name)):
            found = self._graph.type(like or value)
            self._defined.setdefault(block.idx, []).append(
                VarDesc(name, found.dims, found.dtype, False, found.lod_level)
            )
        return name

    def _operators(self, region: Region, block: BlockDesc) -> list[OpDesc]:
        result = []
        for body, prologue in region.prologues.items():
            assert body.block is not None
            for op in self._operators(prologue, block):
                op.attrs = {**op.attrs, LOOP_INVARIANT: int(body.block.idx)}
                result.append(op)
        for op in self._graph.operators(region):
            if op.type == "loop":
                result += self._loop(op, block)
            elif op.type == "branch":
                result.append(self._branch(op, block))
            else:
                result.append(self._plain(op, block))
        return result

    def _plain(self, op: OpDesc, block: BlockDesc) -> OpDesc:
        for inner in self._graph.regions(op):
            self._fill(inner, block, [])
        if op.type in ("feed", "fetch") or self._graph.regions(op):
            return op
        for name in dataflow.own_writes(op):
            self._define(name, block)
        if self._renamed.keys().isdisjoint(op.input_names + op.output_names):
            return op
        inputs = {slot: list(map(self._name, names)) for slot, names in op.inputs.items()}
        outputs = {slot: list(map(self._name, names)) for slot, names in op.outputs.items()}
        return OpDesc(op.type, inputs, outputs, op.attrs, op._attr_types)

    def _fill(self, region: Region, parent: BlockDesc, moves: list[Move]) -> BlockIndex:
        if region.block is None:
            region.block = BlockDesc(len(self._program.blocks), parent.idx)
            self._program.blocks.append(region.block)
        block = region.block
        block.ops = self._operators(region, block) + self._assign_together(moves, block)
        return BlockIndex(block.idx)

    def _assign_together(self, moves: list[Move], block: BlockDesc) -> list[OpDesc]:
        """As in `a, b = b, a`: a value that is itself one of the variables is put aside before any is written."""
        needed = [(value, variable) for value, variable in moves if value != UNSET and self._name(value) != variable]
        written = {variable for _, variable in needed}
        aside, final = [], []
        for value, variable in needed:
            source = self._name(value)
            if source in written:
                source = self._define(self._values.new_name(value), block, like=value)
                aside.append(_assign(self._name(value), source))
            final.append(_assign(source, variable))
        return aside + final

    def _loop(self, loop: OpDesc, block: BlockDesc) -> list[OpDesc]:
        carried, (body,), (first,) = self._graph.carried(loop), self._graph.regions(loop), loop.input("Condition")
        condition = self._define(self._values.new_name(first), block, like=first)
        before, after = [(first, condition)], [(body.end.input("Condition")[0], condition)]
        for each in carried:
            variable = self._renamed[each.argument] = self._define(each.result, block)
            before.append((each.initial, variable))
            after.append((each.following, variable))
        op = OpDesc("while", {"Condition": [condition]}, {}, {"sub_block": self._fill(body, block, after)})
        return [*self._assign_together(before, block), self._with_slots(op, "X")]

    def _branch(self, branch: OpDesc, block: BlockDesc) -> OpDesc:
        outcomes, (taken, otherwise) = self._graph.outcomes(branch), self._graph.regions(branch)
        results = [self._define(each.result, block) for each in outcomes]
        inputs = {slot: list(map(self._name, names)) for slot, names in branch.inputs.items()}
        op = OpDesc("conditional_block", inputs, {}, dict(branch.attrs))
        for attr, region in (("sub_block", taken), ("else_block", otherwise)):
            moves = list(zip(region.end.input("X"), results, strict=True))
            if region.block is not None or any(value != UNSET for value, _ in moves):
                op.attrs[attr] = self._fill(region, block, moves)
        return self._with_slots(op, "Input")

    def _with_slots(self, op: OpDesc, slot: str) -> OpDesc:
        """List the outer variables that an operator's blocks read and write, as Paddle does."""
        blocks = [self._program.blocks[index] for index in dataflow.sub_blocks(op)]
        own = {var.name for block in blocks for var in block.vars if var.name in self._values.mutable}
        own.update(var.name for block in blocks for var in self._defined.get(block.idx, ()))
        inner = [each for block in blocks for each in block.ops]
        reads = dict.fromkeys(name for each in inner for name in each.input_names)
        writes = dict.fromkeys(name for each in inner for name in dataflow.own_writes(each))
        op.inputs.setdefault(slot, [name for name in reads if name not in own])
        op.outputs["Out"] = [name for name in writes if name not in own]
        return op

    def _declare_variables(self) -> None:
        """A block keeps the declarations of what is not a value of the graph, such as inputs and weights."""
        blocks = self._program.blocks
        kept = [op for block in blocks for op in block.ops]
        used = {name for op in kept for name in op.input_names + op.output_names}
        used.update(name for op in kept if dataflow.sub_blocks(op) for name in dataflow.shared_with_owner(op))
        defined = {var.name for variables in self._defined.values() for var in variables}
        for block in blocks:
            block.vars = [var.copy() for var in block.vars if var.name in used and var.name not in defined]
            block.vars += self._defined.get(block.idx, [])
        for name in self._values.store_constants(used):
            array = np.asarray(self._values.constants[name])
            blocks[0].vars.append(VarDesc(name, array.shape, array.dtype, persistable=True))


def _assign(source: str, target: str) -> OpDesc:
    return OpDesc("assign", {"X": [source]}, {"Out": [target]})
