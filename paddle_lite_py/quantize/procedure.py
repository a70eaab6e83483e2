"""What the function and the command share."""

from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np

from ..framework import Error, LoDTensor, Program
from ..framework.access import array_of, held_by, hold, lod_of, tensor_of
from ..runtime.executor import check_operators
from ..runtime.predictor import Feeds
from .calibration import checked_sample
from .folding import folded
from .judging import Judge
from .network import Network
from .progress import Progress, unseen
from .results import Result
from .with_samples import quantize_with_samples
from .without_samples import quantize_without_samples

DEFAULT_TOLERANCE = 0.15


def quantize_program(
    program: Program, samples: Iterable[Feeds] | None, tolerance: float, progress: Progress = unseen
) -> Result:
    _check_arguments(program, samples, tolerance)
    network = Network(folded(program))
    with np.errstate(all="ignore"):
        if samples is None:
            result = quantize_without_samples(network, progress)
        else:
            result = quantize_with_samples(network, samples, tolerance, progress)
    _copy_shared_weights(result.program, program)
    return result


def judge_on(program: Program, result: Result, inputs: Iterable[Feeds]) -> None:
    """Measure the error of a result that was made without samples."""
    result.samples = [checked_sample(program, feeds) for feeds in inputs]
    judge = Judge(Network(folded(program)), result.samples)
    result.error, result.judged = judge.error(result.program), judge.names


def _check_arguments(program: Program, samples: object, tolerance: float) -> None:
    if not isinstance(program, Program):
        raise Error(f"expected a Program, such as Loader().load(path) gives; got {type(program).__name__}")
    if isinstance(samples, Mapping | str | bytes | LoDTensor) or not isinstance(samples, Iterable | None):
        raise Error(f"samples must yield the inputs of one run at a time, as a list does; got {type(samples).__name__}")
    if not (isinstance(tolerance, Real) and tolerance > 0):
        raise Error(f"tolerance must be a number above 0; got {tolerance!r}")
    desc = program.origin_program
    check_operators(desc)
    if any("quantize" in op.type for block in desc.blocks for op in block.ops):
        raise Error("the model is quantised already; start from the float one")
    if not desc.output_names:
        raise Error("the program has no outputs; name its ends with prune(inputs, outputs), and quantise that")


def _copy_shared_weights(result: Program, original: Program) -> None:
    for name in result.scope.local_var_names():
        tensor = held_by(result.scope.var(name))
        array = array_of(tensor)
        if array is not None and (original.scope.find_var(name) or not array.flags.owndata):
            hold(result.scope.var(name), tensor_of(array.copy(), lod_of(tensor)))
