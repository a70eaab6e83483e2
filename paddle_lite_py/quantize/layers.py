"""Convolutions and matrix products with constant weights, in one form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..framework import OpDesc
from ..graph.regions import result_of
from ..passes.epilogue import is_linear
from ..passes.patterns import CONVS, TRANSPOSED_CONVS, is_nchw

# Paddle's fc may keep this many unused rows and columns.
_FC_PADDING = 4


@dataclass(eq=False)
class Layer:
    """`weights` is [groups, outputs of a group, inputs of a group, taps]. Each output is then scaled and biased."""

    op: OpDesc
    weights: np.ndarray
    scale: np.ndarray
    bias: np.ndarray
    # Empty for a matrix product.
    window: tuple[int, ...]
    # The rank of the input, if it is known.
    rank: int | None

    @classmethod
    def of(cls, op: OpDesc, constant: Callable[[str], np.ndarray | None], rank: int | None) -> Layer | None:
        is_product = op.type == "fc"
        slots = ("W" if is_product else "Filter", "WeightScale", "Bias")
        stored, scale, bias = (constant(op.input(slot)[0]) if op.input(slot) else None for slot in slots)
        if stored is None or stored.dtype != np.float32 or stored.ndim != (2 if is_product else 4) or not stored.size:
            return None
        if not is_linear(op) or len(op.input_names) != 1 + sum(array is not None for array in (stored, scale, bias)):
            return None
        weights = _from_stored(op, stored)
        outputs = weights.shape[0] * weights.shape[1]
        scale = np.ones(outputs) if scale is None else scale.ravel().astype(np.float64)
        bias = np.zeros(outputs) if bias is None else bias.ravel().astype(np.float64)
        return cls(op, weights, scale, bias, stored.shape[2:], rank)

    @property
    def source(self) -> str:
        return self.op.input("Input")[0]

    @property
    def result(self) -> str:
        return result_of(self.op)

    @property
    def weights_name(self) -> str:
        return self.op.input("W" if self.is_product else "Filter")[0]

    @property
    def is_product(self) -> bool:
        return not self.window

    @property
    def is_depthwise(self) -> bool:
        return self.op.type in CONVS and len(self.weights) > 1 and self.weights.shape[1:3] == (1, 1)

    @property
    def channels(self) -> int:
        """Of the input."""
        return self.weights.shape[0] * self.weights.shape[2]

    @property
    def axis(self) -> int:
        """That of the channels, in the input and the result."""
        return 1 if self.window and is_nchw(self.op) else -1

    @property
    def reads_one_axis(self) -> bool:
        """False for a product that flattens several axes of its input."""
        leading = self.op.attrs.get("in_num_col_dims", 1)
        return not self.is_product or leading == -1 or self.rank == leading + 1

    @property
    def is_padded(self) -> bool:
        """Whether some taps see zeros that are not in the input."""
        if self.is_product:
            return False
        if self.op.attrs.get("padding_algorithm") == "SAME":
            return self.window != (1, 1)
        return any(self.op.attrs.get("paddings", ()))

    @property
    def has_int8_kernel(self) -> bool:
        if self.op.type in TRANSPOSED_CONVS or not np.isfinite(self.weights).all():
            return False
        return self.is_depthwise or len(self.weights) == 1

    def by_input(self, values: np.ndarray) -> np.ndarray:
        """A value for each input channel, shaped to broadcast over `weights`."""
        return values.reshape(len(self.weights), 1, -1, 1)

    def by_output(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(self.weights), -1, 1, 1)

    def as_stored(self, weights: np.ndarray) -> np.ndarray:
        """In the layout of a file, where a product's weights are [inputs, outputs]."""
        if self.is_product:
            return weights[0, :, :, 0].T
        if self.op.type in TRANSPOSED_CONVS:
            weights = weights.transpose(0, 2, 1, 3)
        return weights.reshape(-1, weights.shape[2], *self.window)

    def describe(self) -> str:
        kind = "matmul" if self.is_product else "x".join(map(str, self.window))
        kind = f"{kind} depthwise" if self.is_depthwise else kind
        return f"{kind} {self.channels}->{len(self.bias)}"


def _from_stored(op: OpDesc, stored: np.ndarray) -> np.ndarray:
    if op.type == "fc":
        if op.attrs.get("padding_weights"):
            stored = stored[:-_FC_PADDING, :-_FC_PADDING]
        return (stored if op.attrs.get("transpose_W") else stored.T)[None, :, :, None]
    groups = op.attrs.get("groups", 1)
    weights = stored.reshape(groups, len(stored) // groups, stored.shape[1], -1)
    return weights.transpose(0, 2, 1, 3) if op.type in TRANSPOSED_CONVS else weights
