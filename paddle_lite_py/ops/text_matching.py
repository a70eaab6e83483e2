"""Operators of text-matching models: Fluid's, on one small image for each pair of sequences, and Lite's search_*."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error
from ..framework.limits import within_limits
from ._lod import offsets_of, require_same_batch, row_offsets, spans
from ._rules import (
    KeepsType,
    product_shape,
    promoted,
    with_rows,
)


def _sequences(operator: Operator, slot: str) -> list[np.ndarray]:
    return np.split(operator.input(slot), row_offsets(operator, slot)[1:])[:-1]


def _images(operator: Operator, channels: int) -> list[np.ndarray]:
    """Each sequence of X as [channels, height, width], with the sizes that the LoDs of ROW and COLUMN give."""
    flat = _sequences(operator, "X")
    heights, widths = np.diff(row_offsets(operator, "ROW")), np.diff(row_offsets(operator, "COLUMN"))
    require_same_batch(len(flat), len(heights), len(widths))
    return [image.reshape(channels, *size) for image, *size in zip(flat, heights, widths, strict=True)]


def _rectified(operator: Operator, values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) if operator.attr("fuse_relu", False) else values


def _declare_images(operator: Operator, dtype: np.dtype) -> None:
    operator._declare("Out", [UNKNOWN, 1], dtype, lod_level=1)


def _set_images(operator: Operator, images: list[np.ndarray]) -> None:
    column = np.concatenate([image.reshape(-1, 1) for image in images])
    operator.set_output("Out", _rectified(operator, column), [offsets_of([image.size for image in images])])


def _aligned(operator: Operator, slot: str) -> np.ndarray:
    """A matrix of equally long sequences, as [batch, steps, width]."""
    matrix, lengths = operator.input(slot), np.diff(row_offsets(operator, slot))
    if matrix.ndim != 2 or len(set(lengths)) != 1:
        raise Error(f"{slot} must be a matrix of equally long sequences")
    return matrix.reshape(len(lengths), lengths[0], matrix.shape[1])


@register("match_matrix_tensor")
class MatchMatrixTensor(Operator):
    """For each pair of sequences and each channel t, x W[:, t] y^T."""

    def _infer(self) -> None:
        _declare_images(self, promoted(self, "X", "W", "Y"))
        count = math.prod([self._type("X").shape[0], *self._type("W").shape[1:]])
        self._declare("Tmp", [count, 1], promoted(self, "X", "W"))

    def compute(self) -> None:
        x, weights = self.input("X"), self.input("W")
        if x.ndim != 2 or weights.ndim != 3 or weights.shape[:2] != (x.shape[1], self.attr("dim_t", 1)):
            raise Error("W must be [width of X, dim_t, width of Y]")
        projected = np.tensordot(x, weights, 1)
        lefts, rights = np.split(projected, row_offsets(self, "X")[1:])[:-1], _sequences(self, "Y")
        require_same_batch(len(lefts), len(rights))
        _set_images(self, [left.swapaxes(0, 1) @ right.T for left, right in zip(lefts, rights, strict=True)])
        self.set_output("Tmp", projected.reshape(-1, 1))


@register("var_conv_2d")
class VarConv2d(Operator):
    shape_only = ("ROW", "COLUMN")

    def prepare(self) -> None:
        self._window = self.attr("KernelH", 1), self.attr("KernelW", 1)
        self._strides = self.attr("StrideH", 1), self.attr("StrideW", 1)
        if min(*self._window, *self._strides) < 1:
            raise Error("kernel sizes and strides must be at least 1")

    def _infer(self) -> None:
        _declare_images(self, promoted(self, "X", "W"))

    def compute(self) -> None:
        channels = self.attr("InputChannel", 1)
        weights = self.input("W").reshape(self.attr("OutputChannel", 1), channels, *self._window)
        _set_images(self, [self._convolve(image, weights) for image in _images(self, channels)])

    def _convolve(self, image: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not image.size:
            return image
        padded = np.pad(image, [(0, 0), *((size // 2, (size - 1) // 2) for size in self._window)])
        windows = sliding_window_view(padded, (1, *self._window))[:, :: self._strides[0], :: self._strides[1], 0]
        return np.tensordot(weights, windows, ((1, 2, 3), (0, 3, 4)))


@register("sequence_topk_avg_pooling")
class SequenceTopkAvgPooling(Operator):
    """For each row and channel of each image, and each k, the sum of the k largest values over k."""

    shape_only = ("ROW", "COLUMN")

    def _infer(self) -> None:
        width = self.attr("channel_num") * len(self.ints("topks"))
        self._declare("Out", [self._type("ROW").shape[0], width], self._type("X").dtype, lod_level=1)
        self._declare("pos", [UNKNOWN], np.int32)

    def compute(self) -> None:
        counts, channels = np.array(self.ints("topks")), self.attr("channel_num")
        if not len(counts) or counts.min() < 1:
            raise Error(f"topks must be positive; got {counts.tolist()}")
        most = counts.max()
        means, places = [], []
        for image in _images(self, channels):
            rows = image.swapaxes(0, 1)
            within_limits([*rows.shape[:2], most], np.int64)
            best = np.argsort(-rows, kind="stable")[..., :most]
            missing = [(0, 0), (0, 0), (0, most - best.shape[2])]
            sums = np.pad(np.take_along_axis(rows, best, 2), missing).cumsum(2)
            means.append((sums[..., counts - 1] / counts).reshape(len(rows), channels * len(counts)))
            places.append(np.pad(best, missing, constant_values=-1).ravel())
        self.set_output("Out", np.concatenate(means).astype(self.input("X").dtype), self.lod("ROW")[-1:])
        self.set_output("pos", np.concatenate(places).astype(np.int32))


@register("search_fc", "search_seq_fc")
class SearchFc(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        self._declare(
            "Out", product_shape(self._type("X").shape, self._type("W").shape[::-1]), promoted(self, "X", "W")
        )

    def compute(self) -> None:
        out = self.input("X") @ self.input("W").T
        if self.has_input("b") and self.attr("has_bias", True):
            out += self.input("b")
        self.set_output("Out", _rectified(self, out))


@register("search_seq_softmax")
class SearchSeqSoftmax(KeepsType):
    lod_from = "X"

    def compute(self) -> None:
        x = self.input("X")
        powers = np.exp(x - x.max(axis=1, keepdims=True))
        self.set_output("Out", powers / powers.sum(axis=1, keepdims=True))


@register("search_aligned_mat_mul")
class SearchAlignedMatMul(Operator):
    def _infer(self) -> None:
        # The length of a sequence is in the LoD, and not in the shape.
        rows = UNKNOWN if self.attr("transpose_X", False) else self._type("X").shape[0]
        columns = UNKNOWN if self.attr("transpose_Y", False) else self._type("Y").shape[-1]
        self._declare("Out", [rows, columns], promoted(self, "X", "Y"), lod_level=1)

    def compute(self) -> None:
        x, y = (
            _aligned(self, slot).swapaxes(1, 2) if self.attr(f"transpose_{slot}", False) else _aligned(self, slot)
            for slot in "XY"
        )
        require_same_batch(len(x), len(y))
        out = x @ y * self.attr("alpha", 1.0)
        self.set_output("Out", np.concatenate(out), [offsets_of([out.shape[1]] * len(out))])


@register("search_attention_padding_mask")
class SearchAttentionPaddingMask(KeepsType):
    """Overwrites the attention scores in X that fall on the trailing padding of the sources in Y."""

    lod_from = "X"

    def _infer(self) -> None:
        super()._infer()
        self._declare("pad_begin", [UNKNOWN], np.int32, lod_level=0)

    def compute(self) -> None:
        scores, sources = _aligned(self, "X"), _aligned(self, "Y")[..., 0]
        places = np.arange(sources.shape[1])
        lengths = ((places + 1) * (sources.astype(np.int64) != self.attr("pad_id"))).max(axis=1, initial=0)
        padding = places >= np.resize(lengths, len(scores))[:, None, None]
        self.set_output("Out", np.concatenate(np.where(padding, scores.dtype.type(self.attr("mask")), scores)))
        self.set_output("pad_begin", lengths.astype(np.int32), [])


@register("search_group_padding")
class SearchGroupPadding(Operator):
    """Pads every sequence to the longest with zeros, and marks the added rows with `pad_id`."""

    def _infer(self) -> None:
        x = self._type("X")
        self._declare_as("Out_emb_padding", with_rows(x, UNKNOWN, lod_level=1))
        self._declare("Out_new", [x.shape[0], 1], x.dtype, lod_level=x.lod_level)
        self._declare("Out_padding", [UNKNOWN, 1], x.dtype, lod_level=1)

    def compute(self) -> None:
        x, lengths = self.input("X"), np.diff(row_offsets(self, "X"))
        steps = lengths.max(initial=0)
        real = (np.arange(steps) < lengths[:, None]).ravel()
        padded, lod = np.zeros((len(real), *x.shape[1:]), x.dtype), [offsets_of([steps] * len(lengths))]
        padded[real] = x
        self.set_output("Out_emb_padding", padded, lod)
        self.set_output("Out_new", np.zeros((len(x), 1), x.dtype), self.lod("X"))
        self.set_output("Out_padding", np.where(real, 0, self.attr("pad_id")).astype(x.dtype)[:, None], lod)


@register("search_seq_depadding")
class SearchSeqDepadding(Operator):
    shape_only = ("Src",)

    def _infer(self) -> None:
        source = self._type("Src")
        self._declare_as("Out", with_rows(self._type("Pad"), source.shape[0], source.lod_level))

    def compute(self) -> None:
        lengths = np.diff(row_offsets(self, "Src"))
        offsets = row_offsets(self, "Pad")[: len(lengths) + 1]
        require_same_batch(len(offsets) - 1, len(lengths))
        if (np.diff(offsets) < lengths).any():
            raise Error("a sequence of Pad is shorter than its sequence of Src")
        self.set_output("Out", self.input("Pad")[spans(offsets[:-1], lengths)], self.lod("Src"))
