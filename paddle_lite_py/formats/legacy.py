"""Turn differences between Paddle's generations into attributes, so that operators need not know a file's age."""

from ..framework import ProgramDesc, VarDesc
from ..framework.dtypes import code_of

_PADDLE_2 = 2_000_000
_FIRST_VERSION_WITH_SCALARS = 2_005_000

_MAY_GIVE_SCALARS = frozenset(
    {
        *("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod", "reduce_all", "reduce_any"),
        *("reduce_amax", "reduce_amin", "mean", "logsumexp", "p_norm", "frobenius_norm", "arg_max", "arg_min"),
        *("squeeze", "squeeze2", "slice", "strided_slice", "unstack", "unbind", "gather_nd"),
        *("matmul", "matmul_v2", "dot", "size", "is_empty", "trace", "dist", "einsum", "kthvalue", "mode"),
    }
)


def mark_old_meanings(program: ProgramDesc) -> None:
    """Development builds write version 0, so wherever it can, the declaration of the result decides."""
    if program.version >= _FIRST_VERSION_WITH_SCALARS:
        return
    declared = {var.name: var for block in program.blocks for var in block.vars}
    for op in (op for block in program.blocks for op in block.ops):
        if op.type in _MAY_GIVE_SCALARS:
            results = [declared.get(name) or VarDesc(name) for name in op.output_names]
            # Before 2.5, Paddle gave shape [1] where it now gives a 0-d tensor.
            if any(var.shape in ((1,), None) for var in results):
                op.attrs["scalar_as_vector"] = True
            # A sum of int32 is now int64.
            if op.type == "reduce_sum" and any(var.dtype == "int32" for var in results):
                op.attrs["out_dtype"] = code_of("int32")
        elif op.type == "elementwise_floordiv" and 0 < program.version < _PADDLE_2:
            op.attrs["round_down"] = False
