import numpy as np

from examples import gives

nan = np.nan
LOWER = {"axis": [1], "keepdim": False, "mode": "min"}

test_values = gives(
    ("median", {"X": [[4.0, 1], [2, 9]]}, {"keepdim": True}, [[3.0]]),
    ("median", {"X": [[4.0, 1, 2, 9], [1, nan, 2, 3]]}, LOWER, {"Out": [2, nan], "MedianIndex": [2, 1]}),
    (
        "median",
        {"X": [[3, nan, 1], [nan, nan, nan]]},
        {**LOWER, "ignore_nan": True},
        {"Out": [1, nan], "MedianIndex": [2, -1]},
    ),
)
