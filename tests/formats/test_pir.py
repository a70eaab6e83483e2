import copy
import json

import numpy as np
import pytest
from pir_json import ARRAY, Source, tensor, vector

import paddle_lite_py as pl
from paddle_lite_py.formats.params import stored_vars
from paddle_lite_py.formats.pir import read_program


def body_of(source):
    return [op for op in read_program(source.bytes()).blocks[0].ops if op.type not in ("feed", "fetch")]


def lists(results):
    return [result.tolist() for result in results]


@pytest.mark.parametrize("version", [0, 1, 2, 3, 4])
def test_constant_operands_become_attributes_and_their_makers_go(version):
    s = Source(version)
    x = s.op("reshape", [s.data("x", [-1, 6]), s.ints(0, 2, 3)], tensor([-1, 2, 3]))
    joined = s.op("concat", [s.combine(x, x), s.full(2, "int32")], tensor([-1, 2, 6]))
    program = read_program(s.fetch(s.op("transpose", [joined], tensor([-1, 6, 2]), perm=[0, 2, 1])).bytes())
    _, reshape, concat, transpose, _ = program.blocks[0].ops
    assert (reshape.type, reshape.inputs, reshape.attrs) == ("reshape2", {"X": ["x"]}, {"shape": [0, 2, 3]})
    assert (concat.inputs, concat.attrs) == ({"X": reshape.output("Out") * 2}, {"axis": 2})
    assert (transpose.type, transpose.attrs) == ("transpose2", {"axis": [0, 2, 1]})
    assert (program.input_names, program.output_names) == (["x"], ["fetch_name_0"])
    tensors = [var for var in program.blocks[0].vars if var.kind == "lod_tensor"]
    assert [var.shape for var in tensors] == [(-1, 6), (-1, 2, 3), (-1, 2, 6), (-1, 6, 2)]
    assert {var.dtype for var in tensors} == {np.dtype("float32")}


def test_an_attribute_that_later_became_an_operand_is_still_read():
    s = Source(1)
    (mean,) = body_of(s.fetch(s.op("mean", [s.data("x", [2, 3])], tensor([2]), axis=[1], keepdim=False)))
    assert (mean.type, mean.attrs) == ("reduce_mean", {"dim": [1], "keep_dim": False, "reduce_all": False})


def test_a_constant_that_is_also_a_tensor_stays():
    s = Source()
    x, two = s.data("x", [1]), s.full(2)
    s.fetch(s.op("add", [s.op("scale", [x, two], bias=0.0, bias_after_scale=True), two]))
    assert [op.type for op in body_of(s)] == ["fill_constant", "scale", "elementwise_add"]
    assert lists(s.run([5.0])) == [[12]]


def test_a_stacked_shape_becomes_a_list_of_tensors():
    s = Source()
    x, rows = s.data("x", [6]), s.data("rows", [], "int64")
    shape = s.op("stack", [s.combine(rows, s.full(-1, "int64", ()))], tensor([2], "int64"), axis=0)
    s.fetch(s.op("reshape", [x, shape], tensor([-1, -1])))
    minus_one, reshape = body_of(s)
    assert reshape.inputs == {"X": ["x"], "ShapeTensor": ["rows", *minus_one.output("Out")]}
    assert s.run(np.zeros(6), 3)[0].shape == (3, 2)


def test_tensor_operands_fill_slots_or_stand_for_attributes():
    s = Source()
    x, n = s.data("x", [2, 3]), s.data("n", [1], "int64")
    total = s.op("sum", [x, n], tensor([-1]), dtype="Undefined(ALL_DTYPE)", keepdim=False)
    s.fetch(total, s.op("slice", [x, n, s.ints(2**63 - 1)], tensor([2, -1]), axes=[1], decrease_axis=[]))
    assert [op.inputs for op in body_of(s)] == [{"X": ["x"], "@dim": ["n"]}, {"Input": ["x"], "StartsTensor": ["n"]}]
    assert lists(s.run([[1, 2, 3], [4, 5, 6]], [1])) == [[6, 15], [[2, 3], [5, 6]]]


def test_constants_are_exact():
    s = Source()
    listed = s.op("assign_value_", [s.full(0, "bool", [2])], shape=[2], dtype="bool", values=[1.0, 0.0])
    s.fetch(s.full(2**40 + 1, "int64"), s.full(2.0**63, "int64"), s.full(0.1, "float64"), s.full(-np.inf), listed)
    assert lists(s.run()) == [[2**40 + 1], [2**63 - 1], [0.1], [-np.inf], [True, False]]


