import io
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pir_json import Source, tensor
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py.cli import main
from paddle_lite_py.formats import pdmodel
from paddle_lite_py.formats.codes import ATTR_FIELDS
from paddle_lite_py.formats.pdmodel_encoder import encode_program
from paddle_lite_py.formats.schema import ProgramMessage
from paddle_lite_py.formats.writer import save, write_params, write_program
from paddle_lite_py.framework import BlockIndex

X = np.float32([[0.5, 1.5, 2.5], [-4.5, 0.25, 7]])
WEIGHT = noise(3, 3)


def reloaded(program):
    desc = program.origin_program
    return pl.Loader().load_bytes(write_program(desc), write_params(desc, program.scope))


def run(program, *feeds):
    return pl.Predictor(program, optimize=False).run(list(feeds))[0]


def one_operator(op_type, inputs=None, declared=None, **attrs):
    b = Builder()
    return b.program(b.op(op_type, {"X": b.input("x", X.shape), **(inputs or {})}, declared=declared, **attrs))


def linear():
    return one_operator("matmul_v2", {"Y": WEIGHT})


def last_op(program):
    return program.origin_program.blocks[0].ops[-2]


@pytest.fixture
def json_model(tmp_path):
    """x, multiplied twice by WEIGHT in a loop."""
    s = Source()
    x, w = s.data("x", X.shape), s.parameter("w", [3, 3])
    product = {"transpose_x": False, "transpose_y": False}
    (y,) = s.repeat(s.full(2, "int64"), lambda _, value: [s.op("matmul", [value, w], **product)], x)
    s.fetch(s.op("slice", [y, s.ints(1), s.ints(2**63 - 1)], tensor([1, 3]), axes=[0], decrease_axis=[]))
    folder = tmp_path / "json"
    folder.mkdir()
    (folder / "inference.json").write_bytes(s.bytes())
    (folder / "inference.pdiparams").write_bytes(write_params(linear().origin_program, linear().scope))
    return folder


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


def test_a_params_record_has_paddles_layout():
    b = Builder()
    b.weights[b.weight(np.int32([[1], [2]]))].set_lod([[0, 2]])
    program = b.program()
    lod = "0100000000000000 1000000000000000 0000000000000000 0200000000000000"
    record = f"00000000 {lod} 00000000 06000000 0802 1002 1001 01000000 02000000"
    assert write_params(program.origin_program, program.scope) == bytes.fromhex(record)


def test_load_then_save_keeps_every_attribute_and_its_type():
    values = {"i": 1, "f": 0.5, "s": "\udcff", "ints": [], "floats": [], "strings": ["a"], "b": True, "bools": [False]}
    values |= {"l": 1, "longs": [2**40], "doubles": [0.1], "d": 0.1, "scalar": 1 + 2j, "scalars": [True, 2, 0.1]}
    values |= {"blocks": [BlockIndex(0)]}
    desc = one_operator("abs").origin_program
    desc._op_versions["novel"] = 7
    op = desc.blocks[0].ops[1]
    op.attrs, op._attr_types = values, {name: ATTR_FIELDS.index(name) for name in values}
    message = ProgramMessage.FromString(encode_program(desc))
    # Field 6 of a variable, stop_gradient, is one that the reader has no use for.
    message.blocks[0].vars[0].MergeFromString(b"\x30\x01")
    first = pdmodel.read_program(io.BytesIO(message.SerializeToString()))
    again = pdmodel.read_program(io.BytesIO(write_program(first)))
    kept = again.blocks[0].ops[1]
    assert (kept.attrs, kept._attr_types, again._op_versions["novel"]) == (values, op._attr_types, 7)
    assert again.blocks[0].vars[0]._saved.endswith(b"\x30\x01")


@pytest.mark.parametrize(("version", "expected"), [(1_008_005, -2), (2_006_002, -3)])
def test_floor_division_keeps_its_generations_meaning(version, expected):
    program = one_operator("elementwise_floordiv", {"Y": np.float32([2])})
    desc = program.origin_program
    desc.version = version
    loaded = pl.Loader().load_bytes(encode_program(desc), write_params(desc, program.scope))
    assert run(loaded, X)[1, 0] == run(reloaded(loaded), X)[1, 0] == expected


def test_saving_is_stable_and_leaves_the_program_alone(json_model):
    program = pl.Loader().load(json_model)
    before = program.origin_program.copy()
    data = write_program(program.origin_program)
    assert program.origin_program == before
    assert write_program(pdmodel.read_program(io.BytesIO(data))) == data


