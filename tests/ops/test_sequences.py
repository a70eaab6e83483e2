import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise, run_op, run_tensors

import paddle_lite_py as pl


def column(values, *lod, dtype="int64"):
    return pl.LoDTensor(np.array(values, dtype)[:, None], lod)


def result(op_type, inputs, output="Out", **attrs):
    tensor = run_tensors(op_type, inputs, [output], **attrs)[output]
    return np.asarray(tensor).tolist(), tensor.lod()


# Three sequences, of which the second is empty.
FIVE = column([1, 2, 3, 4, 5], [0, 2, 2, 5])
REALS = column([1, 2, 3, 5, 4], [0, 2, 2, 5], dtype="float32")


def test_lod_reset_takes_offsets_from_an_attribute_a_tensor_or_a_lod():
    assert result("lod_reset", {"X": FIVE}, target_lod=[0, 5])[1] == [[0, 5]]
    assert result("lod_reset", {"X": FIVE, "Y": np.array([0, 1, 5], "int32")})[1] == [[0, 1, 5]]
    assert result("lod_reset", {"X": FIVE, "Y": column([0] * 5, [0, 2], [0, 4, 5])})[1] == [[0, 2], [0, 4, 5]]
    assert result("lod_reset", {"X": FIVE}, target_lod=[*range(6)], append=True)[1] == [[0, 2, 2, 5], [*range(6)]]


def test_concat_joins_matching_sequences():
    out = result("sequence_concat", {"X": [FIVE, column([7, 8], [0, 1, 2, 2])]})
    assert out == ([[1], [2], [7], [8], [3], [4], [5]], [[0, 3, 4, 7]])


def test_enumerate_stops_at_the_end_of_each_sequence():
    out = result("sequence_enumerate", {"X": FIVE}, win_size=2, pad_value=9)
    assert out == ([[1, 2], [2, 9], [3, 4], [4, 5], [5, 9]], FIVE.lod())


def test_erase_keeps_outer_levels():
    x = column([1, 2, 3, 4, 5], [0, 1, 3], [0, 2, 2, 5])
    assert result("sequence_erase", {"X": x}, tokens=[2, 3]) == ([[1], [4], [5]], [[0, 1, 3], [0, 1, 1, 3]])


def test_expand_repeats_rows_or_whole_sequences():
    y = column([0] * 5, [0, 2, 3], [0, 2, 2, 5])
    assert result("sequence_expand", {"X": np.array([[7], [8], [9]]), "Y": y}) == ([[7], [7], [9], [9], [9]], [])
    out = result("sequence_expand", {"X": column([1, 2, 3], [0, 2, 3]), "Y": y}, ref_level=0)
    assert out == ([[1], [2], [1], [2], [3]], [[0, 2, 4, 5]])


def test_expand_as():
    assert result("sequence_expand_as", {"X": np.array([7, 8, 9]), "Y": FIVE}) == ([7, 7, 9, 9, 9], FIVE.lod())


def test_mask():
    lengths = np.array([2, 0])
    assert result("sequence_mask", {"X": lengths}, "Y")[0] == [[1, 1], [0, 0]]
    mask = run_op("sequence_mask", {"X": lengths, "MaxLenTensor": np.array([3])}, "Y", out_dtype=5)
    assert (mask.tolist(), mask.dtype) == ([[1, 1, 0], [0, 0, 0]], np.float32)


def test_pad_and_unpad_are_inverses():
    padded = run_tensors("sequence_pad", {"X": FIVE, "PadValue": np.array([9])}, ["Out", "Length"], padded_length=4)
    assert np.asarray(padded["Out"])[..., 0].tolist() == [[1, 2, 9, 9], [9, 9, 9, 9], [3, 4, 5, 9]]
    out = result("sequence_unpad", {"X": padded["Out"], "Length": padded["Length"]})
    assert out == (np.asarray(FIVE).tolist(), FIVE.lod())


def test_reshape_scales_the_offsets():
    x = pl.LoDTensor(np.arange(12).reshape(6, 2), [[0, 2, 6]])
    assert result("sequence_reshape", {"X": x}, new_dim=4) == (np.arange(12).reshape(3, 4).tolist(), [[0, 1, 3]])


def test_reverse():
    assert result("sequence_reverse", {"X": FIVE}, "Y") == ([[2], [1], [5], [4], [3]], FIVE.lod())


def test_scatter_adds_repeated_ids():
    inputs = {"X": np.ones((3, 2), "int64"), "Ids": column([1, 1, 0, 1, 0], [0, 2, 2, 5]), "Updates": FIVE}
    assert result("sequence_scatter", inputs)[0] == [[1, 4], [1, 1], [9, 5]]


def test_slice():
    inputs = {"X": FIVE, "Offset": np.array([[1], [0], [1]]), "Length": np.array([[1], [0], [2]])}
    assert result("sequence_slice", inputs) == ([[2], [4], [5]], [[0, 1, 1, 3]])


@pytest.mark.parametrize(
    ("kind", "first", "last"),
    [
        ("SUM", 3, 12),
        ("AVERAGE", 1.5, 4),
        ("SQRT", 3 / 2**0.5, 12 / 3**0.5),
        ("MAX", 2, 5),
        ("MIN", 1, 3),
        ("FIRST", 1, 3),
        ("LAST", 2, 4),
    ],
)
def test_pool(kind, first, last):
    assert_allclose(run_op("sequence_pool", {"X": REALS}, pooltype=kind, pad_value=-1.0), [[first], [-1], [last]], 1e-6)