def test_a_placeholder_has_the_shape_that_its_attribute_gives():
    s = Source()
    assert s.fetch(s.op("full", [], tensor([-1, 4]), value=0.0, shape=[], dtype="float32")).run()[0].shape == ()


def test_weights_are_stored_by_name_and_only_if_persistable():
    s = Source()
    for name in ("w_2", "w_10", "b"):
        s.parameter(name, [2])
    s.parameter("state", [0], persistable=False)
    assert [var.name for var in stored_vars(read_program(s.bytes()))] == ["b", "w_10", "w_2"]


def test_batch_norm_has_its_operands_in_another_order():
    s = Source()
    x, weights = s.data("x", [1, 2, 1, 1]), [s.parameter(name, [2]) for name in "mvsb"]
    y, *_ = s.op("batch_norm_", [x, *weights], s.types[x], *[tensor([2])] * 5, data_format="NCHW", is_test=True)
    (op,) = body_of(s.fetch(y))
    assert op.inputs == {"X": ["x"], "Mean": ["m"], "Variance": ["v"], "Scale": ["s"], "Bias": ["b"]}
    assert (op.outputs, op.attrs["data_layout"]) == ({"Y": ["fetch_name_0"]}, "NCHW")


def test_every_output_has_its_name_even_an_input_or_a_repeat():
    s = Source()
    x = s.data("x", [1])
    doubled = s.scale(x, 2)
    s.fetch(doubled, x, doubled)
    assert read_program(s.bytes()).output_names == ["fetch_name_0", "fetch_name_1", "fetch_name_2"]
    assert lists(s.run([3.0])) == [[6], [3], [6]]


def test_generated_names_avoid_those_of_the_file():
    def built(name):
        s = Source()
        x = s.data(name, [1])
        return s.fetch(s.op("add", [s.scale(x, 2), x]))

    (taken,) = body_of(built("x"))[0].output("Out")
    assert lists(built(taken).run([1.0])) == [[3]]


def test_vector_results_are_split():
    s = Source()
    parts = s.op("split_with_num", [s.data("x", [4]), s.full(0, "int32")], vector(tensor([2]), tensor([2])), num=2)
    _, second = s.op("0.split", [parts], tensor([2]), tensor([2]))
    assert lists(s.fetch(second, s.op("0.slice", [parts], tensor([2]), index=0)).run([1, 2, 3, 4])) == [[3, 4], [1, 2]]


def test_an_in_place_update_is_seen_by_later_readers_only():
    s = Source()
    x = s.scale(s.data("x", [1]))
    before = s.scale(x, 10)
    s.op("add_", [x, s.full(1)])
    assert lists(s.fetch(before, x).run([2.0])) == [[20], [3]]
    written = [name for op in body_of(s) for name in op.output_names]
    assert len(written) == len(set(written))


def test_a_constant_that_a_loop_overwrites_is_not_folded():
    s = Source()
    x, count, factor = s.data("x", [1]), s.data("n", [1], "int64"), s.full(2)

    def body(_, value):
        product = s.op("scale", [value, factor], bias=0.0, bias_after_scale=True)
        s.op("assign_out_", [s.scale(factor, bias=1), factor])
        return [product]

    assert lists(s.fetch(*s.repeat(count, body, x), factor).run([1.0], [3])) == [[2 * 3 * 4], [5]]


@pytest.mark.parametrize(("rounds", "expected"), [(0, [1, 2, 3]), (1, [2, 3, 1]), (2, [3, 1, 2])])
def test_loop_variables_are_updated_together(rounds, expected):
    s = Source()
    s.fetch(*s.repeat(s.data("n", [1], "int64"), lambda _, a, b, c: [b, c, a], s.full(1), s.full(2), s.full(3)))
    assert np.concatenate(s.run([rounds])).tolist() == expected


def test_dims_that_change_in_a_loop_are_not_declared():
    s = Source()
    x, count = s.data("x", [1]), s.data("n", [1], "int64")
    (grown,) = s.repeat(count, lambda _, y: [s.op("concat", [s.combine(y, x), s.full(0, "int32")], tensor([2]))], x)
    s.fetch(s.scale(grown, 2))
    assert read_program(s.bytes()).blocks[0].find_var("fetch_name_0").shape == (-1,)
    assert lists(s.run([1.0], [3])) == [[2, 2, 2, 2]]


