import numpy as np

from examples import gives, refuses

BYTES, COUNTS = np.int8([-8, 3, -8, 3]), np.int8([1, 1, 9, -1])

test_values = gives(
    ("copysign", {"X": [1.0, -2, 3], "Y": [-1.0, 5, -0.0]}, {}, [-1.0, 2, -3]),
    ("bitwise_left_shift", {"X": BYTES, "Y": COUNTS}, {}, np.int8([-16, 6, 0, 0])),
    ("bitwise_right_shift", {"X": BYTES, "Y": COUNTS}, {}, np.int8([-4, 1, -1, 0])),
    ("bitwise_right_shift", {"X": BYTES, "Y": COUNTS}, {"is_arithmetic": False}, np.int8([124, 1, 0, 0])),
)

test_errors = refuses(
    ("bitwise_left_shift", {"X": [1.0], "Y": [1.0]}, {}, "only integers"),
)
