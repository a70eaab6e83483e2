"""Rewrite Lite's operators in the plain vocabulary: floats throughout, one device, nothing fused."""

import re

import numpy as np

from ...framework import Error, LoDTensor, OpDesc, ProgramDesc
from ..packed_weights import (
    CONVOLUTIONS,
    PRODUCT_SLOTS,
    TRANSPOSED_CONVOLUTIONS,
    is_packed,
    scale_weight,
    undo_weight_only_quantization,
)
from .chain import Chain
from .fused import RULES

# Lite inserts these between kernels that differ in device, layout or precision.
_COPIES = ("io_copy", "io_copy_once", "layout", "layout_once", "calib", "calib_once", "calib_inplace")
_KERNEL_NOTES = re.compile(r"__@kernel_type_attr@__|op_callstack|inplace|enable_int(8|16)|.*_fp16|[A-Z]\w*\d_scale")
# An OpenCL model of this kind takes and gives 8-bit RGBA pixels.
_IMAGE_PROCESS_TYPE = 1


def refuse_accelerator_ops(program: ProgramDesc) -> None:
    ops = [op for block in program.blocks for op in block.ops]
    types = {op.type for op in ops}
    if private := sorted(name for name in types if name.startswith("__xpu__") or name == "subgraph"):
        reason = f"was compiled for an accelerator (it has {', '.join(private)})"
    elif "sparse_conv2d" in types:
        reason = "has its weights packed for Lite's sparse kernels (sparse_conv2d)"
    elif any(op.type in _COPIES and op.attrs.get("process_type") == _IMAGE_PROCESS_TYPE for op in ops):
        reason = "has OpenCL image pre- and post-processing built in"
    else:
        return
    raise Error(f"this .nb file {reason}; load the model that it was made from, or convert that for plain arm or x86")


def lower(program: ProgramDesc, weights: dict[str, LoDTensor], taken: set[str]) -> None:
    """Replace the operators of every block. `taken` has the names in use."""
    _merge_aliases(program, weights)
    for block in program.blocks:
        chain = Chain(weights, taken)
        for op in block.ops:
            _lower_op(chain, op)
        block.ops = chain.ops


def _merge_aliases(program: ProgramDesc, weights: dict[str, LoDTensor]) -> None:
    """Drop copies of weights, and those that keep two names of one tensor array in step."""
    aliases: dict[str, str] = {}
    for block in program.blocks:
        kept = []
        for op in block.ops:
            if op.type == "write_back" and op.input("Src_LoDTensorArray"):
                source, copy = op.inputs["Dst_LoDTensorArray"][0], op.inputs["Src_LoDTensorArray"][0]
            elif op.type in _COPIES and op.type.endswith("_once"):
                source, copy = op.inputs["Input"][0], op.outputs["Out"][0]
            else:
                kept.append(op)
                continue
            aliases[copy] = aliases.get(source, source)
            weights.pop(copy, None)
        block.ops = kept
    for op in (op for block in program.blocks for op in block.ops):
        for slots in (op.inputs, op.outputs):
            slots.update({slot: [aliases.get(name, name) for name in names] for slot, names in slots.items()})


def _lower_op(chain: Chain, op: OpDesc) -> None:
    undo_weight_only_quantization(op, chain.weights)
    _undo_int8(chain, op)
    op.attrs = {name: value for name, value in op.attrs.items() if not _KERNEL_NOTES.fullmatch(name)}
    if op.type in _COPIES:
        source, target = op.input("Input") or op.inputs["InputArray"], op.output("Out") or op.outputs["OutArray"]
        chain.ops.append(OpDesc("assign", {"X": source}, {"Out": target}))
    elif op.type == "write_back":
        chain.ops.append(OpDesc("assign", {"X": op.inputs["Src_LoDTensor"]}, {"Out": op.inputs["Dst_LoDTensor"]}))
    elif op.type in RULES:
        (result,) = op.output("Out") or op.output("Output") or op.output("Y")
        RULES[op.type](chain, op)
        chain.name_result(result)
    else:
        # These slots only order the uses of a tensor array.
        for slots in (op.inputs, op.outputs):
            for slot in [slot for slot in slots if slot.startswith("FakeAssociated")]:
                del slots[slot]
        chain.ops.append(op)


def _is_int8_weight(chain: Chain, op: OpDesc, slot: str) -> bool:
    """Whether it is a filter or a matrix of bytes, with a step for each output channel or one for all."""
    if op.type not in PRODUCT_SLOTS or op.type in TRANSPOSED_CONVOLUTIONS or slot != PRODUCT_SLOTS[op.type][1]:
        return False
    levels = np.asarray(chain.weights.get(op.input(slot)[0]))
    rank, axis = (4, 0) if op.type in CONVOLUTIONS else (2, 1)
    steps = op.attrs.get(f"{slot}0_scale")
    if levels.dtype != np.int8 or levels.ndim != rank or not isinstance(steps, list):
        return False
    return len(steps) in (1, levels.shape[axis]) and all(isinstance(step, float) for step in steps)


def _undo_int8(chain: Chain, op: OpDesc) -> None:
    """Scale integer weights back, and round each activation that an integer kernel would read."""
    integer_kernel = op.attrs.get("enable_int8") or op.attrs.get("enable_int16")
    for slot, names in op.inputs.items():
        for index, name in enumerate(names):
            steps = op.attrs.get(f"{slot}{index}_scale")
            if steps and integer_kernel and _is_int8_weight(chain, op, slot):
                names[index] = chain.scale_levels(name, steps, int(op.type not in CONVOLUTIONS))
            elif steps and is_packed(chain.weights, name):
                scale_weight(op, name, chain.weights, steps)
            elif steps and integer_kernel and name not in chain.weights:
                names[index] = chain.round_to_steps(name, steps[0], op.attrs.get("bit_length", 8))
