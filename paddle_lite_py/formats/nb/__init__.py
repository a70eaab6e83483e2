"""Read Paddle-Lite's .nb files into the plain vocabulary."""

from ...framework import LoDTensor, ProgramDesc
from ...framework.dataflow import check_blocks
from ...framework.errors import blaming
from ..legacy import mark_old_meanings
from . import variables
from .container import read_container
from .lowering import lower, refuse_accelerator_ops


def read_model(data: bytes) -> tuple[ProgramDesc, dict[str, LoDTensor]]:
    program, weights = read_container(data)
    refuse_accelerator_ops(program)
    check_blocks(program)
    declared = {var.name: var for block in program.blocks for var in block.vars}
    variables.forget_doubtful_shapes(program, declared)
    with blaming("damaged: an operator lacks a slot or attribute, or has a wrong one"):
        lower(program, weights, set(declared))
    variables.rename_reused(program, declared, weights)
    variables.declare(program, declared, weights)
    mark_old_meanings(program)
    return program, weights
