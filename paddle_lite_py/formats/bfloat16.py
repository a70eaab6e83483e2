"""Compute a model's bfloat16 values in float32, so that operators need not know the type.

Readers declare such variables as `BFLOAT16`. A value is rounded where it becomes bfloat16 and where it stops being so.
Between two bfloat16 operators it keeps float32's precision, which leaves them free to fuse.
"""

from typing import Any

import numpy as np

from ..framework import BlockDesc, OpDesc, ProgramDesc, VarDesc
from ..framework.dtypes import BFLOAT16_CODE, code_of, is_bfloat16

_DTYPE_ATTRS = ("dtype", "in_dtype", "out_dtype")
# Their variables are written or read elsewhere: by the caller, or in a sub-block.
_GO_BETWEENS = frozenset({"feed", "fetch", "while", "conditional_block", "conditional_block_infer"})
_READ_ONLY_SHAPES = frozenset({"shape", "size", "is_empty", "fill_any_like", "fill_constant_batch_size_like"})
# Multiplying by this and subtracting twice rounds off 16 bits, halves to even (Veltkamp's splitting).
_SPLITTER = 2.0**16 + 1
# That product must stay finite, so larger values are left as they are.
_LARGEST_ROUNDED = 2.0**111


def widen_bfloat16(program: ProgramDesc) -> None:
    if any(is_bfloat16(var.dtype) for block in program.blocks for var in block.vars):
        _Widener(program).widen()


class _Widener:
    def __init__(self, program: ProgramDesc) -> None:
        self._program = program
        self._declared = {var.name: var for block in program.blocks for var in block.vars}
        self._narrow = {name for name, var in self._declared.items() if is_bfloat16(var.dtype)}
        self._tensors = {name for name in self._narrow if self._declared[name].kind == "lod_tensor"}
        self._inputs = set(program.input_names)
        # These may hold more bits than bfloat16 has. Weights and the results of casts do not.
        self._unrounded = self._inputs & self._tensors
        for op in self._every_op():
            if not self._narrow.isdisjoint(op.input_names):
                self._unrounded.update(self._tensors.intersection(op.output_names))

    def widen(self) -> None:
        for block in self._program.blocks:
            block.ops = [new for op in block.ops for new in self._with_rounding(block, op)]
        self._round_outputs()
        # An input keeps the mark, which says what the integers that Paddle's users feed it would mean.
        for name in self._narrow - self._inputs:
            self._declared[name].dtype = np.dtype(np.float32)

    def _every_op(self) -> list[OpDesc]:
        return [op for block in self._program.blocks for op in block.ops]

    def _with_rounding(self, block: BlockDesc, op: OpDesc) -> list[OpDesc]:
        for name in _DTYPE_ATTRS:
            if op.attrs.get(name) == BFLOAT16_CODE:
                op.attrs[name] = code_of(np.float32)
        reads_narrow, writes_narrow = (not self._narrow.isdisjoint(ends) for ends in (op.input_names, op.output_names))
        if reads_narrow == writes_narrow or op.type in _GO_BETWEENS:
            return [op]
        if writes_narrow:
            wide = self._twins(block, self._tensors.intersection(op.output_names))
            _rename(op.outputs, wide)
            return [op, *(new for name, twin in wide.items() for new in self._rounding(block, twin, name))]
        if op.type in _READ_ONLY_SHAPES:
            return [op]
        rounded = self._twins(block, self._unrounded.intersection(op.input_names))
        _rename(op.inputs, rounded)
        return [*(new for name, twin in rounded.items() for new in self._rounding(block, name, twin)), op]

    def _round_outputs(self) -> None:
        """An output keeps its name, so what computes it writes to another."""
        main = self._program.blocks[0]
        computed = self._unrounded.intersection(self._program.output_names) - self._inputs
        wide = self._twins(main, {name for name in computed if not self._declared[name].persistable})
        for op in self._every_op():
            if op.type != "fetch":
                _rename(op.inputs, wide)
                _rename(op.outputs, wide)
        for name, twin in wide.items():
            main.ops += self._rounding(main, twin, name)
        main.ops.sort(key=lambda op: op.type == "fetch")

    def _twins(self, block: BlockDesc, names: set[str]) -> dict[str, str]:
        return {name: self._variable(block, like=name) for name in sorted(names)}

    def _variable(self, block: BlockDesc, like: str) -> str:
        name, model = f"rounding_{len(self._declared)}.tmp", self._declared[like]
        while name in self._declared:
            name += "_"
        self._declared[name] = VarDesc(name, model.shape, np.dtype(np.float32), lod_level=model.lod_level)
        block.vars.append(self._declared[name])
        return name

    def _rounding(self, block: BlockDesc, source: str, target: str) -> list[OpDesc]:
        """Operators that every back end and Paddle 2.6 have. Infinities and NaN pass through."""
        ops = []

        def add(op_type: str, *operands: str, out: str = "", **attrs: Any) -> str:
            out = out or self._variable(block, like=source)
            inputs = {slot: [name] for slot, name in zip("XY", operands, strict=False)}
            ops.append(OpDesc(op_type, inputs, {"Out": [out]}, attrs))
            return out

        finite = add("clip", source, min=-_LARGEST_ROUNDED, max=_LARGEST_ROUNDED)
        shifted = add("scale", finite, scale=_SPLITTER, bias=0.0, bias_after_scale=True)
        kept = add("elementwise_sub", shifted, add("elementwise_sub", shifted, finite, axis=-1), axis=-1)
        excess = add("elementwise_sub", finite, kept, axis=-1)
        add("elementwise_sub", source, excess, out=target, axis=-1)
        return ops


def _rename(slots: dict[str, list[str]], new_names: dict[str, str]) -> None:
    for slot, names in slots.items():
        slots[slot] = [new_names.get(name, name) for name in names]
