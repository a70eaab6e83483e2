import numpy as np
import pytest
from support import noise, run_tensors

import paddle_lite_py as pl


def best_class(x):
    results = run_tensors("best_class", {"X": x}, ["Indices", "Out", "Last"])
    return [np.asarray(tensor) for tensor in results.values()]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("classes", [1, 7, 2048, 2049, 6625])
def test_it_is_the_largest_of_the_softmax(isa, classes, dtype):
    x = (4 * noise(2, 3, classes) + 100).astype(dtype)
    exponentials = np.exp(x.astype(float))
    positions, probabilities, last = best_class(x)
    assert positions.tolist() == x.argmax(-1).tolist()
    np.testing.assert_allclose(probabilities, exponentials.max(-1) / exponentials.sum(-1), rtol=1e-5)
    np.testing.assert_allclose(last, exponentials[..., -1] / exponentials.sum(-1), rtol=1e-5)


def test_a_tie_goes_to_the_first_and_a_masked_class_counts_for_nothing(isa):
    positions, probabilities, last = best_class(np.float32([[-np.inf, 3, 3, -1e30]]))
    assert (positions.tolist(), probabilities.tolist(), last.tolist()) == ([1], [0.5], [0])


@pytest.mark.parametrize("shape", [(), (2, 0)])
def test_it_needs_a_class(shape):
    with pytest.raises(pl.Error, match="has no classes"):
        best_class(np.zeros(shape, "float32"))
