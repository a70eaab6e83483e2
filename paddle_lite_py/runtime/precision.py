"""What a model's products really run in, which the model and the device decide as much as the setting does."""

import numpy as np

from .._native.context import Context
from ..framework import ProgramDesc
from .settings import Settings


def precision_in_use(desc: ProgramDesc, settings: Settings, context: Context) -> str:
    """The narrowest arithmetic that any convolution or matrix product with weights is given."""
    if settings.device != "cpu":
        return "float16" if settings.precision == "low" else "float32"
    operators = [op for block in desc.blocks for op in block.ops]
    if any("input_step" in op.attrs or "input_range" in op.attrs for op in operators):
        return "int8"
    in_bytes = {var.name for block in desc.blocks for var in block.vars if var.dtype == np.int8}
    if any(op.type == "fc" and not in_bytes.isdisjoint(op.input("W")) for op in operators):
        return "int8 weights"
    return context.arithmetic
