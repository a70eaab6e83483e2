"""How OCR takes its models and their settings, with models whose answers can be worked out."""

import shutil

import numpy as np
import pytest
from support import noise
from task_files import colour_recogniser, dark_detector, export, image_input

import paddle_lite_py as pl
from paddle_lite_py import express as ex
from paddle_lite_py import tasks
from paddle_lite_py.tasks.config import Config
from paddle_lite_py.tasks.models import open_model
from paddle_lite_py.tasks.normalisation import Normalisation
from paddle_lite_py.tasks.text.recognition import Recogniser, decode, line_height, with_faint_spaces

NO_GROWTH = {"PostProcess": {"name": "DBPostProcess", "unclip_ratio": 0}}


def stripes():
    """A blue, a green and a red block between black ones, which make a line of 336 by 48."""
    page = np.full((200, 400, 3), 255, np.uint8)
    page[50:98, 32:368] = 0
    for channel, left in ((2, 80), (1, 176), (0, 272)):
        page[50:98, left : left + 48, channel] = 200
    return page


@pytest.fixture
def det(tmp_path):
    return dark_detector(tmp_path / "det", NO_GROWTH)


@pytest.fixture
def rec(tmp_path):
    return colour_recogniser(tmp_path / "rec")


def test_an_older_folder_is_fed_bgr_and_the_box_is_exact(det, rec):
    (line,) = tasks.OCR(det, rec, keys=list("BGR"))(stripes()).lines
    assert (line.text, line.box) == ("BGR", ((32, 50), (368, 50), (368, 98), (32, 98)))


def test_settings_and_characters_come_from_the_yaml(tmp_path):
    steps = [{"DecodeImage": {"img_mode": "RGB"}}, {"RecResizeImg": {"image_shape": [3, 48, 320]}}, {"KeepKeys": None}]
    post = {"name": "CTCLabelDecode", "character_dict": ["=", 0, "~"]}
    rec = colour_recogniser(tmp_path / "rec", {"PreProcess": {"transform_ops": steps}, "PostProcess": post})
    det = dark_detector(tmp_path / "det", {"PostProcess": {"unclip_ratio": 1}})
    (line,) = tasks.OCR(det, rec)(stripes()).lines
    assert line.text == "~0="
    # Area over perimeter is 21.
    assert line.box[0] == (32 - 21, 50 - 21)
    (det / "inference.yml").write_text("PostProcess: {box_thresh: 1.1}")
    assert tasks.OCR(det, rec)(stripes()).lines == []


def test_archives(det, rec, tmp_path):
    (rec / "my_dict.txt").write_text("x\ny\nz\n")
    archives = [shutil.make_archive(folder, "tar", tmp_path, folder.name) for folder in (det, rec)]
    assert tasks.OCR(*archives)(stripes()).text == "xyz"


@pytest.mark.parametrize(
    "content",
    ["中\n\u2028\nc", "\ufeff中\r\n\u2028\r\nc\r\n", "中\r\u2028\rc\r", "中 \n\u2028\t\n\nc\n\n", "中\n\u2028\nc\n \n"],
)
def test_a_dictionary_as_users_save_it(det, rec, content):
    (rec / "ppocr_keys.txt").write_bytes(content.encode())
    assert tasks.OCR(det, rec)(stripes()).text == "中\u2028c"


@pytest.mark.parametrize(
    "files, message",
    [
        ({}, "no inference.yml lists the characters.*--keys"),
        ({"a_dict.txt": b"a", "b_dict.txt": b"b"}, "several dictionaries"),
        ({"dict.txt": b"a\nb\n"}, "dict.txt: this list of 2 characters does not fit .*rec, whose 5 classes"),
        ({"dict.txt": "中\n文\n字".encode("gbk")}, "save the file as UTF-8"),
        ({"inference.yml": b"PostProcess: {character_dict: [a]}"}, "character_dict: this list of 1 characters"),
        ({"inference.yml": b"PostProcess: {name: NRTRLabelDecode}"}, "the step 'NRTRLabelDecode'"),
        ({"inference.yml": b"PreProcess: {transform_ops: [SVTRRecResizeImg: ]}"}, "the step 'SVTRRecResizeImg'"),
    ],
)
def test_a_recogniser_that_cannot_be_used(det, rec, files, message):
    for name, content in files.items():
        (rec / name).write_bytes(content)
    with pytest.raises(pl.Error, match=message):
        tasks.OCR(det, rec)


