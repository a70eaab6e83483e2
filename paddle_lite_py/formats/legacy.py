"""Turn differences between Paddle's generations into attributes, so that operators need not know a file's age."""

from ..framework import BlockDesc, OpDesc, ProgramDesc, VarDesc
from ..framework.dtypes import code_of

_PADDLE_2_5 = 2_005_000

_MAY_GIVE_SCALARS = frozenset(
    {
        *("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod", "reduce_all", "reduce_any"),
        *("reduce_amax", "reduce_amin", "mean", "logsumexp", "p_norm", "frobenius_norm", "arg_max", "arg_min"),
        *("squeeze", "squeeze2", "slice", "strided_slice", "unstack", "unbind", "gather_nd"),
        *("matmul", "matmul_v2", "dot", "size", "is_empty", "trace", "dist", "einsum", "kthvalue", "mode"),
        *("allclose", "equal_all", "nanmedian", "determinant"),
    }
)


def mark_old_meanings(program: ProgramDesc) -> None:
    """Development builds write version 0, so wherever it can, the declaration of the result decides."""
    if program.version >= _PADDLE_2_5:
        return
    declared = {var.name: var for block in program.blocks for var in block.vars}
    for op in (op for block in program.blocks for op in block.ops):
        if op.type == "determinant" and program.version > 0:
            _declare_determinant(op, declared)
        if op.type in _MAY_GIVE_SCALARS:
            results = [declared.get(name) or VarDesc(name) for name in op.output_names]
            # Before 2.5, Paddle gave shape [1] where it now gives a 0-d tensor.
            if any(var.shape in ((1,), None) for var in results):
                op.attrs["scalar_as_vector"] = True
            # A sum of int32 is now int64.
            if op.type == "reduce_sum" and any(var.dtype == "int32" for var in results):
                op.attrs["out_dtype"] = code_of("int32")
        elif op.type == "elementwise_floordiv" and program.version > 0:
            op.attrs["round_down"] = False
    # Only for `dot` is the declaration evidence enough.
    column_makers = ("dot", "slogdeterminant") if program.version > 0 else ("dot",)
    for block in program.blocks:
        _restore_columns(block, declared, column_makers)


def _declare_determinant(op: OpDesc, declared: dict[str, VarDesc]) -> None:
    """Before 2.5, the result was declared with the shape of the matrices."""
    for name, result in zip(op.input("Input"), op.output("Out"), strict=False):
        shape = declared[name].shape if name in declared else None
        if shape and result in declared and declared[result].shape == shape:
            declared[result].shape = shape[:-2] or (1,)


def _restore_columns(block: BlockDesc, declared: dict[str, VarDesc], op_types: tuple[str, ...]) -> None:
    """Before 2.5, `dot` of two matrices and `slogdeterminant` of one gave a column where they now give a vector."""
    ops = []
    for op in block.ops:
        ops.append(op)
        if op.type not in op_types or len(op.output_names) != 1:
            continue
        ends = [declared.get(name) or VarDesc(name) for name in op.input_names + op.output_names]
        if any(len(var.shape or ()) != 2 for var in ends):
            continue
        column = ends[-1]
        vector = VarDesc(f"{column.name}.vector", (-1,), column.dtype, lod_level=column.lod_level)
        while vector.name in declared:
            vector.name += "_"
        declared[vector.name] = vector
        block.vars.append(vector)
        op.outputs["Out"] = [vector.name]
        ops.append(OpDesc("unsqueeze2", {"X": [vector.name]}, {"Out": [column.name]}, {"axes": [1]}))
    block.ops = ops
