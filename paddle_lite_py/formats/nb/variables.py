"""Lite has one scope for all blocks, and reuses names to save memory. Give each value its own name and home."""

from collections import Counter, defaultdict

import numpy as np

from ...framework import Error, LoDTensor, ProgramDesc, VarDesc
from ...framework.dataflow import reachable_blocks, sub_blocks
from .chain import unused_name


def _blocks_using(program: ProgramDesc) -> dict[str, set[int]]:
    users = defaultdict(set)
    for block in program.blocks:
        for op in block.ops:
            for name in op.input_names + op.output_names:
                users[name].add(block.idx)
    return users


def forget_doubtful_shapes(program: ProgramDesc, declared: dict[str, VarDesc]) -> None:
    """A reused name has the shape of just one of its values, and Lite writes [] or [1] for scalars and unknowns."""
    ops = [op for block in program.blocks for op in block.ops]
    writes = Counter(name for op in ops for name in op.output_names)
    fed = {name for op in ops if op.type == "feed" for name in op.output_names}
    for name, var in declared.items():
        if var.shape == () or (name not in fed and (writes[name] > 1 or var.shape == (1,))):
            var.shape = None


def rename_reused(program: ProgramDesc, declared: dict[str, VarDesc], weights: dict[str, LoDTensor]) -> None:
    """Rename every write to a tensor but one. Names that carry a value between blocks or loop turns must stay."""
    users = _blocks_using(program)
    taken = {*users, *declared, *weights}
    pinned = {name for name, blocks in users.items() if len(blocks) > 1}
    pinned.update(weights, (name for name, var in declared.items() if var.kind != "lod_tensor"))
    for block in program.blocks:
        # The write that keeps the name is the last, which may be fetched, unless one is a feed.
        keeper: dict[str, int] = {}
        for position, op in enumerate(block.ops):
            pinned.update(name for name in op.input_names if name not in keeper)
            if sub_blocks(op):
                pinned.update(op.output_names)
            keeper.update(dict.fromkeys(op.output_names, position))
        keeper.update({name: at for at, op in enumerate(block.ops) if op.type == "feed" for name in op.output_names})
        current: dict[str, str] = {}
        for position, op in enumerate(block.ops):
            op.inputs = {slot: [current.get(name, name) for name in names] for slot, names in op.inputs.items()}
            for names in op.outputs.values():
                for index, name in enumerate(names):
                    keeps = name in pinned or keeper[name] == position
                    names[index] = current[name] = name if keeps else unused_name(name, taken)


def declare(program: ProgramDesc, declared: dict[str, VarDesc], weights: dict[str, LoDTensor]) -> None:
    """Declare each variable once, in the innermost block that encloses all its uses, and drop unused weights.

    Only inputs and weights get a dtype: Lite writes float32 for any that it does not know.
    """
    paths = {0: [0]}
    for index in reachable_blocks(program):
        for child in (child for op in program.blocks[index].ops for child in sub_blocks(op)):
            program.blocks[child].parent_idx = index
            paths[child] = [*paths[index], child]
    for block in program.blocks:
        block.vars = []
    users = _blocks_using(program)
    fed = {name for op in program.blocks[0].ops if op.type == "feed" for name in op.output_names}
    written = {name for block in program.blocks for op in block.ops for name in op.output_names}
    for name, blocks in users.items():
        saved = declared.get(name) or VarDesc(name)
        levels = zip(*(paths.get(index, [0]) for index in blocks), strict=False)
        home = [level[0] for level in levels if len(set(level)) == 1][-1]
        if name in weights:
            values = np.asarray(weights[name])
            home, var = 0, VarDesc(name, values.shape, values.dtype, persistable=True)
        elif name in fed:
            var = VarDesc(name, saved.shape, saved.dtype, lod_level=saved.lod_level)
        elif saved.kind != "lod_tensor":
            var = VarDesc(name, persistable=saved.persistable, kind=saved.kind)
        elif saved.persistable and name not in written:
            raise Error(f"weight {name!r} is missing")
        else:
            var = VarDesc(name, saved.shape)
        program.blocks[home].vars.append(var)
    for name in set(weights).difference(users):
        del weights[name]
