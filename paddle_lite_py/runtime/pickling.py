"""A predictor travels as its program, its weights and its settings, so the other side needs no model files."""

from ..formats.loader import assemble
from ..framework import LoDTensor, Program, ProgramDesc
from .predictor import Predictor
from .settings import Settings


def weights_of(program: Program) -> dict[str, LoDTensor]:
    """Not what the optimizer or an Executor has left in the scope. A program written by hand may declare nothing."""
    blocks = program.origin_program.blocks
    names = {name for block in blocks for op in block.ops for name in op.input_names}
    names -= {var.name for block in blocks for var in block.vars if not var.persistable}
    names |= {var.name for block in blocks for var in block.vars if var.persistable}
    held = {name: getattr(program.scope.find_var(name), "_value", None) for name in sorted(names)}
    return {name: tensor for name, tensor in held.items() if isinstance(tensor, LoDTensor)}


def rebuild(desc: ProgramDesc, weights: dict[str, LoDTensor], settings: Settings, optimize: bool) -> Predictor:
    return Predictor(assemble(desc, weights), **vars(settings), optimize=optimize)
