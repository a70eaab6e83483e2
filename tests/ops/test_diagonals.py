from examples import gives, refuses

M = [[1, 2, 3], [4, 5, 6]]

test_values = gives(
    ("tril_triu", {"X": M}, {"lower": True}, [[1, 0, 0], [4, 5, 0]]),
    ("tril_triu", {"X": [M]}, {"diagonal": 1}, [[[0, 2, 3], [0, 0, 6]]]),
    ("tril_indices", {}, {"rows": 2, "cols": 3}, {"out": [[0, 1, 1], [0, 0, 1]]}),
    ("triu_indices", {}, {"row": 2, "col": 3, "offset": 2}, {"out": [[0], [2]]}),
    ("diag", {"Diagonal": [1, 2]}, {}, [[1, 0], [0, 2]]),
    ("diag_v2", {"X": [1]}, {"offset": -1, "padding_value": 9.0}, [[9, 9], [1, 9]]),
    ("diag_v2", {"X": M}, {"offset": 1}, [2, 6]),
    ("diag_embed", {"Input": [[7]]}, {"offset": 1, "dim1": 2, "dim2": 0}, [[[0, 0]], [[7, 0]]]),
    ("diagonal", {"Input": M}, {"offset": 1, "axis1": 1, "axis2": 0}, [4]),
    ("trace", {"Input": M}, {}, 6),
    ("fill_diagonal_tensor", {"X": M, "Y": [8, 9]}, {"offset": 1}, [[1, 8, 3], [4, 5, 9]]),
)

test_errors = refuses(("tril_triu", {"X": [1, 2]}, {}, "two axes"))
