"""Single steps of Fluid's GRU and LSTM, which decoders run inside a loop."""

from collections.abc import Callable

import numpy as np

from .._native.operator import Operator, register
from ..framework import Error
from ._operands import Operand
from ._rules import (
    declare_like,
    promoted,
    shapes_differ,
)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


_ACTIVATIONS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    0: np.asarray,
    1: _sigmoid,
    2: np.tanh,
    3: lambda x: np.maximum(x, 0),
}


def _check_gates(gates: Operand, state: Operand, count: int) -> None:
    if len(state.shape) != 2 or shapes_differ(gates.shape, (state.shape[0], count * state.shape[1])):
        raise Error(f"the state must be a matrix, and the input {count} times as wide")


@register("gru_unit")
class GruUnit(Operator):
    def prepare(self) -> None:
        self._gate = _ACTIVATIONS[self.choice("gate_activation", 1, _ACTIVATIONS)]
        self._activation = _ACTIVATIONS[self.choice("activation", 2, _ACTIVATIONS)]

    def _infer(self) -> None:
        _check_gates(self._type("Input"), self._type("HiddenPrev"), 3)
        dtype = promoted(self, "Input", "HiddenPrev", "Weight", "Bias")
        declare_like(self, "Gate", "Input", dtype)
        declare_like(self, "ResetHiddenPrev", "HiddenPrev", dtype)
        declare_like(self, "Hidden", "HiddenPrev", dtype)

    def compute(self) -> None:
        x, previous = self.input("Input"), self.input("HiddenPrev")
        _check_gates(x, previous, 3)
        size = previous.shape[1]
        if self.has_input("Bias"):
            x = x + self.input("Bias").reshape(3 * size)
        # Weight is two matrices, one after the other in memory: for both gates, then for the candidate.
        weights = self.input("Weight").reshape(3 * size, size)
        gates = self._gate(x[:, : 2 * size] + previous @ weights[: 2 * size].reshape(size, 2 * size))
        update, reset_previous = gates[:, :size], gates[:, size:] * previous
        candidate = self._activation(x[:, 2 * size :] + reset_previous @ weights[2 * size :])
        start, goal = (candidate, previous) if self.attr("origin_mode", False) else (previous, candidate)
        self.set_output("Gate", np.concatenate([gates, candidate], axis=1))
        self.set_output("ResetHiddenPrev", reset_previous)
        self.set_output("Hidden", start + update * (goal - start))


@register("lstm_unit")
class LstmUnit(Operator):
    def _infer(self) -> None:
        _check_gates(self._type("X"), self._type("C_prev"), 4)
        for slot in ("C", "H"):
            declare_like(self, slot, "C_prev", promoted(self, "X", "C_prev"))

    def compute(self) -> None:
        x, previous = self.input("X"), self.input("C_prev")
        _check_gates(x, previous, 4)
        admit, forget, emit, candidate = np.split(x, 4, axis=1)
        cell = _sigmoid(forget + self.attr("forget_bias", 0.0)) * previous + _sigmoid(admit) * np.tanh(candidate)
        self.set_output("C", cell)
        self.set_output("H", _sigmoid(emit) * np.tanh(cell))
