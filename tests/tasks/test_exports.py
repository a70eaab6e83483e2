"""tasks.load, with models that hand back what they are fed."""

import pickle

import cv2
import numpy as np
import pytest
from PIL import Image
from task_files import channel_means, export, image_input

import paddle_lite_py as pl
from paddle_lite_py import express as ex
from paddle_lite_py import tasks
from paddle_lite_py.tasks.config import read_config
from paddle_lite_py.tasks.exports.steps import Preprocessing

PHOTO = np.random.default_rng(0).integers(0, 256, (60, 100, 3), np.uint8)
ORANGE = np.full((60, 100, 3), (255, 102, 0), np.uint8)
PADDLEX = "\nGlobal: {model_name: any}"
CLASSIFIER = """\
PreProcess:
  transform_ops:
  - ResizeImage:
      resize_short: 32
  - CropImage:
      size: 24
  - NormalizeImage:
      scale: 1./255.
      mean: [0, 0, 0]
      std: [1, 2, 1]
      order: ''
  - ToCHWImage: null
PostProcess:
  Topk:
    topk: 2
    label_list:
    - no
    - 007
    - 蓝
"""


def prepared(tmp_path, kind, text, pixels=PHOTO):
    (tmp_path / "steps.yml").write_text(text)
    return getattr(Preprocessing, f"for_{kind}")(read_config(tmp_path / "steps.yml"))(pixels)


def classes_of(result):
    return [(each.id, each.label, round(each.score, 3)) for each in result.classes]


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_classes(tmp_path, encoding, newline):
    (export(tmp_path, channel_means()) / "inference.yml").write_text(CLASSIFIER, encoding, newline=newline)
    classify = tasks.load(tmp_path)
    assert classify.labels == ["no", "007", "蓝"]
    assert classes_of(classify(ORANGE)) == [(0, "no", 1), (1, "007", 0.2)]
    assert classes_of(pickle.loads(pickle.dumps(classify))(ORANGE)) == [(0, "no", 1), (1, "007", 0.2)]
    assert classes_of(tasks.load(tmp_path, threshold=0.5)(ORANGE)) == [(0, "no", 1)]


@pytest.mark.parametrize(
    "ending, expected",
    [
        ("Topk: {topk: 1, class_id_map_file: ../../dataset/names.txt}", ["deep red"]),
        ("MultiLabelThreshOutput: {threshold: 0.1, label_list: [r, g, b]}", ["r", "g"]),
        ("ThreshOutput: {threshold: 2, default_label_index: 2}", ["2"]),
    ],
)
def test_other_endings(tmp_path, ending, expected):
    export(tmp_path, channel_means(), CLASSIFIER.split("  Topk")[0] + f"  {ending}")
    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbf1 green\r\n0 deep red\r\n2 blue\r\n")
    assert [each.label for each in tasks.load(tmp_path)(ORANGE).classes] == expected


