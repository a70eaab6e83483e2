from examples import gives

test_values = gives(
    ("masked_fill", {"X": [[1.0, 2], [3, 4]], "Mask": [True, False], "Value": 9.0}, {}, [[9.0, 2], [9, 4]]),
)
