"""Files of Paddle 3.0 and its betas (version 1), of nightly builds (0), and with operands that no Paddle writes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pir_json import Source, evaluate, tensor
from support import noise

import paddle_lite_py as pl
from paddle_lite_py.formats import pir
from paddle_lite_py.formats.pir.rules import Rule
from paddle_lite_py.formats.pir.signatures import SIGNATURES

ROW = np.arange(5)
LAST, FIRST = 2**31 - 1, -(2**31)
NORM = {"epsilon": 0.01, "quant_scale": -1.0, "quant_round_type": 0, "quant_max_bound": 0.0, "quant_min_bound": 0.0}
ASSIGNMENT = {"axes": [0], "decrease_axes": [], "none_axes": []}


@pytest.mark.parametrize(("version", "name"), [(1, "rms_norm"), (3, "rms_norm"), (4, "fused_rms_norm_quant")])
@pytest.mark.parametrize("given", ["", "bias", "residual", "bias residual", "shift", "bias residual shift"])
@pytest.mark.parametrize("axis", [1, 2])
def test_rms_norm_with_five_operands(version, name, given, axis):
    shape = (2, 3, 4)
    x, residual, row = noise(*shape), noise(*shape, seed=1), shape[axis:]
    bias, weight, shift = (noise(int(np.prod(row)), seed=seed) for seed in (2, 3, 4))
    arrays = {"x": x, "bias": bias, "residual": residual, "weight": weight, "shift": shift}
    fed = {key: array for key, array in arrays.items() if key in ("x", "weight", *given.split())}
    s = Source(version)
    operands = [s.data(key, array.shape) if key in fed else 0 for key, array in arrays.items()]
    out, total, _ = s.op(name, operands, tensor(shape), tensor(shape), tensor([2]), begin_norm_axis=axis, **NORM)
    results = s.fetch(out, *[total] * ("residual" in fed)).run(*fed.values())

    if "residual" in fed:
        x = x + residual + bias.reshape(row) * ("bias" in fed)
        assert_allclose(results[1], x, atol=1e-6)
    mean_square = np.mean(x * x, tuple(range(axis, 3)), keepdims=True)
    expected = x / np.sqrt(mean_square + 0.01) * weight.reshape(row) + shift.reshape(row) * ("shift" in fed)
    assert_allclose(results[0], expected, atol=1e-5)


def test_rms_norm_to_int8_is_refused():
    with pytest.raises(pl.Error, match="a quantised result"):
        evaluate("rms_norm", [noise(2), None, None, noise(2), None], begin_norm_axis=0, **NORM | {"quant_scale": 2.0})


@pytest.mark.parametrize(
    ("version", "start", "end", "step", "declared", "expected"),
    [
        (1, [LAST], [-1], [-1], 5, [4, 3, 2, 1, 0]),
        (1, [LAST], [-1], [-2], -1, [4, 2, 0]),
        (1, np.int64([-2]), [-1], [-1], -1, [3, 2, 1, 0]),
        (0, [LAST], [-1], [-1], -1, [4, 3, 2, 1, 0]),
        (1, [LAST], [FIRST], [-1], 5, [4, 3, 2, 1, 0]),
        (1, [3], [-1], [-1], 0, []),
        (1, [0], [-1], [2], 2, [0, 2]),
        (2, [3], [-1], [-1], -1, []),
    ],
)
def test_the_end_of_a_backward_slice(version, start, end, step, declared, expected):
    result = evaluate("strided_slice", [ROW, start, end, step], tensor([declared], "int64"), version=version, axes=[0])
    assert result.tolist() == expected


@pytest.mark.parametrize("stacked", [False, True])
def test_an_open_end_beside_one_that_comes_at_run_time(stacked):
    s, grid = Source(1), noise(3, 4)
    x, n = s.data("x", [3, 4]), s.data("n", [], "int64")
    ends = s.combine(s.full(-1, "int64", ()), n)
    if stacked:
        ends = s.op("stack", [ends], tensor([2], "int64"), axis=0)
    s.fetch(s.op("strided_slice", [x, s.ints(LAST, 0), ends, s.ints(-1, 1)], tensor([-1, -1]), axes=[0, 1]))
    assert s.run(grid, 2)[0].tolist() == grid[::-1, :2].tolist()


@pytest.mark.parametrize(("version", "end"), [(1, -1), (1, FIRST), (4, FIRST)])
@pytest.mark.parametrize("start", [[3], np.int64([3])])
def test_assigning_to_a_backward_slice(version, end, start):
    bounds = [start, [end], [-3]]
    numbers = evaluate("set_value_", [ROW, *bounds], version=version, shape=[1], values=[9.0], **ASSIGNMENT)
    given = evaluate("set_value_with_tensor_", [ROW, np.int64([7, 8]), *bounds], version=version, **ASSIGNMENT)
    assert (numbers.tolist(), given.tolist()) == ([9, 1, 2, 9, 4], [8, 1, 2, 7, 4])


def test_an_attribute_that_became_an_operand_gets_the_operators_name_for_it():
    attrs = {"is_test": True, "mode": "downgrade_in_infer", "seed": 0, "fix_seed": False}
    assert evaluate("dropout", [np.float32([8]), None], version=1, p=0.25, **attrs).tolist() == [6]


def test_a_nightly_builds_new_attribute_is_refused():
    assert evaluate("gelu", [np.float32([0])], version=0, approximate=False).tolist() == [0]
    with pytest.raises(pl.Error, match="operation gelu: attribute gain is not known"):
        evaluate("gelu", [np.float32([0])], version=0, approximate=False, gain=2.0)


def operation(name, count):
    s = Source()
    x = s.data("x", [1])
    s.op(name, [x] * count, tensor([1]), name_="y")
    return s


def test_every_translation_refuses_an_operand_too_many():
    # The parser gives a parameter no operands, a loop takes any number, and the others compute nothing.
    for name in pir._TRANSLATIONS.keys() - {"parameter", "while", "shadow_output", "set_parameter", "share_var"}:
        with pytest.raises(pl.Error, match=f"operation {name}: it has 11 operands; expected"):
            operation(name, 11).load()


@pytest.mark.parametrize(
    ("name", "count", "message"),
    [
        ("rms_norm", 5, r"it has 5 operands; expected 2 \(x, scale\)"),
        ("relu", 2, r"it has 2 operands; expected 1 \(x\)"),
        ("clip", 2, r"operand 2 \(max\) is missing"),
        ("sum", 1, r"operand 1 \(axis\) is missing"),
    ],
)
def test_the_error_names_the_operands(name, count, message):
    with pytest.raises(pl.Error, match=message):
        operation(name, count).load()


def test_a_list_is_refused_in_place_of_a_tensor():
    s = Source()
    x = s.data("x", [1])
    s.op("add", [x, s.combine(x, x)])
    with pytest.raises(pl.Error, match=r"operand 1 \(y\) is a list"):
        s.load()


def test_each_rule_has_a_slot_for_each_operand():
    rules = {name: rule for name, rule in pir._TRANSLATIONS.items() if isinstance(rule, Rule) and name in SIGNATURES}
    assert len(rules) > 250
    assert [name for name, rule in rules.items() if len(rule._operands) != len(SIGNATURES[name][0].split())] == []
