import numpy as np
import pytest
from support import run_op

from examples import gives, refuses

X = {"X": [[3, 1, 3], [2, 5, 4]]}
NAN = float("nan")

test_values = gives(
    ("arg_max", X, {"axis": 1}, [0, 1]),
    ("arg_max", X, {"flatten": True, "dtype": 2}, np.int32(4)),
    ("arg_max", {"X": [NAN, 1, 3]}, {}, 2),
    ("arg_max", X, {"flatten": True, "keepdims": True}, [[4]]),
    ("arg_max", {"X": np.eye(300)[:, [0, 299]]}, {"axis": 0}, [0, 299]),
    ("arg_min", {"X": [[1, 2], [1, 0], [1, 0]]}, {"axis": 0}, [0, 1]),
    ("arg_max", {"X": 5}, {"keepdims": True}, [0]),
    ("arg_min", X, {"axis": 0, "keepdims": True, "dtype": -1}, [[1, 0, 0]]),
    ("argsort", X, {}, {"Out": [[1, 3, 3], [2, 4, 5]], "Indices": [[1, 0, 2], [0, 2, 1]]}),
    ("argsort", X, {"descending": True}, {"Indices": [[0, 2, 1], [1, 2, 0]]}),
    ("argsort", {"X": [1, NAN, 2]}, {"descending": True}, {"Indices": [1, 2, 0]}),
    ("top_k", X, {"k": 2}, {"Out": [[3, 3], [5, 4]], "Indices": [[0, 2], [1, 2]]}),
    ("top_k_v2", {**X, "K": [1]}, {"k": 2, "axis": 0, "largest": False}, {"Out": [[2, 1, 3]], "Indices": [[1, 0, 0]]}),
    ("top_k_v2", {"X": 7.0}, {}, {"Out": 7.0, "Indices": 0}),
    ("top_k_v2", X, {"k": 0}, np.zeros((2, 0), "int64")),
    ("kthvalue", X, {"k": 2}, {"Out": [3, 4], "Indices": [0, 2]}),
    ("mode", X, {"keepdim": True}, {"Out": [[3], [2]], "Indices": [[2], [0]]}),
    ("searchsorted", {"SortedSequence": [1, 3, 3], "Values": [[3], [9]]}, {}, [[1], [3]]),
    ("searchsorted", {"SortedSequence": [[1, 3], [5, 6]], "Values": [[3], [3]]}, {"right": True}, [[2], [0]]),
)

test_errors = refuses(
    ("top_k_v2", X, {"k": 4}, "k is 4"),
    ("kthvalue", X, {"k": 0}, "k is 0"),
    ("arg_max", {"X": np.zeros((2, 0))}, {"axis": 1}, "empty"),
    ("searchsorted", {"SortedSequence": [[1], [2]], "Values": [1]}, {}, "agree"),
)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("k", [1, 2, 30, 200])
@pytest.mark.parametrize("distinct_values", [5, 10**6])
def test_top_k_of_long_rows_breaks_ties_by_position(k, largest, distinct_values):
    x = np.random.default_rng(k).integers(0, distinct_values, (200, 3)).astype("float32")
    x[7, 0] = NAN if k == 2 else np.inf
    columns = np.nan_to_num(x, nan=np.inf).T.tolist()
    expected = [sorted(range(200), key=column.__getitem__, reverse=largest)[:k] for column in columns]
    assert run_op("top_k_v2", {"X": x}, "Indices", k=k, axis=0, largest=largest).T.tolist() == expected
