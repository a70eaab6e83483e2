from examples import gives, refuses

test_values = gives(
    ("range_v2", {"Start": 1, "End": 5, "Step": 2}, {"dtype": 5}, [1.0, 3, 5]),
)

test_errors = refuses(
    ("range_v2", {"Start": 1, "End": 5, "Step": -1}, {"dtype": 5}, "do not lead"),
)
