"""The shape and dtype of an expression, from a rehearsal of its operators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..framework import Error, LoDTensor, VarDesc
from ..runtime.rehearsal import NeedsData, Rehearsal, stand_in, stand_in_for, trial_lod
from .graph import Constant, Input, Node, Operation, Port, evaluate

# A dimension of -1 is tried at two sizes, given here for axis 0 and for the rest. What differs between them is -1.
_TRIAL_SIZES = ((1, 64), (3, 160))
# A tensor up to this size keeps its values, since it may be another's shape.
_SMALL = 16


@dataclass(frozen=True)
class _Sketch:
    """A result in one trial: a stand-in or a small tensor, or else the reason why there is none."""

    tensor: LoDTensor | None
    exact: bool = True
    has_trial_sizes: bool = False
    error: Error | None = None


@dataclass(frozen=True)
class Outline:
    """A dimension of -1 is not yet known. Without a shape, `error` says why, and `faulty` that no data could help."""

    shape: tuple[int, ...] | None = None
    dtype: np.dtype | None = None
    lod_level: int = 0
    error: Error | None = None
    faulty: bool = False


def outline_of(port: Port, *, as_written: bool) -> Outline:
    """For the inputs as they were declared, or with `as_written`, as they now are."""
    first = _sketch(port, as_written, 0)
    trials = [first, _sketch(port, as_written, 1)] if first.has_trial_sizes else [first]
    tensors = [trial.tensor for trial in trials if trial.tensor is not None]
    if not tensors:
        faulty = not first.has_trial_sizes and first.exact and not isinstance(first.error, NeedsData)
        return Outline(error=first.error, faulty=faulty)
    shapes = [tuple(tensor.shape()) for tensor in tensors]
    exact = len(tensors) == len(trials) and all(trial.exact for trial in trials)
    shape = tuple(a if a == b and exact else -1 for a, b in zip(shapes[0], shapes[-1], strict=False))
    # Only a squeeze of the trial size 1 changes the rank, so the second trial has the usual one.
    shape = shape if len(shapes[0]) == len(shapes[-1]) else (-1,) * len(shapes[-1])
    return Outline(shape, np.asarray(tensors[0]).dtype, len(tensors[0]._lod))


def _sketch(port: Port, as_written: bool, trial: int) -> _Sketch:
    def step(node: Node, arguments: list[_Sketch]) -> list[_Sketch]:
        if isinstance(node, Operation):
            return _rehearse(node, arguments)
        assert isinstance(node, Input | Constant)
        if isinstance(node, Input) and (node.value is None or not as_written):
            is_open = -1 in (node.declared.shape or ()) or node.declared.lod_level > 0
            return [_Sketch(_declared(node.declared, trial), has_trial_sizes=is_open)]
        return [_Sketch(_reduced(node.value))]

    sketch: _Sketch = evaluate(port, (as_written, trial), step)
    return sketch


def _declared(var: VarDesc | None, trial: int) -> LoDTensor | None:
    if var is None or var.shape is None or var.dtype is None:
        return None
    shape = tuple(_TRIAL_SIZES[trial][axis > 0] if size < 0 else size for axis, size in enumerate(var.shape))
    return stand_in(shape, var.dtype, trial_lod(shape, var.lod_level, apart=bool(trial)))


def _reduced(tensor: LoDTensor | None) -> LoDTensor | None:
    if not isinstance(tensor, LoDTensor) or tensor._array is None:
        return None
    return tensor if tensor._array.size <= _SMALL else stand_in_for(tensor)


def _rehearse(node: Operation, arguments: list[_Sketch]) -> list[_Sketch]:
    fragment = node.fragment
    trial_sizes = any(argument.has_trial_sizes for argument in arguments)
    for argument in arguments:
        if argument.tensor is None:
            return _failed(node, argument.exact, trial_sizes, argument.error)
    scope = fragment.scope_with(argument.tensor for argument in arguments if argument.tensor is not None)
    rehearsal = Rehearsal(scope)
    rehearsal.exact = all(argument.exact for argument in arguments)
    try:
        for op in fragment.ops:
            rehearsal.run(op)
    except Error as error:
        return _failed(node, rehearsal.exact, trial_sizes, error)
    tensors = [_reduced(scope.var(name)._value) for name in fragment.outputs]
    return [
        _Sketch(tensor, rehearsal.exact, trial_sizes, None if tensor else NeedsData(f"nothing sets output {name}"))
        for name, tensor in zip(fragment.outputs, tensors, strict=True)
    ]


def _failed(node: Operation, exact: bool, trial_sizes: bool, error: Error | None) -> list[_Sketch]:
    """Short of a real fault, what a model declares for its outputs still gives their ranks and dtypes."""
    count = len(node.fragment.outputs)
    if exact and not trial_sizes and not isinstance(error, NeedsData):
        return [_Sketch(None, error=error)] * count
    declared = map(node.fragment.desc.blocks[0].find_var, node.fragment.outputs)
    return [_Sketch(_declared(var, 0), False, trial_sizes, error) for var in declared]
