"""Write a run of plain operators in place of one of Lite's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...framework import LoDTensor, OpDesc
from ...framework.limits import top_level


def unused_name(hint: str, taken: set[str]) -> str:
    """A new name, which is added to `taken`."""
    number = len(taken)
    while (name := f"{hint}#{number}") in taken:
        number += 1
    taken.add(name)
    return name


class Chain:
    """Appends operators to `ops`. Each method that computes something returns the name of its result."""

    def __init__(self, weights: dict[str, LoDTensor], taken: set[str]) -> None:
        self.ops: list[OpDesc] = []
        self.weights = weights
        self._taken = taken

    def constant(self, array: np.ndarray) -> str:
        name = unused_name("weight", self._taken)
        self.weights[name] = LoDTensor(array)
        return name

    def add(self, op_type: str, inputs: dict[str, str], **attrs: Any) -> str:
        return self.keep(OpDesc(op_type, {slot: [name] for slot, name in inputs.items()}, {}, attrs), "Out")

    def keep(self, op: OpDesc, slot: str) -> str:
        """Append `op` itself, with a new name for the result in `slot`."""
        name = unused_name(op.type, self._taken)
        op.outputs[slot] = [name]
        self.ops.append(op)
        return name

    def name_result(self, name: str) -> None:
        """Have the last operator write to `name`."""
        op = self.ops[-1]
        op.outputs[next(slot for slot in ("Out", "Output", "Y") if slot in op.outputs)] = [name]

    def scale_levels(self, name: str, steps: list[float], axis: int) -> str:
        """An int8 weight times its steps along `axis`, as an operator, so that the optimizer sees both."""
        levels = np.asarray(self.weights[name])
        with np.errstate(over="ignore"):
            peaks = np.broadcast_to(np.multiply(steps, top_level(8)), levels.shape[axis]).astype(np.float32)
        # Paddle runs this operator on floats only.
        inputs = {"X": self.constant(levels.astype(np.float32)), "Scales": self.constant(peaks)}
        return self.add("fake_channel_wise_dequantize_max_abs", inputs, quant_bits=[8], quant_axis=axis)

    def round_to_steps(self, x: str, step: float, bits: int = 8) -> str:
        """The values that `x` would have after a trip through integers, as Lite's kernels round them."""
        limit = self.constant(np.array([step * top_level(bits)], np.float32))
        op_type = "fake_quantize_dequantize_moving_average_abs_max"
        return self.add(op_type, {"X": x, "InScale": limit}, bit_length=bits, round_type=1, is_test=True)


Rule = Callable[[Chain, OpDesc], object]
