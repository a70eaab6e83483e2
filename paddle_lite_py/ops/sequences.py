"""Operators that rearrange, pad and relabel the rows of LoD sequences."""

import math

import numpy as np

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.limits import within_limits
from ._lod import (
    checked_lengths,
    level_of,
    offsets_of,
    owners_of,
    require_same_batch,
    required_lod,
    row_offsets,
    spans,
    steps_of,
    take_items,
)
from ._rules import declare_like, known, promoted


@register("sequence_concat")
class SequenceConcat(Operator):
    def _infer(self) -> None:
        rows = sum(x.shape[0] for x in self._types("X"))
        self._declare("Out", (rows, *self._type("X").shape[1:]), promoted(self, "X"), lod_level=1)

    def compute(self) -> None:
        arrays = self.input_list("X")
        lengths = [np.diff(row_offsets(self, "X", 0, index)) for index in range(len(arrays))]
        require_same_batch(*map(len, lengths))
        rows = np.argsort(np.concatenate([owners_of(each) for each in lengths]), kind="stable")
        self.set_output("Out", np.concatenate(arrays)[rows], [offsets_of(np.sum(lengths, axis=0))])


@register("sequence_enumerate")
class SequenceEnumerate(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", (x.shape[0], self.attr("win_size")), x.dtype)

    def compute(self) -> None:
        offsets = row_offsets(self, "X")
        ids = self.input("X").reshape(offsets[-1])
        count, width = within_limits([len(ids), self.attr("win_size")], np.int64)
        rows = np.arange(count)[:, None] + np.arange(width)
        inside = rows < np.repeat(offsets[1:], np.diff(offsets))[:, None]
        out = np.full(rows.shape, self.attr("pad_value", 0), ids.dtype)
        out[inside] = ids[rows[inside]]
        self.set_output("Out", out)


@register("sequence_erase")
class SequenceErase(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", (UNKNOWN, 1), x.dtype, lod_level=x.lod_level)

    def compute(self) -> None:
        offsets = row_offsets(self, "X")
        ids = self.input("X").reshape(offsets[-1])
        kept = np.flatnonzero(~np.isin(ids, self.attr("tokens", [])))
        self.set_output("Out", ids[kept, None], [*self.lod("X")[:-1], np.searchsorted(kept, offsets).tolist()])


@register("sequence_expand")
class SequenceExpand(Operator):
    shape_only = ("Y",)

    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", (UNKNOWN, *x.shape[1:]), x.dtype, lod_level=x.lod_level)

    def compute(self) -> None:
        x, lod = self.input("X"), self.lod("X")
        if len(lod) > 1:
            raise Error(f"X has {len(lod)} LoD levels; expected at most 1")
        repeats = np.diff(level_of(self.lod("Y") or required_lod(self, "Y"), self.attr("ref_level", -1)))
        if len(repeats):
            require_same_batch(len(lod[0]) - 1 if lod else len(x), len(repeats))
            rows = int(np.sum(np.maximum(np.diff(lod[0]) if lod else 1, 1) * repeats.astype(np.float64)))
            within_limits([rows, *x.shape[1:]], x.dtype)
            within_limits([rows], np.int64)
            x, lod = take_items(x, lod, owners_of(repeats))
        self.set_output("Out", x, lod)


@register("sequence_expand_as")
class SequenceExpandAs(Operator):
    shape_only = ("Y",)

    def _infer(self) -> None:
        x, y = self._type("X"), self._type("Y")
        self._declare("Out", (y.shape[0], *x.shape[1:]), x.dtype, lod_level=y.lod_level)

    def compute(self) -> None:
        x, repeats = self.input("X"), np.diff(row_offsets(self, "Y", 0))
        require_same_batch(len(x), len(repeats))
        self.set_output("Out", np.repeat(x, repeats, axis=0), self.lod("Y"))


@register("sequence_mask")
class SequenceMask(Operator):
    def _infer(self) -> None:
        steps = self.scalar("maxlen", "MaxLenTensor", -1)
        steps = int(steps) if known(steps) and steps >= 0 else UNKNOWN
        self._declare("Y", (*self._type("X").shape, steps), self.dtype_attr("out_dtype", np.int64))

    def compute(self) -> None:
        lengths, steps = self.input("X"), int(self.scalar("maxlen", "MaxLenTensor", -1))
        if steps < 0:
            steps = int(lengths.max(initial=0))
        within_limits((*lengths.shape, steps), np.int64)
        self.set_output("Y", (np.arange(steps) < lengths[..., None]).astype(self.dtype_attr("out_dtype", np.int64)))


@register("sequence_pad")
class SequencePad(Operator):
    def _infer(self) -> None:
        x, steps = self._type("X"), self.attr("padded_length", -1)
        self._declare("Out", (UNKNOWN, UNKNOWN if steps == -1 else steps, *x.shape[1:]), x.dtype)
        self._declare("Length", (UNKNOWN,), np.int64)

    def compute(self) -> None:
        x, lengths = self.input("X"), np.diff(row_offsets(self, "X", 0))
        longest, steps = lengths.max(initial=0), self.attr("padded_length", -1)
        if steps == -1:
            steps = longest
        elif steps < longest:
            raise Error(f"padded_length is {steps}, but a sequence has {longest} steps")
        padding = self.input("PadValue")
        shape = within_limits((len(lengths), steps, *x.shape[1:]), x.dtype)
        out = np.full(shape, padding.item() if padding.size == 1 else padding, x.dtype)
        out[np.arange(steps) < lengths[:, None]] = x
        self.set_output("Out", out)
        self.set_output("Length", lengths)


@register("sequence_unpad")
class SequenceUnpad(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", (UNKNOWN, *(x.shape[2:] or (1,))), x.dtype, lod_level=1)

    def compute(self) -> None:
        x = self.input("X")
        lengths = checked_lengths(self.input("Length"), len(x), x.shape[1])
        out = x[np.arange(x.shape[1]) < lengths[:, None]]
        self.set_output("Out", out[:, None] if x.ndim == 2 else out, [offsets_of(lengths)])


@register("sequence_reshape")
class SequenceReshape(Operator):
    def _infer(self) -> None:
        x, width = self._type("X"), self.attr("new_dim")
        self._declare("Out", (x.size // width if width > 0 else UNKNOWN, width), x.dtype, lod_level=1)

    def compute(self) -> None:
        x, width = self.input("X"), self.attr("new_dim")
        value_offsets = row_offsets(self, "X") * math.prod(x.shape[1:])
        if width < 1 or (value_offsets % width).any():
            raise Error(f"new_dim {width} does not divide the number of values in every sequence")
        self.set_output("Out", x.reshape(-1, width), [(value_offsets // width).tolist()])


@register("sequence_reverse")
class SequenceReverse(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        declare_like(self, "Y", "X")

    def compute(self) -> None:
        offsets = row_offsets(self, "X")
        lengths = np.diff(offsets)
        self.set_output("Y", self.input("X")[np.repeat(offsets[1:] - 1, lengths) - steps_of(lengths)])


@register("sequence_scatter")
class SequenceScatter(Operator):
    """Adds sequence i of Updates to row i of X, at the places in sequence i of Ids."""

    def _infer(self) -> None:
        declare_like(self, "Out", "X")

    def compute(self) -> None:
        x, ids, lengths = self.input("X"), self.input("Ids").ravel(), np.diff(row_offsets(self, "Ids"))
        require_same_batch(len(x), len(lengths))
        out = x.reshape(len(x), math.prod(x.shape[1:])).copy()
        if len(ids) and not 0 <= ids.min() <= ids.max() < out.shape[1]:
            raise Error(f"Ids run from {ids.min()} to {ids.max()}, but a row of X has {out.shape[1]} values")
        np.add.at(out, (owners_of(lengths), ids), self.input("Updates").reshape(len(ids)))
        self.set_output("Out", out.reshape(x.shape))


@register("sequence_slice")
class SequenceSlice(Operator):
    def _infer(self) -> None:
        x = self._type("X")
        self._declare("Out", (UNKNOWN, *x.shape[1:]), x.dtype, lod_level=1)

    def compute(self) -> None:
        offsets, skips, lengths = row_offsets(self, "X"), self.input("Offset").ravel(), self.input("Length").ravel()
        require_same_batch(len(offsets) - 1, len(skips), len(lengths))
        outside = (skips < 0) | (lengths < 0) | (lengths > np.diff(offsets) - skips)
        if outside.any():
            raise Error(f"the slice of sequence {outside.argmax()} is out of range")
        self.set_output("Out", self.input("X")[spans(offsets[:-1] + skips, lengths)], [offsets_of(lengths)])
