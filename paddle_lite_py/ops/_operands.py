"""Reading and checking operands."""

from itertools import accumulate
from typing import TypeVar

import numpy as np

from .._native.operator import Operator
from .._native.typed import TensorType
from ..framework import Error
from ._rules import Dim, differ

# An input, as `compute` or as `_infer` sees it.
Operand = TypeVar("Operand", np.ndarray, TensorType)

_VALUE_LISTS = ("values", "fp32_values", "int64_values", "int32_values", "bool_values", "fp64_values", "fp16_values")


def listed_values(op: Operator, dtype: np.dtype) -> np.ndarray:
    """The tensor that an operator spells out in attributes, of which there is one for each data type."""
    values = max((op.attr(name, []) for name in _VALUE_LISTS), key=len)
    return np.asarray(values).astype(dtype).reshape(op.ints("shape", default=[]))


def check_shape(name: str, operand: Operand, *dims: Dim | str) -> Operand:
    """`operand`, if it may have these dimensions. A letter stands for any size."""
    if len(operand.shape) != len(dims) or any(
        not isinstance(dim, str) and differ(dim, size) for dim, size in zip(dims, operand.shape, strict=True)
    ):
        raise Error(f"{name} has shape {list(operand.shape)}; expected [{', '.join(map(str, dims))}]")
    return operand


def check_real(name: str, operand: Operand, *dims: Dim | str) -> Operand:
    """The same, for one that must be float32 or float64."""
    if check_shape(name, operand, *dims).dtype not in (np.float32, np.float64):
        raise Error(f"{name} is {operand.dtype}; expected float32 or float64")
    return operand


def shaped(op: Operator, slot: str, *dims: int | str) -> np.ndarray:
    return check_shape(slot, op.input(slot), *dims)


def shaped_type(op: Operator, slot: str, *dims: Dim | str) -> TensorType:
    return check_shape(slot, op._type(slot), *dims)


def real(op: Operator, slot: str, *dims: int | str) -> np.ndarray:
    return check_real(slot, op.input(slot), *dims)


def real_type(op: Operator, slot: str, *dims: Dim | str) -> TensorType:
    return check_real(slot, op._type(slot), *dims)


def positive(op: Operator, name: str, default: int | None = None) -> int:
    value = int(op.attr(name) if default is None else op.attr(name, default))
    if value < 1:
        raise Error(f"attribute {name} is {value}; expected at least 1")
    return value


def extents(op: Operator, name: str, count: int, default: int | None = None, least: int = 1) -> list[int]:
    """An attribute of `count` integers, none below `least`. If it is missing, each is `default`."""
    values = op.ints(name) if default is None else op.ints(name, default=[default] * count)
    if len(values) != count or min(values) < least:
        raise Error(f"attribute {name} is {values}; expected {count} integers of at least {least}")
    return values


def offsets_of(counts: np.ndarray | list[int]) -> list[int]:
    return [0, *accumulate(map(int, counts))]


def image_offsets(op: Operator, slot: str, counts_slot: str = "RoisNum", index: int = 0) -> list[int]:
    """The row of `slot` at which each image starts, and the end: from a tensor of counts, or else from the LoD."""
    rows = len(op.input_list(slot)[index])
    if op.has_input(counts_slot):
        offsets = offsets_of(op.input_list(counts_slot)[index].ravel())
    elif op.has_input("RoisLod"):
        offsets = op.ints("", "RoisLod")
    elif lod := op.lod(slot, index):
        offsets = lod[-1]
    else:
        offsets = [0, rows]
    if offsets[0] != 0 or offsets[-1] != rows or sorted(offsets) != offsets:
        raise Error(f"{slot} has {rows} rows, which the counts for each image, {np.diff(offsets).tolist()}, do not fit")
    return offsets


def batch_offsets(op: Operator, slot: str, batch: int) -> list[int]:
    """`image_offsets` for a batch of known size."""
    offsets = image_offsets(op, slot)
    if len(offsets) - 1 != batch:
        raise Error(f"the batch has {batch} images, but the LoD or counts of {slot} describe {len(offsets) - 1}")
    return offsets


def round_half_away(values: np.ndarray) -> np.ndarray:
    """C's `round`: halves go away from zero, where NumPy's go to the even neighbour."""
    whole = np.trunc(values)
    return whole + np.trunc(2 * (values - whole))
