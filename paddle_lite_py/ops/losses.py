"""Cross entropies, which models that score their input keep after export."""

import numpy as np

from .._native.operator import Operator, normalize_axis, register
from ..framework import Error
from ._rules import (
    broadcast,
    declare_broadcast,
    declare_like,
    promoted,
    with_size,
)
from .gather import index_input
from .vector_norms import log_softmax


def _finite_log(x: np.ndarray) -> np.ndarray:
    """Paddle takes the logarithm of 0 to be -1e20."""
    return np.maximum(np.log(x), x.dtype.type(-1e20))


def _declare_cross_entropy(op: Operator, output: str, source: str, axis: int) -> None:
    shape, dtype = op._type(source).shape, op._type(source).dtype
    if op.attr("soft_label", False):
        shape, dtype = broadcast(shape, op._type("Label").shape), promoted(op, source, "Label")
    op._declare(output, with_size(shape, axis, 1), dtype)


def _cross_entropy(op: Operator, log_chances: np.ndarray, axis: int) -> np.ndarray:
    if op.attr("soft_label", False):
        return -(op.input("Label") * log_chances).sum(axis, keepdims=True)
    shape = log_chances.shape
    labels = index_input(op, "Label").reshape(*shape[:axis], 1, *shape[axis + 1 :])
    counted = labels != op.attr("ignore_index", -100)
    if (outside := counted & ((labels < 0) | (labels >= shape[axis]))).any():
        raise Error(f"label {labels[outside][0]} is out of range for {shape[axis]} classes")
    return np.where(counted, -np.take_along_axis(log_chances, labels * counted, axis), 0)


@register("softmax_with_cross_entropy")
class SoftmaxWithCrossEntropy(Operator):
    lod_from = "Logits"

    def _infer(self) -> None:
        axis = normalize_axis(self.attr("axis", -1), self._type("Logits").rank)
        declare_like(self, "Softmax", "Logits")
        _declare_cross_entropy(self, "Loss", "Logits", axis)

    def compute(self) -> None:
        x, use_softmax = self.input("Logits"), self.attr("use_softmax", True)
        axis = normalize_axis(self.attr("axis", -1), x.ndim)
        log_chances = log_softmax(x, axis) if use_softmax else _finite_log(x)
        self.set_output("Softmax", np.exp(log_chances) if use_softmax else x)
        self.set_output("Loss", _cross_entropy(self, log_chances, axis))


@register("cross_entropy", "cross_entropy2")
class CrossEntropy(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        _declare_cross_entropy(self, "Y", "X", -1)

    def compute(self) -> None:
        x = self.input("X")
        self.set_output("Y", _cross_entropy(self, _finite_log(x), x.ndim - 1))


@register("sigmoid_cross_entropy_with_logits")
class SigmoidCrossEntropyWithLogits(Operator):
    lod_from = "X"

    def _infer(self) -> None:
        declare_broadcast(self, "Out", ("X", "Label"), self._type("X").dtype)

    def compute(self) -> None:
        x, labels, weights = self.input("X"), self.input("Label"), self.optional_input("pos_weight")
        loss = np.logaddexp(x, 0) - x * labels
        if weights is not None:
            # Paddle's front end has already folded the labels into these weights.
            loss += (weights - 1) * np.logaddexp(-x, 0)
        counted = np.trunc(labels) != self.attr("ignore_index", -100)
        divisor = max(int(counted.sum()), 1) if self.attr("normalize", False) else 1
        self.set_output("Out", np.asarray(np.where(counted, loss, 0) / divisor, x.dtype))


@register("bce_loss")
class BceLoss(Operator):
    def _infer(self) -> None:
        declare_broadcast(self, "Out", ("X", "Label"), promoted(self, "X", "Label"))

    def compute(self) -> None:
        x, labels = self.input("X"), self.input("Label")
        if ((x < 0) | (x > 1)).any():
            raise Error("X must lie between 0 and 1")
        self.set_output("Out", (labels - 1) * np.maximum(np.log1p(-x), -100) - labels * np.maximum(np.log(x), -100))
