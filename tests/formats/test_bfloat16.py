import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pir_json import Source, tensor

import paddle_lite_py as pl
from paddle_lite_py.formats.schema import ProgramMessage, TensorMessage
from paddle_lite_py.formats.writer import write_program

BFLOAT16, FLOAT32 = 22, 5
# Two halves, which go to the even neighbour, and a value above a half.
VALUES = np.float32([1 + 1 / 256, 1 + 3 / 256, -1 - 3 / 512, np.inf, np.nan])
ROUNDED = np.float32([1, 1 + 4 / 256, -1 - 2 / 256, np.inf, np.nan])


def rounded(values):
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def record(values):
    header = TensorMessage(dtype=BFLOAT16, dims=values.shape).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(header)) + header + (values.view(np.uint32) >> 16).astype("<u2").tobytes()


def cast(s, x, dtype):
    return s.op("cast", [x], tensor([-1], dtype), dtype=dtype)


def there_and_back():
    s = Source()
    return s.fetch(cast(s, cast(s, s.data("x", [-1]), "bfloat16"), "float32")).load()


def run(program, *feeds, optimize=True):
    return pl.Predictor(program, optimize=optimize).run(list(feeds))


@pytest.mark.parametrize("optimize", [False, True])
def test_a_cast_rounds_halves_to_even(optimize):
    assert_array_equal(run(there_and_back(), VALUES, optimize=optimize)[0], ROUNDED, strict=True)
    # Every bfloat16 of ordinary size, with the low bits on and beside a half.
    high = np.arange(2**16, dtype=np.uint32)[:, None] << 16
    values = (high | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32).ravel()
    values = values[(abs(values) > 1e-30) & (abs(values) < 1e33)]
    assert_array_equal(run(there_and_back(), values, optimize=optimize)[0], rounded(values))


def test_a_mask_stays_hugely_negative():
    lowest = np.float32([np.finfo(np.float32).min, -np.inf])
    assert (run(there_and_back(), lowest)[0] < -3e38).all()


@pytest.mark.parametrize("optimize", [False, True])
def test_weights_inputs_and_outputs(optimize):
    s, weight, x = Source(), np.float32([3, -0.5, 1 + 2 / 256]), np.float32([1 + 2 / 256, 7, 1 + 2 / 256])
    fed = s.data("x", [3], "bfloat16")
    product = s.op("multiply", [fed, s.parameter("w", [3], dtype="bfloat16")])
    program = s.fetch(product, cast(s, product, "float64"), s.scale(product, 2)).load(record(weight))
    narrow, wide, doubled = run(program, x, optimize=optimize)
    assert program.origin_program.output_names == ["fetch_name_0", "fetch_name_1", "fetch_name_2"]
    assert_array_equal(narrow, rounded(x * weight), strict=True)
    assert_array_equal(wide, narrow.astype("float64"), strict=True)
    assert_array_equal(doubled, 2 * narrow)
    assert not np.array_equal(narrow, x * weight)


def test_constants_and_comparisons_see_rounded_values():
    s = Source()
    x, tenth = s.data("x", [1], "bfloat16"), s.full(0.1, "bfloat16")
    same, constant = run(s.fetch(s.op("equal", [x, tenth], tensor([1], "bool")), tenth).load(), np.float32([0.1]))
    assert (same.tolist(), constant.tolist()) == ([True], [0.10009765625])


def test_a_loop_variable_as_an_output():
    s = Source()
    first, count = cast(s, s.data("x", [-1]), "bfloat16"), s.data("n", [1], "int64")
    program = s.fetch(*s.repeat(count, lambda _, value: [s.scale(value, 3)], first)).load()
    assert_array_equal(run(program, ROUNDED[:3], np.int64([2]))[0], rounded(ROUNDED[:3] * 9))


def test_a_pdmodel():
    s = Source()
    narrow = cast(s, s.data("x", [-1]), "float32")
    program = s.fetch(s.op("multiply", [narrow, s.parameter("w", [1])])).load(record(np.float32([1])))
    message = ProgramMessage.FromString(write_program(program.origin_program))
    for var in message.blocks[0].vars:
        if var.name != b"x" and var.type.HasField("lod_tensor"):
            var.type.lod_tensor.tensor.dtype = BFLOAT16
    next(attr for attr in message.blocks[0].ops[1].attrs if attr.name == b"out_dtype").i = BFLOAT16
    program = pl.Loader().load_bytes(message.SerializeToString(), record(np.float32([-2])))
    assert_array_equal(run(program, VALUES)[0], -2 * ROUNDED, strict=True)

    saved = ProgramMessage.FromString(write_program(program.origin_program)).blocks[0].vars
    assert {var.type.lod_tensor.tensor.dtype for var in saved if var.type.HasField("lod_tensor")} == {FLOAT32}


def test_a_saved_model_rounds_as_before(tmp_path):
    there_and_back().save(tmp_path / "model")
    assert_array_equal(run(pl.Loader().load(tmp_path / "model"), VALUES)[0], ROUNDED, strict=True)


def test_a_weight_that_is_cut_short():
    s = Source()
    s.fetch(s.parameter("w", [3], dtype="bfloat16"))
    with pytest.raises(pl.Error, match="weight 'w': cut short"):
        s.load(record(np.float32([1, 2, 3]))[:-1])


def test_a_uint16_input_holds_bit_patterns():
    s = Source()
    program = s.fetch(cast(s, s.data("x", [-1], "bfloat16"), "float32")).load()
    assert run(program, np.uint16([0x3F80, 0xC040]))[0].tolist() == [1, -3]
