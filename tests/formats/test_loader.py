import json
import pickle
import struct

import numpy as np
import pytest
from model_files import op, params, pdmodel, record
from support import noise

import paddle_lite_py as pl

WEIGHTS = {"w_2": noise(4), "w_10": noise(3, 4)}
OPS = [op("mul", {"X": "x", "Y": "w_10"}, {"Out": "t"}), op("elementwise_add", {"X": "t", "Y": "w_2"}, {"Out": "y"})]
MODEL, PARAMS = pdmodel(OPS, {"x": [-1, 3]}, ["y"], WEIGHTS), params(WEIGHTS)
SEPARATE = {name: record(array) for name, array in WEIGHTS.items()}
EMPTY_JSON = json.dumps(
    {
        "base_code": {"magic": "pir", "trainable": True, "version": 1},
        "program": {"regions": [{"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": []}]}]},
    }
).encode()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def weight(program, name):
    return np.asarray(program.scope.find_var(name).get_tensor())


def assert_is_the_model(program):
    assert [each.type for each in program.origin_program.blocks[0].ops] == ["feed", "mul", "elementwise_add", "fetch"]
    for name, array in WEIGHTS.items():
        np.testing.assert_array_equal(weight(program, name), array)


def refusal(*paths):
    with pytest.raises(pl.Error) as caught:
        pl.Loader().load(*paths)
    return str(caught.value)


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"a.pdmodel": MODEL, "a.pdiparams": PARAMS, "a.pdiparams.info": b"\x80\x02", "config.json": b"{}"}, ["."]),
        ({"a.pdmodel": MODEL, "a.pdiparams": PARAMS, "._a.pdmodel": b"\0\5\x16\7"}, ["."]),
        ({"a.pdmodel": MODEL, "a.pdiparams": PARAMS}, ["a.pdmodel"]),
        ({"a.v1.pdmodel": MODEL, "a.v1.pdiparams": PARAMS}, ["a.v1"]),
        ({"a.pdmodel": MODEL, "a.pdiparams": PARAMS, "a/log.txt": b""}, ["a"]),
        ({"model": MODEL, "params": PARAMS}, ["."]),
        ({"__model__": MODEL, "__params__": PARAMS}, ["."]),
        ({"__model__": MODEL, **SEPARATE}, ["."]),
        ({"__model__": MODEL, **SEPARATE}, ["__model__"]),
        ({"net.bin": MODEL, "weights.bin": PARAMS}, ["net.bin", "weights.bin"]),
        ({"model": MODEL, "other/weights": PARAMS}, [".", "other/weights"]),
        ({"net": MODEL, **{f"weights/{name}": data for name, data in SEPARATE.items()}}, ["net", "weights"]),
        ({"a.pdmodel": MODEL, "a.pdiparams": PARAMS, "a.json": b'{"0": "cat"}'}, ["."]),
        ({"a.pdmodel": MODEL, "a.pdiparams": PARAMS, "a.json": b'["base_code"]'}, ["a"]),
        ({"a.pdmodel": MODEL, "a.pdiparams": PARAMS, "model": b"ResNet", "plots.nb": b"Notebook[]"}, ["."]),
        *(({"A.PDMODEL": MODEL, "A.PDIPARAMS": PARAMS}, [path]) for path in (".", "A", "A.PDMODEL")),
        ({"misnamed.json": MODEL, "misnamed.pdiparams": PARAMS}, ["."]),
    ],
)
def test_layouts(tmp_path, files, arguments):
    write(tmp_path, files)
    assert_is_the_model(pl.Loader().load(*(tmp_path / name for name in arguments)))


def test_bytes():
    assert_is_the_model(pl.Loader().load_bytes(MODEL, PARAMS))
    with pytest.raises(pl.Error, match=r"params bytes: weight 'w_10': cut short"):
        pl.Loader().load_bytes(MODEL)


def test_a_cache_of_links_is_a_model_folder(tmp_path):
    files = {"__model__": MODEL, **SEPARATE}
    (tmp_path / "snapshot").mkdir()
    for index, (name, data) in enumerate(files.items()):
        (tmp_path / "snapshot" / name).symlink_to(write(tmp_path, {f"blob{index}": data}) / f"blob{index}")
    assert_is_the_model(pl.Loader().load(tmp_path / "snapshot"))


