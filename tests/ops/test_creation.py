import numpy as np

import paddle_lite_py as pl
from examples import gives, refuses

BATCH = np.zeros((3, 5))

test_values = gives(
    ("fill_constant", {}, {"shape": [2], "value": 1.5}, [1.5, 1.5]),
    ("fill_constant", {}, {"shape": [], "dtype": 3, "value": 1e18, "str_value": str(10**18 + 1)}, 10**18 + 1),
    ("fill_constant", {}, {"shape": [], "dtype": 3, "value": 2.0**63}, 2**63 - 1),
    ("fill_constant", {}, {"shape": [1], "str_value": "-inf"}, [-np.inf]),
    (
        "fill_constant",
        {"ValueTensor": [2.0], "ShapeTensorList": ([1], 2)},
        {"dtype": 0, "str_value": "0"},
        [[True] * 2],
    ),
    ("fill_constant_batch_size_like", {"Input": BATCH}, {"shape": [1, -1], "output_dim_idx": 1}, [[0.0] * 3]),
    ("fill_constant_batch_size_like", {"Input": pl.LoDTensor(BATCH, [[0, 1, 3]])}, {"shape": [-1]}, [0.0] * 2),
    ("fill_any_like", {"X": [1, 2]}, {"value": 3.7, "dtype": -1}, [3, 3]),
    ("fill_any_like", {"X": [1]}, {"value": 3.5, "dtype": 5}, [3.5]),
    ("fill_any", {"X": [1]}, {"value_float": 1.0, "value_int": 4}, [4]),
    ("fill_zeros_like", {"X": [True]}, {}, [False]),
    ("fill_zeros_like2", {"X": [2.0]}, {"dtype": 5}, [0.0]),
    ("assign_value", {}, {"shape": [2, 1], "dtype": 0, "fp32_values": [], "bool_values": [1, 0]}, [[True], [False]]),
    ("assign_value", {}, {"shape": [], "dtype": 3, "values": [2**60 + 1]}, 2**60 + 1),
    ("empty", {"ShapeTensor": [2]}, {"dtype": 3}, [0, 0]),
    ("eye", {}, {"num_rows": 2, "num_columns": -1}, [[1.0, 0], [0, 1]]),
    ("eye", {"@num_columns": [3]}, {"num_rows": 1, "dtype": 3}, [[1, 0, 0]]),
    ("range", {"Start": [5], "End": [0], "Step": [-2]}, {}, [5, 3, 1]),
    ("range", {"Start": [0.0], "End": [1.0], "Step": [0.4]}, {}, [0, 0.4, 0.8]),
    ("range", {"Start": [1.0], "End": [1.0], "Step": [0.4]}, {}, np.float32([])),
    ("linspace", {"Start": [0.0], "Stop": [1.0], "Num": [3]}, {"dtype": 5}, [0, 0.5, 1]),
    ("linspace", {"Start": [0], "Stop": [-5], "Num": [3]}, {"dtype": 3}, [0, -2, -5]),
    ("logspace", {"Start": [0.0], "Stop": [2.0], "Num": [3], "Base": [3.0]}, {"dtype": 5}, [1.0, 3, 9]),
    ("size", {"Input": BATCH}, {}, 15),
    ("is_empty", {"X": BATCH[:0]}, {}, True),
)

test_errors = refuses(
    ("fill_constant", {}, {"shape": [-1, 2]}, r"shape \[-1, 2\]"),
    ("assign_value", {}, {"shape": [3], "dtype": 5, "fp32_values": [1.0]}, "size 1"),
    ("range", {"Start": [0], "End": [1], "Step": [0]}, {}, "step is 0"),
)
