"""Arrays as users bring them."""

import gc

import numpy as np
import pytest
from runtime_programs import small_network
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E

IMAGE = noise(1, 3, 8, 8).repeat(2, axis=0)
FORMS = {
    "transposed": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "float64": lambda a: a.astype("float64"),
    "list": np.ndarray.tolist,
    "memoryview": memoryview,
}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_clean_answer(form, optimize):
    x, ids = E.input([-1, 3, 8, 8], name="x"), E.input([-1, 3], "int64", name="ids")
    # Compiled operators, NumPy ones, and a view.
    outputs = [small_network()(x), E.embedding(ids, noise(5, 4)), ids + 1, E.pad2d(x, 1), E.reshape(x, [-1])]
    predictor = pl.Predictor(E.build(outputs), optimize=optimize)
    clean = {"x": IMAGE, "ids": np.array([[4, 0, 2]] * 2)}
    odd = {name: FORMS[form](array) for name, array in clean.items()}
    for actual, expected in zip(predictor.run(odd), predictor.run(clean), strict=True):
        assert (actual.dtype, actual.flags.writeable) == (expected.dtype, True)
        np.testing.assert_array_equal(actual, expected)


def test_nhwc_is_recognised():
    with pytest.raises(pl.Error, match=r"input 'image' .* looks like NHWC"):
        pl.Predictor(small_network()).run(IMAGE.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_stay_in_their_own_sample_and_run(isa, poison, optimize):
    predictor, clean = pl.Predictor(small_network(24), optimize=optimize), noise(3, 3, 33, 35)
    (expected,), poisoned = predictor.run(clean), clean.copy()
    poisoned[1] = poison
    np.testing.assert_array_equal(predictor.run(poisoned)[0][::2], expected[::2])
    np.testing.assert_array_equal(predictor.run(clean)[0], expected)


def test_outputs_outlast_later_runs_and_the_predictor():
    predictor = pl.Predictor(small_network(), outputs=["hidden", "deep", "scores"])
    outputs = predictor.run(IMAGE)
    copies = [array.copy() for array in outputs]
    for image in (-IMAGE, noise(1, 3, 50, 50)):
        predictor.run(image)
    del predictor
    gc.collect()
    pl.Predictor(small_network()).run(2 * IMAGE)
    for array, expected in zip(outputs, copies, strict=True):
        np.testing.assert_array_equal(array, expected)
