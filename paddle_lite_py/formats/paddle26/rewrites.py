"""Say what Fluid, Paddle-Lite or Paddle 3 means by an operator in operators of Paddle 2.6."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...framework import BlockDesc, Error, OpDesc, ProgramDesc, VarDesc
from ...framework.dtypes import code_of, dtype_of
from ...framework.errors import blaming
from ..literals import VALUES_ATTRS, fill_attrs, listed_values


class Rewriter:
    """Rebuilds a block's operators. A rule appends those that replace one, or leaves the list alone to keep it."""

    def __init__(self, program: ProgramDesc) -> None:
        self._declared = {var.name: var for block in program.blocks for var in block.vars}
        self._block = program.blocks[0]
        # Of results whose operator's attributes show it.
        self.evident_ranks: dict[str, int] = {}

    def rewrite(self, block: BlockDesc) -> None:
        self._block = block
        originals, block.ops = block.ops, []
        for op in originals:
            results = self._redirect_scalars(op) if op.attrs.pop("scalar_as_vector", False) else {}
            count = len(block.ops)
            if op.type in _RULES:
                with blaming(f"operator {op.type} is malformed and cannot be saved"):
                    _RULES[op.type](self, op)
            if len(block.ops) == count:
                block.ops.append(op)
            for scalar, vector in results.items():
                if self.var(vector).shape == (1,):
                    self.add("reshape2", {"X": scalar}, out=vector, shape=[1])
                else:
                    # It makes a vector of a 0-d tensor, and changes no other.
                    self.add("tile", {"X": scalar}, out=vector, repeat_times=[1])

    def _redirect_scalars(self, op: OpDesc) -> dict[str, str]:
        """Give new names to the results that may be 0-d. Returns the old name for each."""
        moved = {}
        for names in (names for slot, names in op.outputs.items() if slot in ("Out", "Y", "Indices")):
            for index, name in enumerate(names):
                if self.var(name).shape in (None, (1,)) and self.var(name).kind == "lod_tensor":
                    names[index] = self.variable(op.type)
                    moved[names[index]] = name
        return moved

    def var(self, name: str) -> VarDesc:
        return self._declared.get(name) or VarDesc(name)

    def variable(self, hint: str, like: str = "", dtype: Any = None) -> str:
        name = f"{hint}_{len(self._declared)}.tmp"
        while name in self._declared:
            name += "_"
        var = replace(self.var(like), name=name, persistable=False, _saved=None)
        var.dtype = var.dtype if dtype is None else np.dtype(dtype)
        self._declared[name] = var
        self._block.vars.append(var)
        return name

    def add(self, op_type: str, inputs: dict[str, str], out: str = "", **attrs: Any) -> str:
        """Append an operator. Its result is `out`, or a new variable like its input X."""
        out = out or self.variable(op_type, inputs["X"])
        self._block.ops.append(OpDesc(op_type, {slot: [name] for slot, name in inputs.items()}, {"Out": [out]}, attrs))
        return out

    def keep(self, op: OpDesc) -> None:
        self._block.ops.append(op)


def _ends(op: OpDesc) -> tuple[str, str]:
    return op.inputs["X"][0], op.outputs["Out"][0]


def _rename(op_type: str) -> Callable[[Rewriter, OpDesc], None]:
    return lambda _, op: setattr(op, "type", op_type)


def _relu6(to: Rewriter, op: OpDesc) -> None:
    x, out = _ends(op)
    if op.attrs.get("threshold", 6) != 6:
        to.add("clip", {"X": x}, out, min=0.0, max=op.attrs["threshold"])


def _hard_swish(to: Rewriter, op: OpDesc) -> None:
    x, out = _ends(op)
    threshold, scale, offset = op.attrs.get("threshold", 6), op.attrs.get("scale", 6), op.attrs.get("offset", 3)
    if (threshold, scale, offset) != (6, 6, 3):
        gate = to.add("clip", {"X": to.add("scale", {"X": x}, bias=offset)}, min=0.0, max=threshold)
        to.add("scale", {"X": to.add("elementwise_mul", {"X": x, "Y": gate})}, out, scale=1 / scale)


