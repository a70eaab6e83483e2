"""Paddle 2.6 and Paddle 3 read the end of a backward slice differently. The answers are each version's own."""

import numpy as np

from examples import gives

X = {"Input": [0, 1, 2, 3]}
BACKWARD = {"axes": [0], "starts": [3], "strides": [-1]}

test_ends = gives(
    ("strided_slice", X, {**BACKWARD, "ends": [-1]}, [3, 2, 1, 0]),
    ("strided_slice", X, {**BACKWARD, "ends": [-5]}, [3, 2, 1]),
    ("strided_slice", X, {**BACKWARD, "ends": [-5], "python_bounds": True}, [3, 2, 1, 0]),
    ("strided_slice", X, {**BACKWARD, "ends": [-1], "python_bounds": True}, np.int64([])),
)
