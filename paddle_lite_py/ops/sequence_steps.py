"""Operators that cut a batch of sequences into steps or branches and join it again."""

from typing import NamedTuple

import numpy as np

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN, TensorType, common_type
from ..framework import Error, LoD, LoDTensor
from ..framework.access import held_by, hold, lod_of, tensor_of
from ._lod import count_items, join_items, level_of, offsets_of, required_lod, steps_of, take_items
from ._rules import (
    with_rows,
)


class _RankTable(NamedTuple):
    """The sequences of one LoD level, longest first."""

    order: np.ndarray
    lengths: np.ndarray
    outer_levels: LoD

    @property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    def running_at(self, step: int) -> int:
        return int(np.count_nonzero(self.lengths > step))


def _rank_table(operator: Operator) -> _RankTable:
    table = held_by(operator.input_vars("RankTable")[0])
    if not isinstance(table, _RankTable):
        raise Error("input RankTable is not the result of lod_rank_table")
    return table


def _tensors(operator: Operator) -> list[LoDTensor]:
    return operator.input_vars("X")[0].get_lod_tensor_array()


def _index(operator: Operator) -> int:
    index = operator.input("I")
    if index.size != 1 or index.item() < 0:
        raise Error(f"input I must be one index, not below 0; got {index.ravel()[:8].tolist()}")
    return int(index.item())


class _ByRank(Operator):
    """Reads a rank table. That is no tensor: its type has only a `lod_level`, which counts down to the ranked level."""

    pure = False
    _infers_from_any = True

    def _ranked_levels(self) -> int:
        return max(self._type("RankTable").lod_level, 1)


class _TakesByRank(_ByRank):
    """Out is some of the sequences or rows of X."""

    def _infer(self) -> None:
        x = self._type("X")
        self._declare_as("Out", with_rows(x, UNKNOWN, x.lod_level))


@register("lod_rank_table")
class LodRankTable(Operator):
    pure = False
    shape_only = ("X",)

    def _infer(self) -> None:
        outer_levels = range(self._type("X").lod_level)[: self.attr("level", 0)]
        self._declare("Out", None, None, lod_level=len(outer_levels) + 1)

    def compute(self) -> None:
        lod, level = required_lod(self, "X"), self.attr("level", 0)
        lengths = np.diff(level_of(lod, level))
        order = np.argsort(-lengths, kind="stable")
        hold(self.output_vars("Out")[0], _RankTable(order, lengths[order], lod[:level]))


@register("max_sequence_len")
class MaxSequenceLen(_ByRank):
    def _infer(self) -> None:
        self._declare("Out", [1], np.int64)

    def compute(self) -> None:
        self.set_output("Out", np.array([_rank_table(self).longest], np.int64))


@register("lod_tensor_to_array")
class LodTensorToArray(_ByRank):
    """Item t of the array holds step t of each sequence that has one, in rank order."""

    def _infer(self) -> None:
        x = self._type("X")
        self._declare_as("Out", TensorType.array(with_rows(x, UNKNOWN, x.lod_level - self._ranked_levels())))

    def compute(self) -> None:
        table, x, lod = _rank_table(self), self.input("X"), required_lod(self, "X")
        level = len(table.outer_levels)
        offsets = np.array(level_of(lod, level))
        if not np.array_equal(np.diff(offsets)[table.order], table.lengths):
            raise Error("the sequences of X do not have the lengths that the rank table was made from")
        starts = offsets[table.order]
        steps = [
            tensor_of(*take_items(x, lod[level + 1 :], starts[: table.running_at(step)] + step))
            for step in range(table.longest)
        ]
        hold(self.output_vars("Out")[0], steps)


@register("array_to_lod_tensor")
class ArrayToLodTensor(_ByRank):
    def _infer(self) -> None:
        if self._type("X").is_array:
            step = self._type("X").element
            self._declare_as("Out", with_rows(step, UNKNOWN, self._ranked_levels() + step.lod_level))

    def compute(self) -> None:
        table = _rank_table(self)
        steps = _tensors(self)[: table.longest]
        counts = [count_items(np.asarray(tensor), lod_of(tensor)) for tensor in steps]
        if not steps or len(steps) < table.longest or any(n < table.running_at(t) for t, n in enumerate(counts)):
            raise Error(f"steps of {counts} items cannot fill sequences of lengths {table.lengths.tolist()}")
        ranks = np.argsort(table.order)
        lengths = table.lengths[ranks]
        items = np.array(offsets_of(counts))[steps_of(lengths)] + np.repeat(ranks, lengths)
        out, inner_levels = take_items(*join_items(steps), items)
        self.set_output("Out", out, [*table.outer_levels, offsets_of(lengths), *inner_levels])


@register("shrink_rnn_memory")
class ShrinkRnnMemory(_TakesByRank):
    def compute(self) -> None:
        running = np.arange(_rank_table(self).running_at(_index(self)))
        self.set_output("Out", *take_items(self.input("X"), self.lod("X"), running))


@register("reorder_lod_tensor_by_rank")
class ReorderLodTensorByRank(_TakesByRank):
    def compute(self) -> None:
        self.set_output("Out", *take_items(self.input("X"), self.lod("X"), _rank_table(self).order))


@register("split_lod_tensor")
class SplitLodTensor(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        levels = range(x.lod_level)[self.attr("level", 0) :]
        for slot in ("OutTrue", "OutFalse"):
            self._declare_as(slot, with_rows(x, UNKNOWN, len(levels)))

    def compute(self) -> None:
        mask, lod = self.input("Mask").ravel().astype(bool), self.lod("X")[self.attr("level", 0) :]
        for slot, chosen in (("OutTrue", mask), ("OutFalse", ~mask)):
            self.set_output(slot, *take_items(self.input("X"), lod, np.flatnonzero(chosen)))


@register("merge_lod_tensor", "merge_lod_tensor_infer")
class MergeLodTensor(Operator):
    # The input from a branch that did not run has no value, or one from an earlier run.
    pure = False
    _infers_from_any = True

    def _infer(self) -> None:
        branch = common_type([self._type("InTrue"), self._type("InFalse")])
        outer_levels = range(self._type("X").lod_level if self.has_input("X") else 0)[: self.attr("level", 0)]
        self._declare_as("Out", with_rows(branch, UNKNOWN, len(outer_levels) + branch.lod_level))

    def compute(self) -> None:
        mask = self.input("Mask").ravel().astype(bool)
        branches, items, start = [], np.empty(len(mask), np.int64), 0
        for slot, chosen in (("InTrue", mask), ("InFalse", ~mask)):
            if count := int(chosen.sum()):
                branches.append(tensor_of(*take_items(self.input(slot), self.lod(slot), np.arange(count))))
                items[chosen] = np.arange(start, start + count)
                start += count
        if not branches:
            raise Error("Mask is empty")
        out, lod = take_items(*join_items(branches), items)
        self.set_output("Out", out, [*self.lod("X")[: self.attr("level", 0)], *lod])
