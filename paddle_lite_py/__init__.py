"""Run PaddlePaddle inference models without Paddle."""

from . import ops
from .formats import Loader
from .framework import BlockDesc, Error, LoDTensor, OpDesc, Program, ProgramDesc, Scope, VarDesc
from .runtime import Executor, Predictor

__version__ = "0.1.0"

__all__ = [
    "BlockDesc",
    "Error",
    "Executor",
    "LoDTensor",
    "Loader",
    "OpDesc",
    "Predictor",
    "Program",
    "ProgramDesc",
    "Scope",
    "VarDesc",
    "ops",
]
