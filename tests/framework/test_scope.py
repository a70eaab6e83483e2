import numpy as np
import pytest

import paddle_lite_py as pl


def test_names_are_found_upward_and_created_here():
    parent = pl.Scope()
    child, outer = parent.new_scope(), parent.var("a")
    assert child.find_var("a") is parent.var("a") is outer
    assert child.var("a") is child.find_var("a") is not outer
    child.var("b")
    assert (parent.find_var("b"), child.local_var_names()) == (None, ["a", "b"])
    child.erase(["a", "absent"])
    assert child.find_var("a") is outer


def test_a_variable_holds_one_kind():
    variable = pl.Scope().var("a")
    assert variable.get_tensor() is variable.get_tensor()
    with pytest.raises(pl.Error, match="'a' holds a LoDTensor, not a list"):
        variable.get_lod_tensor_array()


def test_set_copies_and_sharing_does_not():
    source, copied, shared = np.zeros((2, 1)), pl.LoDTensor(), pl.LoDTensor()
    copied.set(source)
    shared.share_data_with(source)
    source += 1
    assert (np.asarray(copied).sum(), np.asarray(shared).sum(), shared.shape()) == (0, 2, [2, 1])
    assert not np.shares_memory(np.array(shared), source)


def test_an_empty_tensor_says_so():
    assert repr(pl.LoDTensor()) == "<LoDTensor: empty>"
    with pytest.raises(pl.Error, match="holds no data"):
        np.asarray(pl.LoDTensor())


@pytest.mark.parametrize("lod", [[[0, 2], [0, 1, 3]], np.array([[0, 1, 3]])])
def test_lod_is_held_as_a_copy(lod):
    tensor, expected = pl.LoDTensor(np.zeros(3, "int8"), lod), [list(map(int, level)) for level in lod]
    tensor.lod()[0][1] = lod[0][1] = 9
    assert repr(tensor) == f"<LoDTensor int8[3] lod={expected}>"


@pytest.mark.parametrize(
    ("lod", "message"),
    [
        ([0, 2], "list of lists"),
        ([[0, 1.5]], "integer offsets"),
        ([[2, 3]], "start at 0"),
        ([[0, 3, 2]], "never decrease"),
        ([[0, 3], [0, 1, 2]], "has 2 sequences"),
    ],
)
def test_a_bad_lod_is_refused_and_the_old_one_stays(lod, message):
    tensor = pl.LoDTensor(np.zeros(2), [[0, 2]])
    with pytest.raises(pl.Error, match=message):
        tensor.set_lod(lod)
    assert tensor.lod() == [[0, 2]]
