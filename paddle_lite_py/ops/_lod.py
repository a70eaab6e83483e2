"""Index arithmetic on LoD offsets, shared by the sequence operators."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .._native.operator import Operator
from ..framework import Error, LoD, LoDTensor
from ..framework.access import lod_of


def offsets_of(lengths: ArrayLike) -> list[int]:
    return [0, *np.cumsum(lengths, dtype=np.int64).tolist()]


def required_lod(operator: Operator, slot: str, index: int = 0) -> LoD:
    """The LoD of an input that must be a batch of sequences."""
    if not operator.has_input(slot):
        raise Error(f"input {slot} is missing")
    shape, lod = operator.input_list(slot)[index].shape, operator.lod(slot, index)
    if not lod:
        raise Error(f"input {slot} has no LoD. Feed sequences as a LoDTensor with offsets, such as [[0, 2, 5]]")
    if shape[:1] != (lod[-1][-1],):
        raise Error(f"input {slot} has shape {list(shape)}, but its LoD ends at {lod[-1][-1]}")
    return lod


def row_offsets(operator: Operator, slot: str, level: int = -1, index: int = 0) -> np.ndarray:
    """The row at which each sequence of one LoD level starts, and then the number of rows."""
    lod = required_lod(operator, slot, index)
    offsets = np.array(level_of(lod, level))
    for inner in lod[level:][1:]:
        offsets = np.array(inner)[offsets]
    return offsets


def level_of(lod: LoD, level: int) -> list[int]:
    if not -len(lod) <= level < len(lod):
        raise Error(f"level {level} is out of range for a LoD of {len(lod)} levels")
    return lod[level]


def checked_lengths(lengths: np.ndarray, count: int, limit: int) -> np.ndarray:
    """The lengths of `count` sequences that are padded to `limit` steps, as a vector."""
    lengths = lengths.ravel().astype(np.int64)
    if len(lengths) != count:
        raise Error(f"there are {len(lengths)} lengths for {count} sequences")
    if count and not 0 <= lengths.min() <= lengths.max() <= limit:
        raise Error(f"sequence lengths must be from 0 to {limit}; got {lengths.min()} to {lengths.max()}")
    return lengths


def require_same_batch(*counts: int) -> None:
    if len(set(counts)) > 1:
        raise Error(f"the inputs must hold equal numbers of sequences; got {', '.join(map(str, counts))}")


def steps_of(lengths: np.ndarray) -> np.ndarray:
    """Each row's position in its sequence."""
    return spans(np.zeros_like(lengths), lengths)


def owners_of(lengths: np.ndarray) -> np.ndarray:
    """Each row's sequence."""
    return np.repeat(np.arange(len(lengths)), lengths)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges [start, start + length), end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def count_items(array: np.ndarray, lod: LoD) -> int:
    """An item is an outermost sequence, or a row where there is no LoD."""
    return len(lod[0]) - 1 if lod else len(array)


def take_items(array: np.ndarray, lod: LoD, items: np.ndarray) -> tuple[np.ndarray, LoD]:
    """The rows and the LoD of the given items, in the given order."""
    if len(items) and items.max() >= count_items(array, lod):
        raise Error(f"sequence {items.max()} is needed, but there are {count_items(array, lod)}")
    if lod and lod[-1][-1] > len(array):
        raise Error(f"a tensor has {len(array)} rows, but its LoD ends at {lod[-1][-1]}")
    taken = []
    for level in map(np.array, lod):
        lengths = np.diff(level)[items]
        taken.append(offsets_of(lengths))
        items = spans(level[items], lengths)
    return array[items], taken


def join_items(tensors: Sequence[LoDTensor]) -> tuple[np.ndarray, LoD]:
    """The rows and the LoD of the items of several tensors, end to end."""
    if len({len(lod_of(tensor)) for tensor in tensors}) > 1:
        raise Error("the tensors to join have different numbers of LoD levels")
    levels = zip(*(lod_of(tensor) for tensor in tensors), strict=True)
    lod = [offsets_of([end - start for part in parts for start, end in pairwise(part)]) for parts in levels]
    return np.concatenate([np.asarray(tensor) for tensor in tensors]), lod