def test_pool_drops_the_innermost_level_and_finds_the_maxima():
    x = pl.LoDTensor(REALS, [[0, 1, 3], [0, 2, 2, 5]])
    out = run_tensors("sequence_pool", {"X": x}, ["Out", "MaxIndex"], pooltype="MAX")
    assert out["Out"].lod() == [[0, 1, 3]]
    assert np.ravel(out["MaxIndex"]).tolist() == [1, -1, 3]


def test_pool_of_long_wide_float64_sequences():
    x = noise(700, 3, 13).astype("float64")
    out = run_op("sequence_pool", {"X": pl.LoDTensor(x, [[0, 650, 700]])}, pooltype="AVERAGE")
    assert out.dtype == np.float64
    assert_allclose(out, [x[:650].mean(0), x[650:].mean(0)], atol=1e-6)


def test_softmax_is_per_sequence_and_does_not_overflow():
    x = column([1000, 1000, *np.log([1, 2, 5])], [0, 2, 2, 5], dtype="float32")
    assert_allclose(run_op("sequence_softmax", {"X": x}).ravel(), [1 / 2, 1 / 2, 1 / 8, 2 / 8, 5 / 8], 1e-6)


def test_conv_pads_with_zeros_or_with_learned_rows():
    inputs = {"X": REALS, "Filter": np.array([[100], [10], [1]], "float32")}
    window = {"contextStart": -1, "contextLength": 3}
    assert result("sequence_conv", inputs, **window) == ([[12], [120], [35], [354], [540]], REALS.lod())
    inputs["PaddingData"] = np.array([[8], [9]], "float32")
    assert result("sequence_conv", inputs, paddingTrainable=True, **window)[0] == [[812], [129], [835], [354], [549]]


def test_row_conv_looks_ahead():
    weights = np.array([[10], [1]], "float32")
    assert result("row_conv", {"X": REALS, "Filter": weights}) == ([[12], [20], [35], [54], [40]], REALS.lod())
    padded = np.array([[[1], [2]], [[3], [4]]], "float32")
    assert result("row_conv", {"X": padded, "Filter": weights})[0] == [[[12], [20]], [[34], [40]]]


def test_position_encoding_restarts_with_each_sequence():
    x = noise(3, 4)
    waves = np.array([[0, 0, 1, 1], [np.sin(1), np.sin(1e-4), np.cos(1), np.cos(1e-4)], [0, 0, 1, 1]])
    out = run_op("add_position_encoding", {"X": pl.LoDTensor(x, [[0, 2, 3]])}, alpha=2.0, beta=3.0)
    assert_allclose(out, 2 * x + 3 * waves, atol=1e-6)


@pytest.mark.parametrize("op_type", ["sequence_arithmetic", "search_seq_arithmetic"])
@pytest.mark.parametrize(
    ("code", "expected"), [(1, [11, 2, 23, 34, 45]), (2, [-9, 2, -17, -26, -35]), (3, [10, 2, 60, 120, 200])]
)
def test_arithmetic(op_type, code, expected):
    inputs = {"X": FIVE, "Y": column([10, 99, 20, 30, 40, 99], [0, 1, 2, 6])}
    scope = pl.Scope()
    for name, tensor in inputs.items():
        scope.var(name).get_tensor().set(tensor)
        scope.var(name).get_tensor().set_lod(tensor.lod())
    pl.ops.create(pl.OpDesc(op_type, {"X": ["X"], "Y": ["Y"]}, {"Out": ["out"]}, {"op_type": code}), scope).run()
    assert np.ravel(scope.var("out").get_tensor()).tolist() == expected


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("sequence_pool", {"X": noise(3, 2)}, {}, "X has no LoD"),
        ("sequence_reverse", {"X": column([1, 2], [0, 3])}, {}, "LoD ends at 3"),
        ("sequence_pool", {"X": REALS}, {"pooltype": "MEDIAN"}, "MEDIAN"),
        ("lod_reset", {"X": FIVE}, {"target_lod": [0, 4]}, "ends at 4"),
        ("lod_reset", {"X": FIVE}, {"target_lod": [0, 6, 5]}, "never decrease"),
        ("sequence_concat", {"X": [FIVE, column([1], [0, 1])]}, {}, "equal numbers of sequences"),
        ("sequence_expand", {"X": noise(3, 1), "Y": FIVE}, {"ref_level": 1}, "level 1"),
        ("sequence_expand", {"X": column([1, 2], [0, 9]), "Y": column([0], [0, 1])}, {}, "LoD ends at 9"),
        ("sequence_pad", {"X": FIVE, "PadValue": np.array([0])}, {"padded_length": 2}, "has 3 steps"),
        ("sequence_unpad", {"X": noise(1, 2), "Length": np.array([3])}, {}, "from 0 to 2"),
        ("sequence_reshape", {"X": FIVE}, {"new_dim": 2}, "does not divide"),
        ("sequence_scatter", {"X": noise(3, 5), "Ids": FIVE, "Updates": REALS}, {}, "Ids run from 1 to 5"),
        ("sequence_slice", {"X": FIVE, "Offset": np.array([0, 0, 2]), "Length": np.array([1, 0, 2])}, {}, "sequence 2"),
    ],
)
def test_bad_input_is_named(op_type, inputs, attrs, message):
    with pytest.raises(pl.Error, match=message):
        run_op(op_type, inputs, **attrs)
