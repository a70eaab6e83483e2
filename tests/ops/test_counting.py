import numpy as np

from examples import gives, refuses

X = {"X": [5, 2, 2, 5, 1]}
ROWS = {"X": [[1, 2], [1, 2], [0, 9]]}
SEGMENTS = {"X": [[1.0], [3], [5]], "SegmentIds": [0, 0, 2]}

test_values = gives(
    ("unique", X, {"dtype": 2}, {"Out": [5, 2, 1], "Index": np.int32([0, 1, 1, 0, 2])}),
    ("unique", X, {"is_sorted": True}, {"Indices": [4, 1, 0], "Index": [2, 1, 1, 2, 0], "Counts": [1, 2, 2]}),
    ("unique", ROWS, {"is_sorted": True, "axis": [0]}, {"Out": [[0, 9], [1, 2]], "Index": [1, 1, 0]}),
    ("unique_with_counts", X, {"dtype": 3}, {"Out": [5, 2, 1], "Count": [2, 2, 1]}),
    ("unique_consecutive", X, {"dtype": 3}, {"Out": [5, 2, 5, 1], "Index": [0, 1, 1, 2, 3], "Counts": [1, 2, 1, 1]}),
    ("unique_consecutive", ROWS, {"axis": [0]}, [[1, 2], [0, 9]]),
    ("unique_consecutive", {"X": np.zeros(0)}, {}, np.zeros(0)),
    ("bincount", X, {"minlength": 7}, [0, 1, 2, 0, 0, 2, 0]),
    ("bincount", {"X": [1, 1], "Weights": [0.5, 2]}, {}, [0, 2.5]),
    ("bincount", {"X": [1, 1], "Weights": [3, 2]}, {}, np.float64([0, 5])),
    ("histogram", X, {"bins": 2}, [3, 2]),
    ("histogram", X, {"bins": 2, "min": 0, "max": 4, "density": True}, [1 / 6, 1 / 3]),
    ("segment_pool", SEGMENTS, {"pooltype": "MEAN"}, [[2.0], [0], [5]]),
    ("segment_pool", SEGMENTS, {"pooltype": "MAX"}, [[3.0], [0], [5]]),
)

test_errors = refuses(
    ("bincount", {"X": [-1]}, {}, "negative"),
    ("histogram", {"X": [np.inf, 0]}, {}, "not finite"),
    ("segment_pool", {**SEGMENTS, "SegmentIds": [1, 0, 2]}, {}, "in order"),
)
