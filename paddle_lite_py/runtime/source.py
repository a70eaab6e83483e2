"""What a predictor is made from."""

from ..formats.loader import ModelPath
from ..framework import BlockDesc, LoDTensor, Program, ProgramDesc, Scope
from ..framework.access import held_by


class Source:
    """A model, the ends that are chosen of it, and whether to optimize it."""

    def __init__(
        self, model: Program | ModelPath, inputs: list[str] | None, outputs: list[str] | None, optimize: bool
    ) -> None:
        self.model, self.inputs, self.outputs, self.optimize = model, inputs, outputs, optimize

    def program(self) -> Program:
        program = self.model if isinstance(self.model, Program) else self.model.load(keeps_notes=False)
        is_whole = self.inputs is None and self.outputs is None
        return program if is_whole else program.prune(self.inputs, self.outputs)


class PreparedProgram(Program):
    """A program that comes already optimized. Of its origin only the ends are left, as `ends_of` gives them."""

    def __init__(self, ends: ProgramDesc, optimized: ProgramDesc, scope: Scope) -> None:
        super().__init__(ends, scope)
        self._optimized, self._optimized_from = optimized, list(ends.blocks[0].ops)


def ends_of(program: ProgramDesc) -> ProgramDesc:
    """The feeds and fetches alone, with their variables as declared."""
    main, names = program.blocks[0], {*program.input_names, *program.output_names}
    ops = [op for op in main.ops if op.type in ("feed", "fetch")]
    return ProgramDesc([BlockDesc(ops=ops, vars=[var for var in main.vars if var.name in names])], program.version)


def names_from_scope(program: ProgramDesc) -> set[str]:
    """The variables whose values come with the program. One that is written by hand may declare nothing."""
    blocks = program.blocks
    names = {name for block in blocks for op in block.ops for name in op.input_names}
    names -= {var.name for block in blocks for var in block.vars if not var.persistable}
    return names | {var.name for block in blocks for var in block.vars if var.persistable}


def weights_of(program: ProgramDesc, scope: Scope) -> dict[str, LoDTensor]:
    """Not what the optimizer or an Executor has left in the scope for other programs."""
    held = {name: held_by(scope.find_var(name)) for name in sorted(names_from_scope(program))}
    return {name: tensor for name, tensor in held.items() if isinstance(tensor, LoDTensor)}