def test_operators_get_all_that_paddle_declares():
    op = last_op(reloaded(one_operator("reshape2", shape=[6])))
    assert (op.inputs["ShapeTensor"], len(op.outputs["XShape"]), op.attrs["use_mkldnn"]) == ([], 1, False)
    op = last_op(reloaded(one_operator("arg_max", axis=1)))
    assert ATTR_FIELDS[op._attr_types["axis"]] == "l"


def test_an_attribute_from_a_variable_and_an_unknown_shape_survive():
    program = reloaded(one_operator("reduce_sum", {"@dim": np.int64([1])}))
    assert "dim" not in last_op(program).attrs
    assert program.origin_program.blocks[0].find_var(program.origin_program.output_names[0]).shape is None
    assert_allclose(run(program, X), X.sum(1))


def test_paddle_never_meets_a_matmul_v2_of_two_undeclared_operands():
    b = Builder()
    x = b.op("abs", {"X": b.input("x", X.shape)})
    square = b.op("matmul_v2", {"X": x, "Y": b.op("transpose2", {"X": x}, axis=[1, 0])})
    program = reloaded(b.program(b.op("matmul_v2", {"X": square, "Y": x}, trans_x=True)))
    block = program.origin_program.blocks[0]
    first, second = block.ops[-3:-1]
    assert (block.find_var(first.input("Y")[0]).shape, second.type) == ((-1, -1), "matmul")
    assert_allclose(run(program, X), abs(X) @ abs(X).T @ abs(X), rtol=1e-5)


PAD = {"paddings": [1, 0, 0, 2], "mode": "edge"}
IMAGE = X.reshape(1, 1, 2, 3)
# What Paddle 2.6 would get wrong: (type, other inputs, attributes, result).
REWRITTEN = [
    ("relu6", {}, {"threshold": 2.0}, X.clip(0, 2)),
    ("hard_swish", {}, {"threshold": 4.0, "scale": 5.0, "offset": 1.0}, X * (X + 1).clip(0, 4) / 5),
    ("swish", {}, {"beta": 2.0}, X / (1 + np.exp(-2 * X))),
    ("round", {}, {"half_to_even": True}, [[0, 2, 2], [-4, 0, 7]]),
    ("round", {}, {"half_to_even": True, "decimals": 1}, [[0.5, 1.5, 2.5], [-4.5, 0.2, 7]]),
    ("masked_fill", {"Mask": np.array([[True], [False]]), "Value": np.float32(9)}, {}, [[9, 9, 9], X[1]]),
    ("elementwise_floordiv", {"Y": np.float32([-2])}, {"round_down": False}, [[0, 0, -1], [2, 0, -3]]),
    ("mean", {}, {"scalar_as_vector": True}, [X.mean()]),
    ("mean", {}, {"scalar_as_vector": True, "declared": (1,)}, [X.mean()]),
    ("unsqueeze", {}, {"axes": [0]}, X[None]),
    ("pad2d", {"X": IMAGE}, PAD, np.pad(IMAGE, [(0, 0), (0, 0), (1, 0), (0, 2)], "edge")),
    ("one_hot", {"X": np.int64([[1], [0]])}, {"depth": 2}, [[0, 1], [1, 0]]),
]


@pytest.mark.parametrize(("op_type", "inputs", "attrs", "expected"), REWRITTEN, ids=[row[0] for row in REWRITTEN])
def test_other_generations_are_rewritten(op_type, inputs, attrs, expected):
    program = reloaded(one_operator(op_type, inputs, **attrs))
    assert last_op(program).type != op_type
    result = run(program, X)
    assert (result.dtype, result.shape) == (np.float32, np.shape(expected))
    assert_allclose(result, expected, rtol=1e-5)


def test_all_that_paddle_lacks_is_listed_and_nothing_is_written(tmp_path):
    b = Builder()
    x = b.op("copysign", {"X": b.input("x", [2]), "Y": "x"})
    x = b.op("cumprod", {"X": x}, dim=0, reverse=True)
    x = b.op("flip", {"X": b.op("relu", {"X": x}, leak=1), "@axis": np.int64([0])})
    flags = b.input("flags", [2], "bool")
    b.block.ops.append(pl.OpDesc("elementwise_add", {"X": [flags], "Y": [flags]}, {"Out": [flags]}))
    with pytest.raises(pl.Error) as caught:
        save(b.program(x), tmp_path / "new" / "model")
    assert str(caught.value) == (
        "Paddle 2.6 has no equivalent for: a tensor as attribute axis of flip; attribute leak of relu; "
        "attribute reverse of cumprod; elementwise_add of bool; operator copysign"
    )
    assert not list(tmp_path.iterdir())


def test_a_number_that_does_not_fit_is_refused():
    with pytest.raises(pl.Error, match="attribute shape of operator reshape2 cannot be saved"):
        write_program(one_operator("reshape2", shape=[2**40]).origin_program)