def _swish(to: Rewriter, op: OpDesc) -> None:
    x, out = _ends(op)
    if op.attrs.get("beta", 1) != 1:
        gate = to.add("sigmoid", {"X": to.add("scale", {"X": x}, scale=op.attrs["beta"])})
        to.add("elementwise_mul", {"X": x, "Y": gate}, out)


def _round(to: Rewriter, op: OpDesc) -> None:
    x, out = _ends(op)
    to_even, decimals = op.attrs.pop("half_to_even", False), op.attrs.get("decimals", 0)
    if not to_even and not decimals:
        return
    there, back = ("elementwise_mul", "elementwise_div")[:: 1 if decimals > 0 else -1]
    if decimals:
        power = to.add("fill_any_like", {"X": x}, value=10.0 ** abs(decimals))
        x = to.add(there, {"X": x, "Y": power})
    result = to.variable("round", x) if decimals else out
    nearest = to.add("round", {"X": x}, "" if to_even else result)
    if to_even:
        distance = to.add("abs", {"X": to.add("elementwise_sub", {"X": x, "Y": nearest})})
        half = to.add("fill_any_like", {"X": x}, value=0.5)
        is_tie = to.add("greater_equal", {"X": distance, "Y": half}, to.variable("tie", x, bool))
        even = to.add("scale", {"X": to.add("round", {"X": to.add("scale", {"X": x}, scale=0.5)})}, scale=2.0)
        to.add("where", {"Condition": is_tie, "X": even, "Y": nearest}, result)
    if decimals:
        to.add(back, {"X": result, "Y": power}, out)


def _floordiv(to: Rewriter, op: OpDesc) -> None:
    """Rounding toward zero is rounding the magnitude down."""
    if op.attrs.pop("round_down", True):
        return
    (out,), axis = op.outputs["Out"], op.attrs.get("axis", -1)
    size, sign = (
        to.add(combine, {s: to.add(part, {"X": op.inputs[s][0]}) for s in "XY"}, to.variable(part, out), axis=axis)
        for part, combine in (("abs", "elementwise_floordiv"), ("sign", "elementwise_mul"))
    )
    to.add("elementwise_mul", {"X": size, "Y": sign}, out)


def _masked_fill(to: Rewriter, op: OpDesc) -> None:
    """2.6's `where` does not broadcast."""
    (x, out), flag = _ends(op), code_of(bool)
    nowhere = to.add("fill_any_like", {"X": x}, to.variable("mask", x, bool), value=0.0, dtype=flag)
    mask = to.add("logical_or", {"X": nowhere, "Y": op.inputs["Mask"][0]}, to.variable("mask", out, bool))
    shape = to.add("shape", {"Input": mask}, to.variable("shape"))
    kept, filled = (
        to.add("expand_v2", {"X": name, "Shape": shape}, to.variable("expanded", out))
        for name in (x, op.inputs["Value"][0])
    )
    to.add("where", {"Condition": mask, "X": filled, "Y": kept}, out)


def _one_hot(to: Rewriter, op: OpDesc) -> None:
    """Fluid's form replaces a last axis of size 1."""
    (out,), op.type = op.outputs["Out"], "one_hot_v2"
    op.outputs["Out"] = [to.variable(op.type)]
    to.keep(op)
    to.add("squeeze2", {"X": op.outputs["Out"][0]}, out, axes=[-2])


def _batch_norm(_: Rewriter, op: OpDesc) -> None:
    for slot in ("Mean", "Variance"):
        op.outputs[f"{slot}Out"] = op.input(slot)


def _matmul(to: Rewriter, op: OpDesc) -> None:
    """A pass of 2.6 crashes on a matmul_v2 unless an operand has a declared rank, and those from a .nb have none."""
    if any(to.var(name).shape is not None for name in op.input_names):
        return
    for name in op.input_names:
        if rank := to.evident_ranks.get(name):
            to.var(name).shape = (-1,) * rank
            return
    op.type = "matmul"
    op.attrs = {"transpose_X": op.attrs.get("trans_x", False), "transpose_Y": op.attrs.get("trans_y", False)}


