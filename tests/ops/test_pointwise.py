import numpy as np

from examples import gives, refuses

NAN = float("nan")

test_values = gives(
    ("atan2", {"X1": [1.0, 0.0], "X2": [1.0, -1.0]}, {}, [np.pi / 4, np.pi]),
    ("atan2", {"X1": [1], "X2": [0]}, {}, np.float64([np.pi / 2])),
    ("axpy", {"Scale": [[2.0, 3]], "X": [[[[1.0, 2]], [[3, 4]]]], "Bias": [1.0]}, {}, [[[[3.0, 5]], [[10, 13]]]]),
    ("elementwise_fmax", {"X": [NAN, 1, 5], "Y": [2.0]}, {}, [2.0, 2, 5]),
    ("elementwise_fmin", {"X": [NAN, 1, 5], "Y": [2.0]}, {}, [2.0, 1, 2]),
    ("elementwise_heaviside", {"X": [-3, 0, 4], "Y": [7]}, {}, [0, 7, 1]),
    ("equal_all", {"X": [1, 1], "Y": [1, 1]}, {}, True),
    ("equal_all", {"X": [1, 1], "Y": [1]}, {}, False),
    ("lerp", {"X": [0.0, 4], "Y": [8.0], "Weight": 0.25}, {}, [2.0, 5]),
    ("minus", {"X": [3.0], "Y": [1.0]}, {}, [2.0]),
    ("nextafter", {"x": [2.0**24], "y": [1e9]}, {}, {"out": [2.0**24 + 2]}),
    ("where", {"Condition": [True, False], "X": [1, 2], "Y": [3, 4]}, {}, [1, 4]),
    ("complex", {"X": [1.0, 2], "Y": [3.0]}, {}, [1 + 3j, 2 + 3j]),
    ("as_complex", {"X": [[1.0, 2]]}, {}, [1 + 2j]),
    ("as_real", {"X": [1 + 2j]}, {}, [[1.0, 2]]),
    ("isclose", {"Input": [1.0, 1, NAN], "Other": [1.05, 2, NAN]}, {"rtol": "0.1"}, [True, False, False]),
    ("allclose", {"Input": [1.0, NAN], "Other": [2.0, NAN], "Atol": [1.5]}, {"equal_nan": True}, True),
    ("label_smooth", {"X": [[1.0, 0]]}, {"epsilon": 0.2}, [[0.9, 0.1]]),
    ("label_smooth", {"X": [[1.0, 0]], "PriorDist": [[0.0, 1]]}, {"epsilon": 0.2}, [[0.8, 0.2]]),
    ("shard_index", {"X": [[1], [16]]}, {"index_num": 19, "nshards": 2, "shard_id": 1}, [[-1], [6]]),
)

test_errors = refuses(
    ("as_complex", {"X": [1.0, 2, 3]}, {}, "pairs"),
    ("shard_index", {"X": [[19]]}, {"index_num": 19, "nshards": 2, "shard_id": 1}, "outside the table"),
    ("where", {"Condition": [True, False], "X": [1, 2, 3], "Y": [3]}, {}, "broadcast"),
)
