import numpy as np

import paddle_lite_py as pl
from examples import gives, refuses

M = [[1, 2, 3], [4, 5, 6]]

test_values = gives(
    ("tile", {"X": [1, 2]}, {"repeat_times": [2, 2]}, [[1, 2, 1, 2]] * 2),
    ("tile", {"X": [[1], [2]], "RepeatTimes": [3]}, {"repeat_times": [-1]}, [[1, 1, 1], [2, 2, 2]]),
    ("tile", {"X": 7}, {"repeat_times": []}, 7),
    ("expand", {"X": M, "expand_times_tensor": ([2], [1])}, {}, M + M),
    ("expand_as", {"X": M, "target_tensor": np.zeros((4, 3))}, {}, M + M),
    ("expand_as_v2", {"X": [1, 2], "Y": np.zeros((3, 2))}, {"target_shape": [-1, 2]}, [[1, 2]] * 3),
    ("expand_as_v2", {"X": [1]}, {"target_shape": [2]}, [1, 1]),
    ("broadcast_tensors", {"X": ([[1], [2]], [3, 4])}, {}, {"Out": ([[1, 1], [2, 2]], [[3, 4], [3, 4]])}),
    ("meshgrid", {"X": ([1, 2], 3)}, {}, {"Out": ([[1], [2]], [[3], [3]])}),
    ("repeat_interleave", {"X": [1, 2]}, {"Repeats": 2}, [1, 1, 2, 2]),
    ("repeat_interleave", {"X": M, "RepeatsTensor": [2, 0, 1]}, {"dim": -1}, [[1, 1, 3], [4, 4, 6]]),
    ("roll", {"X": M}, {"shifts": [1]}, [[6, 1, 2], [3, 4, 5]]),
    ("roll", {"X": M, "ShiftsTensor": [1, -4]}, {"axis": [0, -1]}, [[5, 6, 4], [2, 3, 1]]),
    ("flip", {"X": M}, {"axis": [-1]}, [[3, 2, 1], [6, 5, 4]]),
    ("reverse", {"X": M}, {"axis": [0]}, M[::-1]),
    ("unbind", {"X": M}, {"axis": 1}, {"Out": ([1, 4], [2, 5], [3, 6])}),
    ("unstack", {"X": [1, 2]}, {}, {"Y": (1, 2)}),
)

test_errors = refuses(
    ("tile", {"X": M}, {"repeat_times": [-1]}, "negative"),
    ("expand_as", {"X": M, "target_tensor": np.zeros((3, 3))}, {}, "multiple"),
    ("roll", {"X": M}, {"shifts": [1], "axis": [0, 1]}, "1 shifts for 2 axes"),
    ("unbind", {"X": M}, {}, "1 variables for 2 results"),
)


def test_reverse_of_a_tensor_array():
    scope = pl.Scope()
    scope.var("x").get_lod_tensor_array().extend(pl.LoDTensor([value]) for value in (1, 2))
    pl.ops.Reverse({"X": ["x"]}, {"Out": ["y"]}, {"axis": [0]}, scope).run()
    assert [np.asarray(item).item() for item in scope.var("y").get_lod_tensor_array()] == [2, 1]