def _note_rank(to: Rewriter, op: OpDesc) -> None:
    if op.input_names == op.input("X"):
        to.evident_ranks[op.outputs["Out"][0]] = len(op.attrs.get("axis" if op.type == "transpose2" else "shape", ()))


def _clip(_: Rewriter, op: OpDesc) -> None:
    """2.6 wants the attributes even where tensors override them, here and in the rules below."""
    limit = float(np.finfo(np.float32).max)
    op.attrs = {"min": -limit, "max": limit} | op.attrs


def _pad3d(_: Rewriter, op: OpDesc) -> None:
    op.attrs.setdefault("paddings", [0] * 6)


def _split(_: Rewriter, op: OpDesc) -> None:
    if sections := op.input("SectionsTensorList"):
        op.attrs["sections"] = op.attrs.get("sections") or [-1] * len(sections)


def _slice(_: Rewriter, op: OpDesc) -> None:
    count, limit = len(op.attrs.get("axes", ())), np.iinfo(np.int32).max
    names = ("starts", "ends", "strides") if op.type == "strided_slice" else ("starts", "ends")
    if not all(op.attrs.get(name) for name in (*names, "infer_flags")):
        # A flag of -1 keeps 2.6 from working out a size from these attributes.
        from_tensors = any(variables for slot, variables in op.inputs.items() if slot != "Input")
        op.attrs["infer_flags"] = [-1 if from_tensors else 1] * count
    for name in names:
        # Bounds have 32 bits in 2.6. No axis is that long, so a larger one only says "to the end".
        op.attrs[name] = [min(max(bound, -limit - 1), limit) for bound in op.attrs.get(name) or [-1] * count]


def _pad2d(to: Rewriter, op: OpDesc) -> None:
    """Only oneDNN has it in 2.6."""
    if op.input("Paddings"):
        return
    (x, out), (top, bottom, left, right) = _ends(op), op.attrs.get("paddings", [0] * 4)
    layout, mode = op.attrs.get("data_format", "NCHW").replace("H", "DH"), op.attrs.get("mode", "constant")
    volume = to.add("unsqueeze2", {"X": x}, to.variable("volume"), axes=[layout.index("D")])
    attrs = {"data_format": layout, "mode": mode.replace("edge", "replicate"), "value": op.attrs.get("pad_value", 0.0)}
    padded = to.add("pad3d", {"X": volume}, paddings=[left, right, top, bottom, 0, 0], **attrs)
    to.add("squeeze2", {"X": padded}, out, axes=[layout.index("D")])


def _fill_constant(_: Rewriter, op: OpDesc) -> None:
    if not op.attrs.get("str_value"):
        op.attrs |= fill_attrs(op.attrs.get("value", 0.0))


def _assign_value(_: Rewriter, op: OpDesc) -> None:
    if values := op.attrs.pop("values", None):
        dtype = dtype_of(op.attrs["dtype"])
        if dtype not in VALUES_ATTRS:
            raise Error(f"Paddle 2.6 has no equivalent for: assign_value of {dtype}")
        op.attrs |= listed_values(values, dtype)


def _set_value(_: Rewriter, op: OpDesc) -> None:
    for name in (*VALUES_ATTRS.values(), "fp16_values"):
        if values := op.attrs.pop(name, None):
            op.attrs["values"] = values


_RULES: dict[str, Callable[[Rewriter, OpDesc], None]] = {
    **{name: _rename(f"{name}2") for name in ("flatten", "squeeze", "transpose", "unsqueeze")},
    "assign_value": _assign_value,
    "batch_norm": _batch_norm,
    "clip": _clip,
    "elementwise_floordiv": _floordiv,
    "fill_constant": _fill_constant,
    "hard_swish": _hard_swish,
    "masked_fill": _masked_fill,
    "matmul_v2": _matmul,
    "one_hot": _one_hot,
    "pad2d": _pad2d,
    "pad3d": _pad3d,
    "relu6": _relu6,
    "reshape2": _note_rank,
    "rnn_memory_helper": _rename("assign"),
    "round": _round,
    "set_value": _set_value,
    "slice": _slice,
    "split": _split,
    "strided_slice": _slice,
    "swish": _swish,
    "transpose2": _note_rank,
}