def test_models_of_a_fixed_size(tmp_path):
    fixed = ex.reshape(image_input(shape=(1, 3, 200, 400)), [1, 3, 200, 400])
    det = export(tmp_path / "det", ex.sigmoid(ex.conv2d(fixed, np.full((1, 3, 1, 1), -10, "float32"))), NO_GROWTH)
    line = ex.reshape(image_input(shape=(1, 3, 48, 400)), [1, 3, 48, 400])
    rec = export(tmp_path / "rec", pl.Loader().load(colour_recogniser(tmp_path / "free"))(line))
    assert tasks.OCR(det, rec, keys=list("BGR"))(stripes()[:, :390]).text == "BGR"


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_a_page_classifier_turns_the_page_and_boxes_stay_on_the_original(det, rec, tmp_path, angle):
    scores = ex.linear(ex.op("reduce_mean", {"X": image_input()}, dim=[2, 3]), np.zeros((3, 4)), np.eye(4)[angle // 90])
    cls = export(tmp_path / "cls", scores)
    turned = np.rot90(stripes(), -angle // 90)
    (line,) = tasks.OCR(det, rec, cls=cls, keys=list("BGR"))(turned).lines
    first_corner = {0: (32, 50), 90: (150, 32), 180: (368, 150), 270: (50, 368)}[angle]
    assert (line.text, line.box[0]) == ("BGR", first_corner)
    with pytest.raises(pl.Error, match="at most one"):
        tasks.OCR(det, rec, cls=[cls, cls], keys=list("BGR"))


def test_a_line_classifier_from_paddlex(det, rec, tmp_path):
    steps = [{"ResizeImage": {"size": [160, 80]}}, {"NormalizeImage": None}, {"ToCHWImage": None}]
    config = {"PreProcess": {"transform_ops": steps}, "PostProcess": {"Topk": {"label_list": ["180_deg", "0_deg"]}}}
    flat = ex.reshape(image_input(), [1, 3 * 80 * 160])
    cls = export(tmp_path / "cls", ex.linear(flat, np.zeros((3 * 80 * 160, 2)), [1.0, 0.0]), config)
    assert tasks.OCR(det, rec, cls=cls, keys=list("BGR"))(stripes()).text == "RGB"


@pytest.mark.parametrize("is_foldable", [True, False])
def test_normalising_in_the_first_layer_keeps_its_zero_padding(is_foldable):
    x = image_input()
    program = ex.build(ex.conv2d(x if is_foldable else ex.tanh(x), noise(4, 3, 3, 3), padding=1))
    rgb = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    mean, std = [0.1, 0.5, 0.8], [0.2, 0.3, 0.4]
    (expected,) = pl.Predictor(program, optimize=False).run(
        [((rgb[..., ::-1] / 255 - mean) / std).T.swapaxes(1, 2)[None]]
    )
    rest = Normalisation.of(mean, std, is_bgr=True).folded_into(program, "x")
    assert (rest.gain is None) == is_foldable
    np.testing.assert_allclose(pl.Predictor(program).run([rest.batch(rgb, 3)])[0], expected, atol=1e-4)


def test_no_softmax_is_left_to_run(rec):
    with open_model(rec, "rec") as model:
        program = Recogniser(model, list("BGR"), 1)._predictors[0]._program
    types = [op.type for op in program.optimize_program.blocks[0].ops]
    assert "best_class" in types and "softmax" not in types


def test_a_recogniser_with_an_lstm_takes_lower_lines(det):
    with open_model(det, "rec") as model:
        assert line_height(model, Config()) == 48
        model.program.origin_program.blocks[0].append_op("rnn", {}, {})
        assert line_height(model, Config()) == 32


def test_decoding_joins_repeats_and_places_words():
    classes, chances = np.array([0, 1, 1, 0, 1, 3, 0, 3, 2, 3]), np.array([0, 1, 0, 0, 0.5, 1, 0, 1, 0.5, 1])
    text, score, words = decode(classes, chances, ["", "a", "b", " "])
    assert (text, score) == ("aa b", pytest.approx(5 / 6))
    assert words == (("aa", 0, 0.55), ("b", 0.75, 0.95))


def test_a_faint_space_counts_only_between_narrow_characters():
    classes, of_space = np.array([0, 1, 0, 1, 0, 1, 0, 2, 0]), np.array([0.3, 0, 0.3, 0, 0.01, 0, 0.3, 0, 0.3])
    assert with_faint_spaces(classes, of_space, ["", "a", "中", " "]).tolist() == [0, 1, 3, 1, 0, 1, 0, 2, 0]


def test_a_recogniser_that_does_not_end_in_softmax(det, rec, tmp_path):
    other = export(tmp_path / "other", ex.clip(pl.Loader().load(rec)(image_input()), 0, 1))
    assert tasks.OCR(det, other, keys=list("BGR"))(stripes()).text == "BGR"


def test_a_line_that_runs_from_the_right_keeps_its_numbers():
    as_seen = "12.5 םולש"
    reading = decode(np.arange(1, len(as_seen) + 1), np.ones(len(as_seen)), ["", *as_seen])
    assert reading.text == "שלום 12.5"
