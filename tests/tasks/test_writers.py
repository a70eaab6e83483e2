import io
import json
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageOps
from task_files import LINES, page_of

import paddle_lite_py as pl
from paddle_lite_py import tasks
from paddle_lite_py.tasks.documents import Sheet

AWKWARD = ["</span><script>&amp;", "(a) \\) Tj", "中文𠮷", '"quoted"']


def made_page(texts, source=None, pixels=None):
    boxes = [((10, top), (190, top), (190, top + 20), (10, top + 20)) for top in range(5, 200, 30)]
    lines = [tasks.Line(text, 0.75, box) for text, box in zip(texts, boxes, strict=False)]
    return tasks.Page(Sheet(np.full((150, 200, 3), 255, np.uint8) if pixels is None else pixels, source), lines)


def written(pages, output_format):
    file = io.BytesIO()
    tasks.write(pages, file, output_format)
    return file.getvalue()


def of_class(element, name):
    return element.findall(f".//*[@class='{name}']")


def test_text_has_a_form_feed_between_pages_and_nothing_for_a_terminal_to_act_on():
    pages = [made_page(["a\u3000b", "\x1b[2J"]), made_page([]), made_page(["c"])]
    assert written(pages, "text").decode() == "a\u3000b\n\ufffd[2J\n\f\fc\n"


def test_json_has_a_line_for_each_page():
    texts = [*AWKWARD, "\x1b\u2028"]
    first, second = map(
        json.loads, written([made_page(texts, "\udcff.png"), made_page([])], "json").decode().splitlines()
    )
    assert [line["text"] for line in first["lines"]] == texts
    assert first["lines"][0] == {"text": texts[0], "score": 0.75, "box": [[10, 5], [190, 5], [190, 25], [10, 25]]}
    assert first["source"] == "\udcff.png"
    assert second == {"source": None, "page": 1, "width": 200, "height": 150, "text": "", "lines": []}


def test_hocr_keeps_text_as_text():
    root = ElementTree.fromstring(written([made_page([*AWKWARD, "\x01"], '"><b>;.png'), made_page([])], "hocr"))
    first, second = of_class(root, "ocr_page")
    assert ["".join(line.itertext()) for line in of_class(first, "ocr_line")] == [*AWKWARD, "\ufffd"]
    assert first.get("title") == 'image "%22><b>%3B.png"; bbox 0 0 200 150; ppageno 0'
    assert of_class(first, "ocr_line")[0].get("title") == "bbox 10 5 190 25"
    assert not len(second)


def test_a_pdf_keeps_text_as_text():
    document = pypdfium2.PdfDocument(written([made_page(AWKWARD), made_page([]), made_page(["end"])], "pdf"))
    assert [page.get_textpage().get_text_bounded().splitlines() for page in document] == [AWKWARD, [], ["end"]]


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_a_pdf_shows_the_image_alone(mode):
    image = Image.new("RGB", (200, 150), "white")
    image.paste((200, 0, 40), (0, 0, 96, 48))
    pixels = np.asarray(image.convert(mode, dither=Image.Dither.NONE).convert("RGB"))
    page = pypdfium2.PdfDocument(written(made_page(AWKWARD, pixels=pixels), "pdf"))[0]
    assert page.get_size() == (72, 54)
    shown = np.asarray(page.render(200 / 72).to_pil().convert("RGB"))[:150, :200]
    assert np.abs(shown.astype(int) - pixels).mean() < 1


def test_a_search_marks_the_word_where_it_is_printed(ocr):
    page = ocr(page_of())
    word_end = ImageOps.invert(page_of(["The river"])).getbbox()[2]
    word = of_class(ElementTree.fromstring(written(page, "hocr")), "ocrx_word")[1]
    assert word.text == "river"
    assert int(word.get("title").split()[3]) == pytest.approx(word_end, abs=10)

    text = pypdfium2.PdfDocument(written(page, "pdf"))[0].get_textpage()
    assert text.get_text_bounded().splitlines() == LINES
    start, count = text.search("river").get_next()
    _, bottom, right, top = np.divide(text.get_charbox(start + count - 1), 72 / 200)
    assert right == pytest.approx(word_end, abs=12)
    assert bottom < 200 - 45 < top


@pytest.mark.parametrize("output_format", ["text", "json", "hocr", "pdf"])
def test_a_page_is_written_before_the_next_is_asked_for(output_format):
    file, sizes = io.BytesIO(), []

    def pages():
        for _ in range(3):
            yield made_page(["a"])
            sizes.append(file.tell())

    tasks.write(pages(), file, output_format)
    assert 0 < sizes[0] < sizes[1] < sizes[2]


def test_drawing_outlines_the_box_on_a_copy():
    page = made_page(["a"])
    picture = page.draw()
    assert picture.size == (200, 150)
    assert picture.getpixel((100, 5)) != picture.getpixel((100, 15)) == (255, 255, 255)
    assert page._sheet.pixels.min() == 255


def test_an_unknown_format():
    with pytest.raises(pl.Error, match="expected one of text, json"):
        written([], "docx")
