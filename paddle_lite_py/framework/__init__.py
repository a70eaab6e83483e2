"""Descriptions of a program, and the scope that holds its values. Private: import these from the top level."""

from .descs import BlockDesc, BlockIndex, OpDesc, ProgramDesc, VarDesc
from .errors import Error
from .program import Program
from .scope import Scope, Variable
from .tensor import LoD, LoDTensor

__all__ = [
    "BlockDesc",
    "BlockIndex",
    "Error",
    "LoD",
    "LoDTensor",
    "OpDesc",
    "Program",
    "ProgramDesc",
    "Scope",
    "VarDesc",
    "Variable",
]
