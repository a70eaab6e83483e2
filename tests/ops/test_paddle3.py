import numpy as np
import pytest

import paddle_lite_py as pl
from examples import gives, refuses

nan = np.nan
BYTES, COUNTS = np.int8([-8, 3, -8, 3]), np.int8([1, 1, 9, -1])
LOWER = {"axis": [1], "keepdim": False, "mode": "min"}
RAMP = np.float32([[[[0, 8, 16, 24]]]])

test_values = gives(
    ("masked_fill", {"X": [[1.0, 2], [3, 4]], "Mask": [True, False], "Value": 9.0}, {}, [[9.0, 2], [9, 4]]),
    ("copysign", {"X": [1.0, -2, 3], "Y": [-1.0, 5, -0.0]}, {}, [-1.0, 2, -3]),
    ("bitwise_left_shift", {"X": BYTES, "Y": COUNTS}, {}, np.int8([-16, 6, 0, 0])),
    ("bitwise_right_shift", {"X": BYTES, "Y": COUNTS}, {}, np.int8([-4, 1, -1, 0])),
    ("bitwise_right_shift", {"X": BYTES, "Y": COUNTS}, {"is_arithmetic": False}, np.int8([124, 1, 0, 0])),
    ("range_v2", {"Start": 1, "End": 5, "Step": 2}, {"dtype": 5}, [1.0, 3, 5]),
    ("median", {"X": [[4.0, 1], [2, 9]]}, {"keepdim": True}, [[3.0]]),
    ("median", {"X": [[4.0, 1, 2, 9], [1, nan, 2, 3]]}, LOWER, {"Out": [2, nan], "MedianIndex": [2, 1]}),
    (
        "median",
        {"X": [[3, nan, 1], [nan, nan, nan]]},
        {**LOWER, "ignore_nan": True},
        {"Out": [1, nan], "MedianIndex": [2, -1]},
    ),
    # Halving weighs the pixels in reach by 3, 3 and 1.
    ("interp_antialias", {"X": RAMP}, {"out_h": 1, "out_w": 2}, [[[[40 / 7, 128 / 7]]]]),
    ("interp_antialias", {"X": RAMP}, {"scale": [1.0, 0.5]}, [[[[40 / 7, 128 / 7]]]]),
    ("interp_antialias", {"X": RAMP, "OutSize": [1, 4]}, {"interp_method": "bicubic"}, RAMP),
)

test_errors = refuses(
    ("bitwise_left_shift", {"X": [1.0], "Y": [1.0]}, {}, "only integers"),
    ("range_v2", {"Start": 1, "End": 5, "Step": -1}, {"dtype": 5}, "do not lead"),
    ("interp_antialias", {"X": RAMP}, {"out_h": 0, "out_w": 2}, "two positive numbers"),
    ("interp_antialias", {"X": RAMP}, {"out_h": 1, "out_w": 2, "interp_method": "nearest"}, "interp_method"),
)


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
