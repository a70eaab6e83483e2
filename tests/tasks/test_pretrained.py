"""OCR with the PP-OCRv4 models."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from task_files import LINES, page_of, pp_ocr_v4

import paddle_lite_py as pl
from paddle_lite_py import tasks
from paddle_lite_py.quantize import quantize
from paddle_lite_py.tasks.samples import ImageSamples


def texts(page):
    return [line.text for line in page.lines]


def unspaced(lines):
    return [line.replace(" ", "") for line in lines]


def test_a_page_gives_its_lines_with_boxes_around_their_ink(ocr):
    image = page_of()
    page = ocr(image)
    assert page.text == "\n".join(LINES)
    assert (page.source, page.number, page.size) == (None, 1, image.size)
    assert min(line.score for line in page.lines) > 0.9
    left, top, right, bottom = ImageOps.invert(page_of(LINES[:1])).getbbox()
    np.testing.assert_allclose(page.lines[0].box, [(left, top), (right, top), (right, bottom), (left, bottom)], atol=12)


@pytest.mark.parametrize("degrees", [8, -20, 90, 180, 270])
def test_a_turned_page_is_read_in_its_own_order(ocr, degrees):
    page = ocr(page_of().rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white"))
    assert unspaced(texts(page)) == unspaced(LINES)
    across, down = np.subtract(page.lines[0].box[1], page.lines[0].box[0])
    assert (np.degrees(np.arctan2(-down, across)) - degrees + 180) % 360 == pytest.approx(180, abs=2)


def test_the_line_classifier_turns_one_line_among_others():
    image = page_of()
    image.paste(image.crop((0, 70, 480, 115)).rotate(180), (0, 70))
    assert texts(tasks.OCR(**pp_ocr_v4())(image)) == LINES


def test_columns_are_read_one_after_the_other(ocr):
    left = ["The first column begins", "and it goes down the page", "until it comes to an end"]
    right = ["The second column is next", "and it has three lines too", "which are read after those"]
    places = [(x, 20 + 32 * row) for x in (20, 320) for row in range(3)]
    assert unspaced(texts(ocr(page_of(left + right, 20, places, (600, 140))))) == unspaced(left + right)


def test_small_print_on_a_large_page_is_looked_at_again(ocr):
    assert unspaced(texts(ocr(page_of(size=16, page=(3600, 900))))) == unspaced(LINES)


def test_soft_print_keeps_its_spaces(ocr):
    assert texts(ocr(page_of().filter(ImageFilter.GaussianBlur(1.3)))) == LINES


def test_a_line_that_fills_its_image(ocr):
    image = page_of(LINES[:1])
    assert ocr(image.crop(ImageOps.invert(image).getbbox())).text == LINES[0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 2), (200, 300)])
def test_a_blank_page_has_no_lines(ocr, shape):
    grain = np.random.default_rng(0).integers(245, 255, shape, np.uint8)
    for blank in (grain, np.zeros(shape, np.uint8)):
        page = ocr(blank)
        assert (page.lines, page.text) == ([], "")


def test_threads_may_share_one_and_it_pickles(ocr):
    images = [page_of([line], page=(400, 90)) for line in LINES]
    with ThreadPoolExecutor(3) as pool:
        assert [page.text for page in pool.map(ocr, images)] == LINES
    assert pickle.loads(pickle.dumps(ocr))(images[0]).text == LINES[0]


def test_low_precision():
    assert texts(tasks.OCR(**pp_ocr_v4(), precision="low")(page_of())) == LINES


@pytest.mark.parametrize(
    "role, given, message",
    [("det", "rec", "no text detector"), ("rec", "cls", "no text recogniser"), ("cls", "det", "no orientation")],
)
def test_a_model_in_the_wrong_place(role, given, message):
    models = pp_ocr_v4()
    with pytest.raises(pl.Error, match=f"{models[given].name}: this is {message}"):
        tasks.OCR(**{**models, role: models[given]})


def test_quantised_models_read_the_page(tmp_path):
    models = pp_ocr_v4()
    page_of().save(tmp_path / "page.png")
    for role, shapes in (("det", [(1, 3, 224, 480)]), ("rec", [(1, 3, 48)] * len(LINES))):
        samples = ImageSamples(tmp_path, models[role])
        assert [feeds["x"].shape[: len(shapes[0])] for feeds in samples] == shapes
        quantize(pl.Loader().load(models[role]), samples, tolerance=10).save(tmp_path / role)
    ocr = tasks.OCR(tmp_path / "det", tmp_path / "rec", keys=models["keys"])
    assert texts(ocr(page_of())) == LINES
