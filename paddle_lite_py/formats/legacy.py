"""Turn differences between Paddle's generations into attributes, so that operators need not know a file's age."""

from ..framework import ProgramDesc

_FIRST_VERSION_WITH_SCALARS = 2_005_000

_MAY_GIVE_SCALARS = frozenset(
    {
        *("reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod", "reduce_all", "reduce_any"),
        *("reduce_amax", "reduce_amin", "mean", "logsumexp", "p_norm", "frobenius_norm", "arg_max", "arg_min"),
        *("squeeze", "squeeze2", "slice", "strided_slice", "unstack", "unbind", "gather_nd"),
        *("matmul", "matmul_v2", "dot", "size", "is_empty", "trace", "dist", "einsum", "kthvalue", "mode"),
    }
)


def mark_vector_scalars(program: ProgramDesc) -> None:
    """Before 2.5, Paddle gave shape [1] where it now gives a 0-d tensor. Set `scalar_as_vector` on those operators.

    Development builds write version 0, so the declared shape of the result decides.
    """
    if program.version >= _FIRST_VERSION_WITH_SCALARS:
        return
    shapes = {var.name: var.shape for block in program.blocks for var in block.vars}
    for block in program.blocks:
        for op in block.ops:
            if op.type in _MAY_GIVE_SCALARS and any(shapes.get(name) in ((1,), None) for name in op.output_names):
                op.attrs["scalar_as_vector"] = True
