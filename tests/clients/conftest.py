import numpy as np
import pytest
from model_files import op, params, pdmodel


@pytest.fixture
def model(tmp_path):
    """The files of d = a - b, y = d * [1, 2, 3]."""
    weights = {"w": np.float32([1, 2, 3])}
    ops = [
        op("elementwise_sub", {"X": "a", "Y": "b"}, {"Out": "d"}, axis=-1),
        op("elementwise_mul", {"X": "d", "Y": "w"}, {"Out": "y"}, axis=-1),
    ]
    files = tmp_path / "inference.pdmodel", tmp_path / "inference.pdiparams"
    files[0].write_bytes(pdmodel(ops, {"a": [-1, 3], "b": [-1, 3]}, ["d", "y"], weights))
    files[1].write_bytes(params(weights))
    return files
