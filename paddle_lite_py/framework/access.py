"""How the rest of the package reads and sets what variables and tensors hold, without copies or checks."""

from typing import Any

import numpy as np

from .scope import Scope, Variable
from .tensor import LoD, LoDTensor


def owns(scope: Scope, variable: Variable) -> bool:
    """Whether the variable is the scope's own, and not an ancestor's."""
    return scope._vars.get(variable.name) is variable


def held_by(variable: Variable | None) -> Any:
    """A LoDTensor, a list of them, an operator's private state, or None."""
    return None if variable is None else variable._value


def hold(variable: Variable, value: Any) -> None:
    variable._value = value


def array_of(value: Any) -> np.ndarray | None:
    """None unless `value` is a LoDTensor that has data."""
    return value._array if isinstance(value, LoDTensor) else None


def array_in(variable: Variable | None) -> np.ndarray | None:
    return array_of(held_by(variable))


def lod_of(tensor: LoDTensor) -> LoD:
    """The tensor's own lists, not to be changed."""
    return tensor._lod


def tensor_of(array: np.ndarray | None, lod: LoD) -> LoDTensor:
    """For a LoD that is known to be sound."""
    tensor = LoDTensor()
    tensor._array, tensor._lod = array, lod
    return tensor


def store(variable: Variable, array: np.ndarray | None, lod: LoD) -> None:
    """Whoever has the variable's LoDTensor sees the new data."""
    tensor = variable._value
    if type(tensor) is LoDTensor:
        tensor._array, tensor._lod = array, lod
    else:
        variable._value = tensor_of(array, lod)
