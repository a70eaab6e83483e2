"""Fluid's ways to build and read a tensor of sequences. Private."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import framework
from ..framework import Error, VarDesc

Lengths = Sequence[Sequence[int]]


class LoDTensor(framework.LoDTensor):
    """Fluid also gives a LoD as the lengths of its sequences, where `lod` has their offsets."""

    def set(self, array: ArrayLike, place: object = None) -> None:
        super().set(array)

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [[end - start for start, end in pairwise(level)] for level in self.lod()]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Lengths) -> None:
        try:
            offsets = [[0, *accumulate(level)] for level in recursive_sequence_lengths]
        except TypeError:
            raise Error(f"lengths are a list of lists, such as [[2, 3]]; got {recursive_sequence_lengths!r}") from None
        self.set_lod(offsets)

    def has_valid_recursive_sequence_lengths(self) -> bool:
        lod = self.lod()
        return not lod or self.shape()[:1] == lod[-1][-1:]


def create_lod_tensor(data: Any, recursive_seq_lens: Lengths, place: object = None) -> LoDTensor:
    """`data` holds all the rows, or is a list of sequences of scalars."""
    tensor = LoDTensor()
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    if isinstance(data, list):
        data, lengths = _flatten(data, len(recursive_seq_lens))
        if lengths != tensor.recursive_sequence_lengths():
            raise Error(f"the sequences have lengths {lengths}, not {recursive_seq_lens}")
        data = np.array(data)[..., None]
    tensor.set(data)
    if not tensor.has_valid_recursive_sequence_lengths():
        raise Error(f"the lengths add up to {tensor.lod()[-1][-1]} rows, but the data has shape {tensor.shape()}")
    return tensor


def _flatten(sequences: list[Any], levels: int) -> tuple[list[Any], list[list[int]]]:
    """The rows of sequences that nest `levels` deep, and the lengths at each level."""
    lengths = []
    for _ in range(levels):
        try:
            lengths.append([len(sequence) for sequence in sequences])
        except TypeError:
            raise Error(f"expected a list of sequences that nest {levels} deep") from None
        sequences = [item for sequence in sequences for item in sequence]
    return sequences, lengths


class DataFeeder:
    """Turns a batch of samples, each with a value for every input, into a feed."""

    def __init__(self, feed_list: Iterable[str | VarDesc], place: object = None, program: Any = None) -> None:
        self._inputs = []
        for entry in feed_list:
            if isinstance(entry, str) and program is None:
                raise Error(f"to find input {entry!r}, DataFeeder needs program=, as load_inference_model gave it")
            self._inputs.append(program.global_block().var(entry) if isinstance(entry, str) else entry)

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, LoDTensor]:
        samples = list(iterable)
        for sample in samples:
            if len(sample) != len(self._inputs):
                raise Error(f"a sample has {len(sample)} values; the feeder has {len(self._inputs)} inputs")
        return {var.name: _batch(var, [sample[at] for sample in samples]) for at, var in enumerate(self._inputs)}


def _batch(var: VarDesc, values: list[Any]) -> LoDTensor:
    rows, lengths = _flatten(values, var.lod_level)
    try:
        array = np.array(rows, var.dtype)
        if var.shape and array.ndim != len(var.shape):
            array = array.reshape(len(array), *var.shape[1:])
    except ValueError as error:
        raise Error(f"the samples do not fit input {var!r}: {error}") from None
    return create_lod_tensor(array, lengths)