@pytest.mark.parametrize("named", [[], ["absent.pdiparams"]])
def test_no_weights_need_no_params(tmp_path, named):
    write(tmp_path, {"a.pdmodel": pdmodel([op("relu", {"X": "x"}, {"Out": "y"})], {"x": [1]}, ["y"], {})})
    program = pl.Loader().load(tmp_path / "a.pdmodel", *(tmp_path / name for name in named))
    assert program.origin_program.output_names == ["y"]


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf\r\n"])
def test_json_and_its_pdmodel_twin_are_one_model(tmp_path, prefix):
    write(tmp_path, {"a.json": prefix + EMPTY_JSON, "a.pdmodel": MODEL})
    assert pl.Loader().load(tmp_path).origin_program.blocks[0].ops == []


def test_a_program_that_starts_like_json():
    sized = (pdmodel([op("r" * length, {}, {})], {}, [], {}) for length in range(90, 120))
    data = next(each for each in sized if each.startswith(b"\n{"))
    assert len(pl.Loader().load_bytes(data).origin_program.blocks[0].ops) == 1


def test_several_models_are_listed(tmp_path):
    message = refusal(write(tmp_path, {"det.pdmodel": MODEL, "rec.json": EMPTY_JSON, "cls.nb": b"\2\0v2.12"}))
    assert message == f"{tmp_path}: the folder holds several models; pass one of cls.nb, det.pdmodel, rec.json"


def test_a_folder_without_a_model_is_described(tmp_path):
    assert refusal(tmp_path).endswith("found nothing")
    message = refusal(write(tmp_path, {"best.pdparams": pickle.dumps({}), "det/model": MODEL, "notes.txt": b"hi"}))
    for part in ("best.pdparams (a pickle", "paddle.jit.save", "det/ (holds a model)", "notes.txt"):
        assert part in message
    assert "training checkpoint" in refusal(tmp_path / "best")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pickle.dumps({"w": [1.0]}, 2), "training checkpoint"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
    ],
    ids=["checkpoint", "onnx", "lfs", "html"],
)
def test_other_files_are_named_for_what_they_are(tmp_path, data, words):
    write(tmp_path, {"good": MODEL, "bad": data})
    for message in (refusal(tmp_path / "bad"), refusal(tmp_path / "good", tmp_path / "bad")):
        assert message.startswith(f"{tmp_path / 'bad'}: ")
        assert words in message


@pytest.mark.parametrize(
    ("files", "arguments", "culprit", "words"),
    [
        ({}, ["absent"], "absent", "no such file"),
        ({"model": b""}, ["."], "model", "empty"),
        ({"a.json": b"version https://git-lfs", "a.pdiparams": b""}, ["."], "a.json", "git lfs pull"),
        ({"a.json": b"// mine\n" + EMPTY_JSON, "a.pdmodel": MODEL, "a.pdiparams": PARAMS}, ["."], "a.json", "program"),
        ({"a.tar": b"\x1f\x8b"}, ["."], ".", "a.tar (an archive; pass its path"),
        ({"a.tar": b"\x1f\x8b", "params": PARAMS}, ["a.tar", "params"], "a.tar", "pass no params"),
        ({"model": MODEL[:-3]}, ["."], "model", "cut short"),
        ({"model": MODEL}, ["."], "model", "2 weights are missing"),
        ({"model": MODEL}, ["model", "absent"], "absent", "No such file"),
        ({"model": MODEL, "w_2": SEPARATE["w_2"]}, ["."], "w_10", "No such file"),
        ({"model": MODEL, "params": PARAMS}, ["params", "model"], "params", "swapped"),
        ({"model": MODEL, "params": PARAMS}, ["params"], "params", "holds weights"),
        ({"model": MODEL}, ["model", "model"], "model", "holds a program"),
        ({"model": MODEL, "params": PARAMS[:-1]}, ["."], "params", "'w_2': cut short"),
        ({"model": MODEL, "params": PARAMS + PARAMS}, ["."], "params", "another program"),
        ({"model": MODEL, "params": params({"a": noise(4, 3), "b": noise(4)})}, ["."], "params", "float32[4, 3]"),
    ],
)
def test_errors_name_the_file(tmp_path, files, arguments, culprit, words):
    write(tmp_path, files)
    message = refusal(*(tmp_path / name for name in arguments))
    assert message.startswith(f"{tmp_path / culprit}: ")
    assert words in message


