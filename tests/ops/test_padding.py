import numpy as np

from examples import gives, refuses

M = [[1, 2, 3], [4, 5, 6]]
ROW = {"X": [[[[[1, 2, 3]]]]]}
SIDES = [2, 1, 0, 0, 0, 0]

test_values = gives(
    ("pad", {"X": [[1.0]]}, {"paddings": [1, 0, 0, 1], "pad_value": 0.5}, [[0.5, 0.5], [1, 0.5]]),
    ("pad2d", {"X": [[M]], "Paddings": [1, 0, 0, 0]}, {"mode": "edge"}, [[[M[0], *M]]]),
    ("pad2d", {"X": [[[[1, 2]]]]}, {"paddings": [0, 0, 1, 0], "data_format": "NHWC"}, [[[[0, 0], [1, 2]]]]),
    ("pad3d", ROW, {"paddings": SIDES, "value": 9.0}, [[[[[9, 9, 1, 2, 3, 9]]]]]),
    ("pad3d", ROW, {"paddings": SIDES, "mode": "reflect"}, [[[[[3, 2, 1, 2, 3, 2]]]]]),
    ("pad3d", ROW, {"paddings": SIDES, "mode": "replicate"}, [[[[[1, 1, 1, 2, 3, 3]]]]]),
    ("pad3d", ROW, {"paddings": SIDES, "mode": "circular"}, [[[[[2, 3, 1, 2, 3, 1]]]]]),
    ("pad3d", ROW, {"paddings": [-1, 1, 0, 0, 0, 0]}, [[[[[2, 3, 0]]]]]),
    ("pad3d", ROW, {"paddings": [0, 0, 0, 0, 1, 0], "data_format": "NDHWC"}, [[[[[0, 0, 0]]], [[[1, 2, 3]]]]]),
    ("pad_constant_like", {"X": M, "Y": [[7]]}, {"pad_value": 1.0}, [[7, 1, 1], [1, 1, 1]]),
    ("crop", {"X": M, "Y": np.zeros((1, 2))}, {"offsets": [1, 1]}, [[5, 6]]),
    ("crop_tensor", {"X": M, "Offsets": [0, 1], "ShapeTensor": ([1], [-1])}, {}, [[2, 3]]),
)

test_errors = refuses(
    ("pad", {"X": M}, {"paddings": [1, 1]}, "4 paddings"),
    ("pad3d", ROW, {"paddings": [3, 0, 0, 0, 0, 0], "mode": "reflect"}, "narrower"),
    ("pad3d", ROW, {"paddings": [-2, -2, 0, 0, 0, 0]}, "whole axis"),
    ("pad3d", ROW, {"paddings": SIDES, "mode": "mirror"}, "mirror"),
    ("pad_constant_like", {"X": [1], "Y": [1, 2]}, {}, "fit inside"),
    ("crop_tensor", {"X": M}, {"offsets": [0, 2], "shape": [1, 2]}, "does not fit"),
)
