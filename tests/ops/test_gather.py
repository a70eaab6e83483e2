import numpy as np

from examples import gives, refuses

M = [[1, 2, 3], [4, 5, 6]]

test_values = gives(
    ("gather", {"X": M, "Index": [[1], [1]]}, {}, [M[1], M[1]]),
    ("gather", {"X": M, "Index": -1, "Axis": [1]}, {}, [3, 6]),
    ("gather", {"X": M, "Index": np.int32([])}, {}, np.zeros((0, 3), "int64")),
    ("index_select", {"X": M, "Index": [2, 0]}, {"dim": -1}, [[3, 1], [6, 4]]),
    ("gather_nd", {"X": M, "Index": [[1, 2], [0, 0]]}, {}, [6, 1]),
    ("gather_nd", {"X": M, "Index": [1]}, {}, M[1]),
    ("gather_nd", {"X": M, "Index": np.zeros((2, 0), "int64")}, {}, [M, M]),
    ("index_sample", {"X": M, "Index": [[2, 2], [0, 1]]}, {}, [[3, 3], [4, 5]]),
    ("take_along_axis", {"Input": M, "Index": [[1, 0]]}, {"Axis": 0}, {"Result": [[4, 2]]}),
    ("masked_select", {"X": M, "Mask": [True, False, True]}, {}, {"Y": [1, 3, 4, 6]}),
    ("where_index", {"Condition": [[0.0, 2], [3, 0]]}, {}, [[0, 1], [1, 0]]),
    ("multiplex", {"X": ([[1], [2]], [[3], [4]]), "Ids": [[1], [0]]}, {}, [[3], [2]]),
    ("one_hot", {"X": [[1], [5]]}, {"depth": 2, "allow_out_of_range": True}, [[0.0, 1], [0, 0]]),
    ("one_hot_v2", {"X": [[1]], "depth_tensor": [3]}, {"depth": -1}, [[[0.0, 1, 0]]]),
)

test_errors = refuses(
    ("gather", {"X": M, "Index": [2]}, {}, "index 2 is out of bounds"),
    ("gather", {"X": M, "Index": [True, False]}, {}, "integers"),
    ("gather", {"X": M, "Index": [[0, 1]]}, {}, "shape"),
    ("gather_nd", {"X": M, "Index": [[0, -4]]}, {}, "index -4 is out of bounds"),
    ("take_along_axis", {"Input": M, "Index": [0]}, {"Axis": 0}, "rank 2"),
    ("one_hot_v2", {"X": [-1]}, {"depth": 2}, "index -1"),
)
