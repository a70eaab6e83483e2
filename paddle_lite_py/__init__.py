"""Run PaddlePaddle inference models without Paddle."""

from . import _version, ops
from ._services import Services
from .formats import Loader
from .framework import BlockDesc, Error, LoDTensor, OpDesc, Program, ProgramDesc, Scope, VarDesc
from .runtime import Executor, Predictor, Runtime

Program._services = Services()

__version__ = _version.VERSION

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
    "Runtime",
    "Scope",
    "VarDesc",
    "ops",
]