def test_the_steps_of_a_classifier(tmp_path):
    steps = "PreProcess: {transform_ops: [%s]}"
    sample = prepared(tmp_path, "classes", steps % "ResizeImage: {resize_short: 40}, CropImage: {size: [30, 20]}")
    assert np.array_equal(sample.pixels, cv2.resize(PHOTO, (67, 40))[10:30, 18:48])
    sample = prepared(tmp_path, "classes", steps % "ResizeImage: {size: [9, 7], backend: pil, interpolation: bicubic}")
    assert np.array_equal(sample.pixels, Image.fromarray(PHOTO).resize((9, 7), Image.Resampling.BICUBIC))
    sample = prepared(tmp_path, "classes", steps % "DecodeImage: {to_rgb: false}, NormalizeImage: ")
    expected = (PHOTO[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(sample.batch()[0], expected.transpose(2, 0, 1), atol=1e-6)


@pytest.mark.parametrize(
    "steps, toolkit, shape, size, scale",
    [
        ("{type: Resize, target_size: [30, 20], keep_ratio: false}", "", (30, 20), (30, 20), (0.5, 0.2)),
        (
            "{type: Resize, target_size: [40, 99]}, {type: PadStride, stride: 32}",
            "",
            (64, 96),
            (40, 67),
            (2 / 3, 2 / 3),
        ),
        ("{type: Resize, target_size: [40, 99], keep_ratio: true}", PADDLEX, (40, 67), (40, 67), (2 / 3, 0.67)),
        ("{type: Resize, target_size: 50}, {type: Pad, size: [50, 60]}", "", (50, 60), (30, 50), (0.5, 0.5)),
        ("{type: WarpAffine, keep_res: true}", "", (64, 128), (60, 100), (1, 1)),
    ],
)
def test_the_steps_of_a_detector(tmp_path, steps, toolkit, shape, size, scale):
    sample = prepared(tmp_path, "boxes", f"Preprocess: [{steps}, {{type: Permute}}]{toolkit}")
    assert (sample.batch().shape, sample.size, sample.scale) == ((1, 3, *shape), size, pytest.approx(scale))


@pytest.mark.parametrize(
    "step, toolkit, shape",
    [
        ("type: Resize, target_size: !!python/tuple [50, 40]", "", (40, 50)),
        ("type: Resize, target_size: [50, 40]", PADDLEX, (32, 64)),
        ("type: ResizeByLong, long_size: 50", "", (30, 50)),
        ("type: ResizeByShort, short_size: 120, max_size: 150", "", (90, 150)),
        ("type: LimitLong, max_long: 80", "", (48, 80)),
    ],
)
def test_the_steps_of_a_segmenter(tmp_path, step, toolkit, shape):
    sample = prepared(tmp_path, "masks", f"Deploy: {{transforms: [{{{step}}}, {{type: Normalize}}]}}{toolkit}", ORANGE)
    np.testing.assert_allclose(sample.pixels, np.broadcast_to([1, -0.2, -1], (*shape, 3)), atol=1e-6)


def detector(folder, rows, *more_outputs):
    """It finds `rows` in the resized image, and scales them back as PaddleDetection's models do."""
    image, scale = image_input("image"), ex.input([-1, 2], name="scale_factor")
    rows = np.float32(rows)
    pairs = 4 if rows.shape[1] == 10 else 2
    ones = np.ones((1, 2), "float32")
    divisors = ex.concat([ones, *[scale[:, ::-1]] * pairs, ones], 1)[:, : rows.shape[1]]
    steps = [{"type": "Resize", "target_size": [30, 25], "keep_ratio": False}, {"type": "Permute"}]
    config = {"Preprocess": steps, "label_list": ["text", "表"], "draw_threshold": 0.4}
    outputs = [ex.const(rows) / divisors, *(ex.const(output) + 0 for output in more_outputs)]
    return export(folder, outputs, config, "infer_cfg.yml", [scale, image])


def test_boxes_are_labelled_sorted_clipped_and_drawn(tmp_path):
    rows = [[0, 0.5, 5, 5, 10, 20], [1, 0.75, -3, 0, 40, 10], [0, 0.25, 1, 1, 2, 2], [-1, 1, 0, 0, 5, 5]]
    result = tasks.load(detector(tmp_path, rows))(ORANGE)
    found = [(each.label, each.score, each.box) for each in result.boxes]
    assert found == [("表", 0.75, (0, 0, 100, 20)), ("text", 0.5, (20, 10, 40, 40))]
    assert result.draw().getpixel((30, 40)) != result.draw().getpixel((30, 35)) == (255, 102, 0)
    assert len(tasks.load(tmp_path, threshold=0.1)(ORANGE).boxes) == 3


def test_a_layout_model_gives_the_order(tmp_path):
    rows = [[0, 0.9, 0, 0, 5, 5, 7], [1, 0.5, 0, 0, 5, 5, 2]]
    assert [each.id for each in tasks.load(detector(tmp_path, rows))(ORANGE).boxes] == [1, 0]


def test_rotated_boxes_and_masks(tmp_path):
    masks = np.zeros((1, 60, 100), "int32")
    masks[0, 50:, 90:] = 1
    result = tasks.load(detector(tmp_path, [[0, 0.9, 5, 0, 10, 5, 5, 10, 0, 5]], masks))(ORANGE)
    (found,) = result.boxes
    assert (found.corners, found.box) == (((20, 0), (40, 10), (20, 20), (0, 10)), (0, 0, 40, 20))
    assert np.array_equal(found.mask, masks[0])
    assert result.draw().getpixel((95, 55)) != (255, 102, 0)


@pytest.mark.parametrize("with_argmax", [False, True])
def test_a_mask_lies_on_the_original_image(tmp_path, with_argmax):
    scores = image_input() * 1.0
    steps = [{"type": "ResizeByLong", "long_size": 50}, {"type": "Padding", "target_size": [64, 64]}]
    output = ex.op("arg_max", {"X": scores}, axis=1) if with_argmax else scores
    export(tmp_path, output, {"Deploy": {"transforms": steps}}, "deploy.yaml")
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    image = ORANGE.copy()
    image[20:, 40:] = (0, 0, 255)
    result = tasks.load(tmp_path)(image)
    assert np.array_equal(result.mask, image.argmax(2))
    assert result.labels == {0: "red", 2: "blue"}
    assert result.to_dict()["classes"][1] == {"id": 2, "label": "blue", "pixels": 2400}
    assert result.draw().size == (100, 60)


@pytest.mark.parametrize(
    "config, message",
    [
        (None, "there is no inference.yml, infer_cfg.yml or deploy.yaml"),
        ("Hpi: {}", "there is no PreProcess"),
        ("- a list", "expected a YAML mapping"),
        ("a: [", "not valid YAML.*line"),
        ("a: " + "[" * 500 + "]" * 500, "nested more than"),
        ("a: !!python/object/apply:print [hello]", "only plain data"),
        ("PostProcess: {name: CTCLabelDecode}", "ocr --rec"),
        (CLASSIFIER.replace("CropImage", "TenCrop"), "transform_ops: the step 'TenCrop' is not known"),
        (CLASSIFIER.replace("Topk", "VehicleAttribute"), "the step 'VehicleAttribute' is not known"),
        (CLASSIFIER.replace("order", "gamma").replace("''", "2"), "NormalizeImage: the setting 'gamma' is not known"),
        (CLASSIFIER.replace("1./255.", "print(1)"), "scale is 'print.1.'; expected a number"),
        (CLASSIFIER.replace("[1, 2, 1]", "[1, 0, 1]"), "cannot be 0"),
        (CLASSIFIER.replace("24", "-24"), "size is '-24'"),
        (CLASSIFIER.replace("24", "40"), "cannot be cropped"),
        (CLASSIFIER + "    - more\n", "4 labels are listed, but the model has 3 classes"),
        ("Preprocess: [{type: TopDownEvalAffine}]", "the step 'TopDownEvalAffine' is not known"),
        ("Preprocess: []", r"gave float32\[1, 3\]; expected rows"),
        ("Deploy: {transforms: [{type: RandomBlur}]}", "the step 'RandomBlur' is not known"),
        ("Deploy: {transforms: []}", "expected a class for each pixel"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_what_cannot_be_run(tmp_path, config, message):
    with pytest.raises(pl.Error, match=message):
        tasks.load(export(tmp_path, channel_means(), config))(ORANGE)
