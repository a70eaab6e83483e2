import numpy as np

from examples import gives, refuses

X = {"X": [[3.0, -4], [0, 12]]}

test_values = gives(
    ("p_norm", X, {}, [5.0, 12]),
    ("p_norm", X, {"porder": 1.0, "axis": 0, "keepdim": True}, [[3.0, 16]]),
    ("p_norm", X, {"porder": 0.0}, [2.0, 1]),
    ("p_norm", X, {"porder": np.inf}, [4.0, 12]),
    ("p_norm", X, {"porder": -np.inf}, [3.0, 0]),
    ("p_norm", X, {"asvector": True}, 13.0),
    ("p_norm", {"X": -2.0}, {}, 2.0),
    ("frobenius_norm", X, {"dim": [0, -1], "keep_dim": True}, [[13.0]]),
    ("dist", {**X, "Y": [3.0, 0]}, {"p": 1.0}, 19.0),
    ("l1_norm", X, {}, 19.0),
    ("squared_l2_norm", X, {}, [169.0]),
    ("norm", X, {"axis": 1}, {"Out": [[0.6, -0.8], [0, 1]], "Norm": [[5.0], [12]]}),
    ("clip_by_norm", X, {"max_norm": 6.5}, [[1.5, -2], [0, 6]]),
    ("renorm", X, {"p": 2.0, "axis": 0, "max_norm": 6.0}, [[3.0, -4], [0, 6]]),
    ("nanmedian", {"X": [[1, np.nan, 4], [9, 2, 3], [np.nan] * 3]}, {"axis": [1]}, [[2.5], [3], [np.nan]]),
    ("nanmedian", X, {"axis": [], "keepdim": False, "mode": "min"}, 0.0),
    ("mean", X, {}, 2.75),
    ("mean", X, {"scalar_as_vector": True}, [2.75]),
    ("logsumexp", {"X": [[1000.0, 1000], [-np.inf, -1000]]}, {"axis": [1]}, [1000 + np.log(2), -1000]),
    ("logsumexp", {"X": [[0.0, 0]]}, {"reduce_all": True, "keepdim": True}, [[np.log(2)]]),
    ("log_softmax", {"X": [[500.0], [500]]}, {"axis": 0}, [[-np.log(2)]] * 2),
    ("log_softmax", {"X": 3.0}, {}, 0.0),
)

test_errors = refuses(("p_norm", X, {"axis": 2}, "axis 2"), ("logsumexp", X, {"axis": [-3]}, "axis -3"))
