import numpy as np
import pytest

import paddle_lite_py as pl


def run_on_array(op_type, outputs, **attrs):
    scope = pl.Scope()
    scope.var("array").get_lod_tensor_array().extend(pl.LoDTensor([value]) for value in (10, 20, 30))
    pl.ops.create(pl.OpDesc(op_type, {"X": ["array"]}, {slot: [slot] for slot in outputs}, attrs), scope).run()
    return scope.find_var


def numbers_in(variable):
    return [np.asarray(tensor).item() for tensor in variable.get_lod_tensor_array()]


def test_array_pop():
    find = run_on_array("array_pop", ["Out", "Rest"], index=1)
    assert (np.asarray(find("Out").get_tensor()).tolist(), numbers_in(find("Rest"))) == ([20], [10, 30])
    with pytest.raises(pl.Error, match="index 3 is out of range"):
        run_on_array("array_pop", ["Out", "Rest"], index=3)


def test_slice_array():
    assert numbers_in(run_on_array("slice_array", ["Out"], starts=[-2], ends=[9])("Out")) == [20, 30]