@pytest.mark.parametrize(("given", "stem"), [("a/b.v1", "a/b.v1"), ("m.pdmodel", "m"), ("new/", "new/inference")])
def test_save_names_its_files(tmp_path, given, stem):
    paths = save(linear(), f"{tmp_path}/{given}")
    assert paths == [tmp_path / f"{stem}.pdmodel", tmp_path / f"{stem}.pdiparams"]
    assert_allclose(run(pl.Loader().load(*paths), X), X @ WEIGHT, rtol=1e-5)


def test_save_replaces_files_only_when_told_to(tmp_path):
    save(linear(), tmp_path)
    with pytest.raises(pl.Error, match="already exists"):
        save(one_operator("abs"), tmp_path)
    assert save(one_operator("abs"), tmp_path, overwrite=True) == list(tmp_path.iterdir())


def test_convert(json_model, tmp_path):
    out = tmp_path / "out"
    assert convert(json_model, out).output.splitlines() == [f"{out}.pdmodel", f"{out}.pdiparams"]
    program = pl.Loader().load(out)
    assert program.origin_program.output_names == ["fetch_name_0"]
    assert_allclose(run(program, X), X[1:] @ WEIGHT @ WEIGHT, rtol=1e-5)
    assert "pass --force" in convert(json_model, out).output
    assert convert(json_model, out, "--force").exit_code == 0


def test_convert_never_overwrites_its_input(json_model, tmp_path):
    before = {path: path.read_bytes() for path in json_model.iterdir()}
    (tmp_path / "link").symlink_to(json_model)
    for out in (json_model, tmp_path / "link" / "inference"):
        result = convert(json_model, out, "--force")
        assert result.exit_code == 1 and "is part of the model being converted" in result.output
    assert {path: path.read_bytes() for path in json_model.iterdir()} == before


@pytest.mark.parametrize("packed", [False, True])
def test_convert_takes_settings_and_labels_along(json_model, tmp_path, packed):
    companions = {"inference.yml": b"\xef\xbb\xbfa: 1\r\n", "infer_cfg.yml": b"b: 2", "label_list.txt": b"cat"}
    for name, data in (companions | {"train.log": b"", "inference.pdiparams.info": b""}).items():
        (json_model / name).write_bytes(data)
    source = shutil.make_archive(tmp_path / "det", "gztar", tmp_path, "json") if packed else json_model
    out = tmp_path / "out"
    out.mkdir()
    (out / "inference.yml").write_bytes(b"mine")
    assert "inference.yml already exists; pass --force" in convert(source, out).output
    assert [path.read_bytes() for path in out.iterdir()] == [b"mine"]
    assert convert(source, out, "--force").exit_code == 0
    assert {path.name for path in out.iterdir()} == {"inference.pdmodel", "inference.pdiparams", *companions}
    assert {name: (out / name).read_bytes() for name in companions} == companions
    assert convert(source, out / "second").output.splitlines() == [
        str(out / "second.pdmodel"),
        str(out / "second.pdiparams"),
    ]


def test_convert_replaces_a_paddle_3_model(json_model, tmp_path):
    save(one_operator("abs"), tmp_path / "new")
    assert "inference.json already exists; pass --force" in convert(tmp_path / "new", json_model).output
    assert convert(tmp_path / "new", json_model, "--force").exit_code == 0
    assert_allclose(run(pl.Loader().load(json_model), X), abs(X))


@pytest.mark.parametrize("name", ["m.onnx", "m.ONNX", "m.nb", "m.json", "m.tar.gz"])
def test_convert_refuses_the_name_of_another_format(json_model, tmp_path, name):
    result = convert(json_model, tmp_path / name)
    assert result.exit_code == 1 and "convert writes a .pdmodel" in result.output
    assert list(tmp_path.iterdir()) == [json_model]


def run_on_paddle(paths):
    inference = pytest.importorskip("paddle.inference")
    config = inference.Config(str(paths[0]), str(paths[1]) if len(paths) > 1 else "")
    config.disable_glog_info()
    config.disable_mkldnn()
    # Its constant folding fails on a model whose output depends on no input, as some of these do.
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(X)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def test_real_paddle_gives_the_same_answers(json_model, tmp_path):
    paths = save(pl.Loader().load(json_model), tmp_path / "loop")
    assert_allclose(run_on_paddle(paths), X[1:] @ WEIGHT @ WEIGHT, rtol=1e-5)
    for number, (op_type, inputs, attrs, expected) in enumerate(REWRITTEN):
        paths = save(one_operator(op_type, inputs, **attrs), tmp_path / str(number))
        assert_allclose(run_on_paddle(paths), np.float32(expected), rtol=1e-5, err_msg=op_type)
