"""Make an int8 model from a float one."""

import warnings
from collections.abc import Iterable

from ..framework import Program
from ..runtime.predictor import Feeds
from . import procedure

__all__ = ["quantize"]


def quantize(
    program: Program, samples: Iterable[Feeds] | None = None, *, tolerance: float = procedure.DEFAULT_TOLERANCE
) -> Program:
    """An int8 copy of `program`, in PaddleSlim's form. `samples` yields typical inputs, as `Predictor.run` takes them.

    The layers that harm it most stay in float, until the outputs' relative error on samples is within `tolerance`.
    Without samples, matrix products get int8 weights and scale their inputs at run time.
    """
    result = procedure.quantize_program(program, samples, tolerance)
    if result.caveat:
        warnings.warn(result.caveat, stacklevel=2)
    return result.program