@pytest.mark.parametrize(
    ("files", "link", "arguments"),
    [
        ({}, "det", ["det"]),
        ({}, "det", ["det/inference.pdmodel"]),
        *(({"a.pdiparams": PARAMS}, "a.pdmodel", [path]) for path in (".", "a", "a.pdmodel")),
        ({"a.pdiparams": PARAMS}, "a.json", ["."]),
        ({}, "a.json", ["."]),
        ({"a.pdmodel": MODEL}, "a.pdiparams", ["."]),
        ({"a.pdmodel": MODEL}, "weights", ["a", "weights"]),
        ({"__model__": MODEL}, "w_10", ["."]),
    ],
)
@pytest.mark.parametrize("loop", [False, True])
def test_a_broken_link_is_called_one(tmp_path, files, link, arguments, loop):
    target = link if loop else "gone"
    (write(tmp_path, files) / link).symlink_to(target)
    message = refusal(*(tmp_path / name for name in arguments))
    assert link in message and f"a broken link to {target}" in message


def test_no_error_carries_a_terminal_escape():
    assert str(pl.Error("模型 \x1b[2J\x9b\r\n\u202e")) == r"模型 \x1b[2J\x9b\r\n\u202e"
    program = pl.Loader().load_bytes(pdmodel([op("a\x1b[2J", {"X": "x"}, {"Out": "y"})], {"x": [1]}, ["y"], {}))
    with pytest.raises(pl.Error) as caught:
        pl.Predictor(program)
    assert r"a\x1b[2J" in pickle.loads(pickle.dumps(caught.value)).args[0]


def test_a_weights_name_stays_inside_the_folder(tmp_path):
    def model_with(name):
        data = pdmodel([op("relu", {"X": name}, {"Out": "y"})], {}, ["y"], {name: noise(4)})
        return write(tmp_path / "model", {"__model__": data, "inner/w": SEPARATE["w_2"]})

    write(tmp_path, {"outside": SEPARATE["w_2"]})
    for name in ("../outside", "inner/../../outside", str(tmp_path / "outside"), "a\0b"):
        assert "inside the model's folder" in refusal(model_with(name))
    np.testing.assert_array_equal(weight(pl.Loader().load(model_with("inner/w")), "inner/w"), WEIGHTS["w_2"])


def test_paddle_mobile_8_bit_params():
    codes = {"w_10": np.arange(12, dtype="u1") * 23, "w_2": np.array([0, 51, 102, 255], "u1")}
    data = b"".join(record(WEIGHTS[name], struct.pack("<2f", -1, 4) + codes[name].tobytes()) for name in sorted(codes))
    program = pl.Loader().load_bytes(MODEL, data)
    np.testing.assert_allclose(weight(program, "w_2"), [-1, 0, 1, 4], atol=1e-6)
    np.testing.assert_allclose(weight(program, "w_10"), codes["w_10"].reshape(3, 4) / 51 - 1, atol=1e-6)
    assert weight(program, "w_10").dtype == np.float32


@pytest.mark.parametrize(
    ("stored", "attrs", "expected"),
    [
        (np.array([[1, -2], [3, 4]], "i1"), {"w_quant_scale": [0.5, 2.0]}, [[0.5, -4], [1.5, 8]]),
        (np.array([[1000, -2], [3, 4]], "i2"), {"w_quant_scale": [0.25]}, [[250, -0.5], [0.75, 1]]),
        (np.array([[1, -2], [3, 4]], "f4"), {"w_quant_scale": [0.25]}, [[1, -2], [3, 4]]),
        (np.array([[1, -2], [3, 4]], "i1"), {}, [[1, -2], [3, 4]]),
        (np.array([[0.5, -2], [3, 4]], "f2"), {}, [[0.5, -2], [3, 4]]),
    ],
    ids=["channel-wise", "int16", "scaled already", "frozen int8", "float16"],
)
def test_narrow_weights_are_widened(stored, attrs, expected):
    model = pdmodel([op("mul", {"X": "x", "Y": "w"}, {"Out": "y"}, **attrs)], {"x": [2, 2]}, ["y"], {"w": stored})
    program = pl.Loader().load_bytes(model, record(stored))
    assert weight(program, "w").dtype == program.origin_program.blocks[0].find_var("w").dtype == np.float32
    np.testing.assert_array_equal(pl.Predictor(program).run([np.eye(2, dtype="f4")])[0], expected)
