"""Tables of worked examples: an operator, its inputs and attributes, and what must come out."""

import numpy as np
import pytest
from support import run_tensors

import paddle_lite_py as pl


def _array(value):
    """Python floats become float32 and integers int64. A tuple stands for a slot of several tensors."""
    if isinstance(value, tuple):
        return [_array(item) for item in value]
    if isinstance(value, np.ndarray | np.generic | pl.LoDTensor):
        return value
    array = np.array(value)
    return array.astype({"f": "float32", "c": "complex64"}.get(array.dtype.kind, array.dtype))


def _run(op_type, inputs, outputs, attrs):
    return run_tensors(op_type, {slot: _array(value) for slot, value in inputs.items()}, outputs, **attrs)


def gives(*rows):
    """A test over rows of (type, inputs, attrs, expected). `expected` is Out's value, or a dict by slot."""

    @pytest.mark.parametrize(("op_type", "inputs", "attrs", "expected"), rows, ids=[row[0] for row in rows])
    def test(op_type, inputs, attrs, expected):
        expected = expected if isinstance(expected, dict) else {"Out": expected}
        counts = {slot: len(value) if isinstance(value, tuple) else None for slot, value in expected.items()}
        for slot, results in _run(op_type, inputs, counts, attrs).items():
            wanted = _array(expected[slot])
            for result, want in zip(results, wanted, strict=True) if counts[slot] else [(results, wanted)]:
                result = np.asarray(result)
                assert (result.dtype, result.shape) == (want.dtype, want.shape), slot
                if want.dtype.kind in "fc":
                    np.testing.assert_allclose(result, want, rtol=1e-5, atol=1e-6, err_msg=slot)
                else:
                    np.testing.assert_array_equal(result, want, err_msg=slot)

    return test


def refuses(*rows):
    """A test over rows of (type, inputs, attrs, words of the error)."""

    @pytest.mark.parametrize(("op_type", "inputs", "attrs", "message"), rows, ids=[row[0] for row in rows])
    def test(op_type, inputs, attrs, message):
        with pytest.raises(pl.Error, match=message):
            _run(op_type, inputs, ["Out"], attrs)

    return test
