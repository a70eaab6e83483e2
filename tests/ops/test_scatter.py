import numpy as np

from examples import gives, refuses

M = [[1, 2, 3], [4, 5, 6]]
REPEATED = {"X": [1, 2, 3], "Ids": [2, 0, 2], "Updates": [10, 20, 30]}
PUT = {"Input": [[2, 2]], "Index": [[0, 0]], "Value": [[3, 7]]}
EVERY_OTHER = {"axes": [1], "starts": [0], "ends": [9], "steps": [2]}
COLUMN = {"axes": [1], "starts": [-1], "ends": [2**31 - 1], "steps": [1], "decrease_axes": [1]}

test_values = gives(
    ("scatter", REPEATED, {}, [20, 2, 30]),
    ("scatter", REPEATED, {"overwrite": False}, [20, 2, 40]),
    ("scatter", {"X": M, "Ids": 1, "Updates": [7, 8, 9]}, {}, [M[0], [7, 8, 9]]),
    ("scatter_nd_add", {"X": M, "Index": [[0, 1], [0, 1]], "Updates": [10, 20]}, {}, [[1, 32, 3], M[1]]),
    ("scatter_nd_add", {"X": [1], "Index": np.zeros((2, 0), "int64"), "Updates": [[10], [20]]}, {}, [31]),
    ("index_add", {"X": M, "Index": [0, 0], "AddValue": [[1, 1], [2, 2]]}, {"axis": 1}, [[3, 2, 3], [8, 5, 6]]),
    (
        "index_put",
        {"x": M, "indices": ([0, 0], [1, 1]), "value": [5]},
        {"accumulate": True},
        {"out": [[1, 12, 3], M[1]]},
    ),
    ("index_put", {"x": M, "indices": ([False, True],), "value": 0}, {}, {"out": [M[0], [0, 0, 0]]}),
    *(
        ("put_along_axis", PUT, {"Axis": 1, "Reduce": reduce, "Include_self": include}, {"Result": [[first, 2]]})
        for reduce, firsts in {
            "assign": (7, 7),
            "add": (12, 10),
            "mul": (42, 21),
            "mean": (4, 5),
            "amin": (2, 3),
        }.items()
        for include, first in zip((True, False), firsts, strict=True)
    ),
    ("fill_diagonal", {"X": M}, {"value": 0.0, "offset": 1}, [[1, 0, 3], [4, 5, 0]]),
    ("fill_diagonal", {"X": [[1, 1]] * 4}, {"wrap": True}, [[0, 1], [1, 0], [1, 1], [0, 1]]),
    ("set_value", {"Input": M}, {**EVERY_OTHER, "values": [0], "shape": [1]}, [[0, 2, 0], [0, 5, 0]]),
    ("set_value", {"Input": M}, {**COLUMN, "int64_values": [7, 8], "shape": [2]}, [[1, 2, 7], [4, 5, 8]]),
    ("set_value", {"Input": M, "ValueTensor": [[7], [8]]}, {**COLUMN, "none_axes": [1]}, [[1, 2, 7], [4, 5, 8]]),
    (
        "set_value",
        {"Input": M, "ValueTensor": [[[0]]], "StartsTensorList": ([1],)},
        EVERY_OTHER,
        [[1, 0, 3], [4, 0, 6]],
    ),
    (
        "set_value",
        {"Input": [1, 2, 3], "ValueTensor": [7, 8]},
        {"axes": [0], "starts": [2], "ends": [-9], "steps": [-2]},
        [8, 2, 7],
    ),
)

test_errors = refuses(
    ("scatter", {**REPEATED, "Ids": [3, 0, 0]}, {}, "index 3 is out of bounds"),
    ("put_along_axis", PUT, {"Axis": 1, "Reduce": "median"}, "median"),
    ("set_value", {"Input": M, "ValueTensor": [1, 2, 3]}, COLUMN, "broadcast"),
)
