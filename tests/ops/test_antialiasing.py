import numpy as np

from examples import gives, refuses

RAMP = np.float32([[[[0, 8, 16, 24]]]])

test_values = gives(
    # Halving weighs the pixels in reach by 3, 3 and 1.
    ("interp_antialias", {"X": RAMP}, {"out_h": 1, "out_w": 2}, [[[[40 / 7, 128 / 7]]]]),
    ("interp_antialias", {"X": RAMP}, {"scale": [1.0, 0.5]}, [[[[40 / 7, 128 / 7]]]]),
    ("interp_antialias", {"X": RAMP, "OutSize": [1, 4]}, {"interp_method": "bicubic"}, RAMP),
)

test_errors = refuses(
    ("interp_antialias", {"X": RAMP}, {"out_h": 0, "out_w": 2}, "two positive numbers"),
    ("interp_antialias", {"X": RAMP}, {"out_h": 1, "out_w": 2, "interp_method": "nearest"}, "interp_method"),
)
