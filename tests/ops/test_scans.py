import numpy as np

from examples import gives

X = {"X": [[1, 2, 3], [4, 5, 6]]}

test_values = gives(
    ("cumsum", X, {}, [[1, 3, 6], [4, 9, 15]]),
    ("cumsum", X, {"flatten": True}, [1, 3, 6, 10, 15, 21]),
    ("cumsum", X, {"exclusive": True, "reverse": True}, [[5, 3, 0], [11, 6, 0]]),
    ("cumsum", {**X, "@axis": [0]}, {}, [[1, 2, 3], [5, 7, 9]]),
    ("cumsum", {"X": np.int32(4)}, {}, np.int32(4)),
    ("cumsum", {"X": np.zeros((2, 0))}, {"exclusive": True}, np.zeros((2, 0))),
    ("cumprod", X, {"dim": 0}, [[1, 2, 3], [4, 10, 18]]),
    ("cumprod", X, {"dim": 1, "exclusive": True}, [[1, 1, 2], [1, 4, 20]]),
    ("logcumsumexp", {"X": [0.0, 0, 0]}, {"exclusive": True}, [float(np.finfo("f").min), 0, np.log(2)]),
    ("cummax", {"x": [1, 3, 2, 3]}, {}, {"out": [1, 3, 3, 3], "indices": [0, 1, 1, 3]}),
    ("cummin", {"x": [[2], [1], [5]]}, {"axis": 0, "dtype": 2}, {"indices": np.int32([[0], [1], [1]])}),
)
