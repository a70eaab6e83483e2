import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Builder, noise

import paddle_lite_py as pl


def run(equation, arrays, constant=()):
    """The result, and the operators that gave it. Operands at the positions in `constant` are weights."""
    net = Builder()
    feeds = {f"x{at}": array for at, array in enumerate(arrays) if at not in constant}
    operands = [array if at in constant else net.input(f"x{at}", [-1] * array.ndim) for at, array in enumerate(arrays)]
    program = net.program(net.op("einsum", {"Operands": operands}, equation=equation))
    (result,) = pl.Predictor(program).run(feeds)
    return np.asarray(result), {op.type for op in program.optimize_program.blocks[0].ops}


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(2, 3), (3, 4)]),
        ("ij,jk", [(2, 3), (3, 4)]),
        ("bhwc,hkc->bhwk", [(2, 3, 4, 5), (3, 6, 5)]),
        ("bhwc,wkc->bhwk", [(2, 3, 4, 5), (4, 6, 5)]),
        ("bhwc,hkc->bhwk", [(2, 1, 4, 5), (3, 6, 5)]),
        ("bhwc,hkc->bhwk", [(0, 3, 0, 5), (3, 6, 5)]),
        ("abcd,dcef->feba", [(2, 3, 4, 5), (5, 4, 2, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 4)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ij,jk->ik", [(2, 3), (1, 4)]),
        ("i,j->ij", [(2,), (3,)]),
        ("ij,ij->i", [(2, 3), (2, 3)]),
        ("ij,ij->ji", [(2, 3), (2, 3)]),
        ("ijx,jky->k", [(2, 3, 2), (3, 4, 5)]),
        (",ij->ji", [(), (2, 3)]),
        ("...ij, ...jk -> ...ik", [(5, 1, 2, 3), (4, 3, 2)]),
        ("ijk->kji", [(2, 3, 4)]),
        ("ijk->ki", [(2, 3, 4)]),
        ("ba", [(2, 3)]),
        ("ij->ij", [(2, 3)]),
    ],
)
def test_einsum_is_rewritten_for_any_sizes(equation, shapes):
    arrays = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    for constant in [(), (1,)]:
        result, types = run(equation, arrays, constant)
        assert_allclose(result, np.einsum(equation, *arrays), rtol=1e-5, atol=1e-5, strict=True)
        assert "einsum" not in types


@pytest.mark.parametrize(("equation", "shapes"), [("ii->i", [(3, 3)]), ("ij,jk,kl->il", [(2, 3), (3, 4), (4, 2)])])
def test_other_equations_stay(equation, shapes):
    arrays = [noise(*shape) for shape in shapes]
    result, types = run(equation, arrays)
    assert_allclose(result, np.einsum(equation, *arrays), rtol=1e-5, atol=1e-5)
    assert "einsum" in types


@pytest.mark.parametrize("equation", ["ij,jk->iz", "ijk,jk->ik", "i.,jk->ik", "ij->ij"])
def test_a_faulty_equation_is_refused(equation):
    with pytest.raises(pl.Error, match="einsum"):
        run(equation, [noise(2, 3), noise(3, 4)])


@pytest.mark.parametrize("constant", [(), (0,), (1,)])
def test_sizes_that_only_fit_when_flattened_are_refused(constant):
    with pytest.raises(pl.Error, match="cannot be broadcast"):
        run("iab,abk->ik", [noise(4, 2, 3), noise(3, 2, 4)], constant)
