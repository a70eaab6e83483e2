import numpy as np
from support import noise, run_op, run_tensors

from examples import gives, refuses

A = [[1.0, 2], [3, 4]]
LOWER = [[2.0, 0], [1, 3]]
GRAM = [[4.0, 2], [2, 10]]

test_values = gives(
    ("dot", {"X": np.int32([[1, 2], [3, 4]]), "Y": np.int32([[1, 1], [2, 0]])}, {}, np.int32([3, 6])),
    ("mv", {"X": A, "Vec": [1.0, -1]}, {}, [-1.0, -1]),
    ("addmm", {"Input": [[1.0, 2]], "X": A, "Y": A}, {"Alpha": 2.0, "Beta": 3.0}, [[17.0, 26], [33, 50]]),
    ("multi_dot", {"X": ([1.0, 0], A, A)}, {}, [7.0, 10]),
    ("kron", {"X": [[1, 2]], "Y": [[1], [10]]}, {}, [[1, 2], [10, 20]]),
    ("einsum", {"Operands": (A, [1.0, 10])}, {"equation": "ij,i->j"}, [31.0, 42]),
    ("inverse", {"Input": A}, {}, {"Output": [[-2, 1], [1.5, -0.5]]}),
    ("determinant", {"Input": A}, {}, -2.0),
    ("slogdeterminant", {"Input": A}, {}, [-1, np.log(2)]),
    ("solve", {"X": A, "Y": [3.0, 7]}, {}, [1.0, 1]),
    ("solve", {"X": [A, A, A], "Y": A}, {}, [[[1.0, 0], [0, 1]]] * 3),
    ("matrix_power", {"X": A}, {"n": 2}, [[7.0, 10], [15, 22]]),
    ("cholesky", {"X": GRAM}, {}, LOWER),
    ("cholesky", {"X": GRAM}, {"upper": True}, [[2.0, 1], [0, 3]]),
    ("cholesky_solve", {"X": [[6.0], [12]], "Y": LOWER}, {}, [[1.0], [1]]),
    ("triangular_solve", {"X": A, "Y": [[3.0], [4]]}, {}, [[1.0], [1]]),
    ("triangular_solve", {"X": A, "Y": [[1.0], [3]]}, {"transpose": True, "unitriangular": True}, [[1.0], [1]]),
    ("eigvals", {"X": [[0.0, -2], [2, 0]]}, {}, [2j, -2j]),
    ("eigvals", {"X": np.float64([[[2, 0], [1, 3]]])}, {}, np.complex128([[2, 3]])),
    ("eigvalsh", {"X": [[2.0, 99], [1, 2]]}, {}, {"Eigenvalues": [1.0, 3]}),
    ("eigh", {"X": [[2.0, 1], [99, 2]]}, {"UPLO": "U"}, {"Eigenvalues": [1.0, 3]}),
    ("cross", {"X": [[1.0, 0, 0]], "Y": [[0.0, 1, 0]]}, {}, [[0.0, 0, 1]]),
    ("cos_sim", {"X": [[3.0, 4], [0, 2]], "Y": [[2.0, 0]]}, {}, {"Out": [[0.6], [0]], "XNorm": [[5.0], [2]]}),
    (
        "bilinear_tensor_product",
        {"X": [[1.0, 2]], "Y": [[1.0, 10]], "Weight": [A, LOWER], "Bias": [[0.5, 0]]},
        {},
        [[107.5, 64]],
    ),
)

test_errors = refuses(
    ("inverse", {"Input": [[1.0, 2], [2, 4]]}, {}, "Singular"),
    ("dot", {"X": [1.0, 2], "Y": [1.0]}, {}, "same shape"),
    ("cross", {"X": A, "Y": A}, {}, "length 3"),
    ("eigvals", {"X": [[1.0, 2]]}, {}, "square"),
    ("eigvals", {"X": [[np.inf]]}, {}, "infs or NaNs"),
    ("qr", {"X": A}, {"mode": "raw"}, "mode"),
)


def test_large_einsum_agrees_with_matmul():
    a, b = noise(3, 40, 50), noise(3, 60, 50)
    result = run_op("einsum", {"Operands": [a, b]}, equation="bik,bjk->bij")
    np.testing.assert_allclose(result, a @ b.swapaxes(1, 2), atol=1e-4)


def test_factors_multiply_back():
    x = noise(4, 3)
    u, s, vh = map(np.asarray, run_tensors("svd", {"X": x}, ["U", "S", "VH"]).values())
    np.testing.assert_allclose(u * s @ vh, x, atol=1e-5)
    q, r = map(np.asarray, run_tensors("qr", {"X": x}, ["Q", "R"], mode="complete").values())
    np.testing.assert_allclose(q @ np.triu(r), x, atol=1e-5)
    assert q.shape == (4, 4)


def test_eigenvectors_are_only_scaled():
    x = noise(2, 4, 4)
    values, vectors = map(np.asarray, run_tensors("eig", {"X": x}, ["Eigenvalues", "Eigenvectors"]).values())
    assert values.dtype == vectors.dtype == np.complex64
    np.testing.assert_allclose(x @ vectors, vectors * values[:, None], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