def branching_loop():
    """Doubles x in the first two rounds, and adds 1 in the others."""
    s = Source()
    x, count = s.data("x", [1]), s.data("n", [1], "int64")

    def body(index, value):
        regions = []
        with s.region(regions):
            s.give(s.scale(value, 2))
        with s.region(regions):
            s.give(s.scale(value, bias=1))
        return [s.op("if", [s.less(index, s.full(2, "int64"))], tensor([1]), regions=regions)]

    return s.fetch(*s.repeat(count, body, x))


def test_a_branch_in_a_loop():
    s = branching_loop()
    assert lists(s.run([3.0], [5])) == [[15]]
    program = read_program(s.bytes())
    assert [block.parent_idx for block in program.blocks] == [-1, 0, 1, 1]
    names = [var.name for block in program.blocks for var in block.vars]
    assert len(names) == len(set(names))
    (loop,) = (op for op in program.blocks[0].ops if op.type == "while")
    assert "n" in loop.input("X") and "fetch_name_0" in loop.output("Out")


@pytest.mark.parametrize("carried", [False, True])
def test_tensor_arrays(carried):
    s = Source()
    x, count, array = s.data("x", [1]), s.data("n", [1], "int64"), s.op("create_array", [], ARRAY, dtype="float32")

    def body(index, value, *own):
        written = s.op("array_write_", [own[0] if own else array, value, index], ARRAY)
        return [s.scale(value, 2), *[written] * carried]

    _, *own = s.repeat(count, body, x, *[array] * carried)
    filled = own[0] if own else array
    _, popped = s.op("array_pop", [filled], ARRAY, tensor([1]), index=-1)
    tail = s.op("slice_array", [filled, s.ints(1), s.ints(2**31 - 1)], ARRAY)
    joined, _ = s.op("array_to_tensor", [tail], tensor([-1]), tensor([-1], "int32"), axis=0, use_stack=False)
    last = s.op("slice_array_dense", [filled, s.ints(-1)], tensor([1]))
    s.fetch(popped, joined, last, s.op("array_length", [filled], tensor([1], "int64")))
    predictor = pl.Predictor(s.load(), optimize=False)
    assert lists(predictor.run([np.ones(1), np.array([4])])) == [[8], [2, 4], [4], [3]]
    assert lists(predictor.run([np.ones(1), np.array([3])])) == [[4], [2], [2], [2]]


def test_unknown_operations_keep_their_names():
    s = Source()
    s.fetch(s.op("3.my_op", [s.op("novel", [s.data("x", [1]), 0], gain=2.0)]))
    novel, custom = body_of(s)
    assert (novel.type, novel.inputs, novel.attrs, custom.type) == ("novel", {"X0": ["x"]}, {"gain": 2}, "my_op")
    with pytest.raises(pl.Error, match="my_op, novel"):
        s.run([1.0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"base_code": {"magic": "pir", "ver', "cut short"),
        (b'{"a": ' + b"[" * 100_000, "does not parse"),
        (b'{"model_type": "bert"}', "not a Paddle program"),
        (Source(5).bytes(), "version 5 is not supported"),
        (b'{"base_code": {"magic": "pir", "version": 1}}', "'program' is missing"),
    ],
    ids=["cut", "deep", "foreign", "newer", "empty"],
)
def test_other_json_is_refused(data, message):
    with pytest.raises(pl.Error, match=message):
        read_program(data)


def test_a_value_is_not_visible_outside_its_region():
    s = Source()
    inner = []
    s.repeat(s.data("n", [1], "int64"), lambda index: inner.append(s.scale(index)) or [])
    with pytest.raises(pl.Error, match=f"value {inner[0]} is used where it is not defined"):
        read_program(s.fetch(inner[0]).bytes())


def paths(item, path=()):
    yield path
    if isinstance(item, dict | list):
        for key in item if isinstance(item, dict) else range(len(item)):
            yield from paths(item[key], (*path, key))


def test_any_damage_gives_a_program_or_an_error():
    document = branching_loop().document()
    places, refused = list(paths(document))[1:], 0
    for number, (*path, key) in enumerate(places):
        damaged = parent = copy.deepcopy(document)
        for step in path:
            parent = parent[step]
        parent[key] = [None, "x", [], -7, {}, 1e400, [[]]][number % 7]
        try:
            str(read_program(json.dumps(damaged).encode()))
        except pl.Error:
            refused += 1
    assert refused > len(places) / 2
