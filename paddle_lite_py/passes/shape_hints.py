"""Ranks, channel counts and float32 for variables that a file leaves undescribed, as far as rules need them."""

import numpy as np

from .._native.activation import ACTIVATION_TYPES
from ..framework import BlockDesc, OpDesc, VarDesc
from ..framework.errors import FAULTS
from .graph import Shape, Workspace, result_of
from .patterns import ARITHMETIC, CONVS, INTERPOLATIONS, MATMULS, TRANSPOSED_CONVS, is_global_pool, is_nchw

_SAME_SHAPE = {*ACTIVATION_TYPES, "scale", "dropout", "assign", "softmax", "batch_norm", "layer_norm", "prelu", "sum"}
_SAME_RANK = {"concat", "split", "transpose2", "transpose", "shuffle_channel", "pad2d"}


def fill_unknown_shapes(workspace: Workspace, block: BlockDesc) -> None:
    for op in block.ops:
        var = workspace.vars.get(result_of(op))
        sources = op.input("X") or op.input("Input")
        if var is None or var.kind != "lod_tensor" or not sources or (var.shape is not None and var.dtype is not None):
            continue
        source = workspace.vars.get(sources[0]) or VarDesc("")
        other = workspace.vars.get((op.input("Filter") or op.input("Y") or [""])[0]) or VarDesc("")
        try:
            shape = _shape_of_result(op, source.shape, other.shape)
        except FAULTS:
            # A malformed operator reports its own fault when it is built or run.
            continue
        if shape is not None:
            var.shape = shape if var.shape is None else var.shape
            var.dtype = source.dtype if var.dtype is None and source.dtype == np.float32 else var.dtype


def _shape_of_result(op: OpDesc, source: Shape | None, other: Shape | None) -> Shape | None:
    if op.type in CONVS + TRANSPOSED_CONVS and is_nchw(op) and other is not None and len(other) == 4:
        # A 1x1 filter leaves the single pixel of a squeeze-excite block as it is.
        single = source is not None and source[2:] == other[2:] == (1, 1) and not np.any(op.attrs.get("paddings"))
        return (-1, other[0] if op.type in CONVS else -1, *((1, 1) if single and op.type in CONVS else (-1, -1)))
    if op.type in ("reshape2", "reshape") and op.attrs.get("shape") and not op.input("Shape"):
        return (-1,) * len(op.input("ShapeTensor") or op.attrs["shape"])
    if source is None or op.type in _SAME_SHAPE or "quantize" in op.type:
        return source
    if op.type in ("pool2d", *INTERPOLATIONS) and is_nchw(op) and len(source) == 4:
        return (*source[:2], *((1, 1) if is_global_pool(op) else (-1, -1)))
    if op.type in ARITHMETIC and other is not None:
        if len(other) != len(source):
            return source if len(other) < len(source) else (-1,) * max(len(other), len(source))
        return tuple(b if a == 1 else a if b == 1 else max(a, b) for a, b in zip(source, other, strict=True))
    rank = _rank_of_result(op, len(source), None if other is None else len(other))
    return None if rank is None else (-1,) * rank


def _rank_of_result(op: OpDesc, rank: int, other: int | None) -> int | None:
    if op.type in _SAME_RANK:
        return rank
    if op.type in MATMULS and other is not None and min(rank, other) >= 2:
        return max(rank, other)
    if op.type == "fc":
        rows = op.attrs.get("in_num_col_dims", 1)
        return rows + 1 if rows > 0 else rank
    if op.type == "slice":
        return rank - len(op.attrs.get("decrease_axis", ())) or None
    if op.type == "flatten_contiguous_range" and rank:
        return rank - op.attrs.get("stop_axis", 1) % rank + op.attrs.get("start_axis", 1) % rank
    return None
