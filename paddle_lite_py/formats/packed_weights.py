"""Widen weights that a file stores in fewer bits than its operators compute with."""

from collections.abc import Sequence

import numpy as np

from ..framework import Error, LoDTensor, OpDesc, ProgramDesc
from ..framework.access import array_of

CONVOLUTIONS = ("conv2d", "depthwise_conv2d")
TRANSPOSED_CONVOLUTIONS = ("conv2d_transpose", "depthwise_conv2d_transpose")
# The slots of the activation and of the weight, in operators that quantisation tools rewrite.
PRODUCT_SLOTS = {
    **dict.fromkeys(CONVOLUTIONS + TRANSPOSED_CONVOLUTIONS, ("Input", "Filter")),
    **dict.fromkeys(("mul", "matmul", "matmul_v2"), ("X", "Y")),
    "fc": ("Input", "W"),
}
_SCALE_SUFFIX = "_quant_scale"
_PACKED_DTYPES = (np.dtype(np.int8), np.dtype(np.int16))


def is_packed(weights: dict[str, LoDTensor], name: str) -> bool:
    return name in weights and np.asarray(weights[name]).dtype in _PACKED_DTYPES


@np.errstate(all="ignore")
def scale_weight(op: OpDesc, name: str, weights: dict[str, LoDTensor], steps: Sequence[float]) -> None:
    """Multiply a weight of `op` by one step size, or by one for each output channel."""
    values = np.asarray(weights[name])
    try:
        factors = np.asarray(steps, np.float32).ravel()
        if factors.size and (factors == factors[0]).all():
            scaled = values * factors[0]
        elif values.ndim == 1 or op.type in CONVOLUTIONS:
            scaled = values.reshape(len(values), -1) * factors.reshape(len(values), 1)
        else:
            # A grouped transposed convolution has its output channels spread over the first two axes.
            groups = factors.size // values.shape[1] if op.type in TRANSPOSED_CONVOLUTIONS else 1
            grouped = values.reshape(groups, len(values) // groups, values.shape[1], -1)
            scaled = grouped * factors.reshape(groups, 1, values.shape[1], 1)
    except (ValueError, TypeError, IndexError, ZeroDivisionError):
        raise Error(f"the scales that operator {op.type} has for {name!r} do not fit {list(values.shape)}") from None
    weights[name] = LoDTensor(scaled.reshape(values.shape))


def undo_weight_only_quantization(op: OpDesc, weights: dict[str, LoDTensor]) -> None:
    for name in op.input_names:
        steps = op.attrs.pop(name + _SCALE_SUFFIX, None)
        # PaddleSlim's test variant keeps the attribute beside weights that are floats already.
        if steps is not None and is_packed(weights, name):
            scale_weight(op, name, weights, steps)
            op.attrs.pop("quantize_weight_bits", None)
            op.attrs.pop("quantization_type", None)


def unpack_weights(program: ProgramDesc, weights: dict[str, LoDTensor]) -> None:
    """Make every weight what its operators expect, and declare it as such."""
    ops = [op for block in program.blocks for op in block.ops]
    variables = [var for block in program.blocks for var in block.vars]
    integers = {var.name for var in variables if var.dtype is not None and var.dtype.kind in "iu"}
    for op in ops:
        if _SCALE_SUFFIX in "".join(op.attrs):
            undo_weight_only_quantization(op, weights)
    # In a frozen int8 model the operator runs on whole numbers, and a later one scales the result.
    narrow = {
        name
        for op in ops
        if op.type in PRODUCT_SLOTS and integers.isdisjoint(op.input(PRODUCT_SLOTS[op.type][0]))
        for name in op.input(PRODUCT_SLOTS[op.type][1])
        if is_packed(weights, name)
    }
    for var in variables:
        if (values := array_of(weights.get(var.name))) is not None:
            if var.name in narrow or (values.dtype.type is np.float16 and var.dtype == np.float32):
                values = values.astype(np.float32)
                weights[var.name] = LoDTensor(values, weights[var.name].lod())
            var.shape, var.dtype = values.shape, values.dtype
