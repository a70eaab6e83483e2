"""Images and PDFs, as a viewer shows them."""

import io
import struct
import threading
import zlib

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageOps
from task_files import encoded

import paddle_lite_py as pl
from paddle_lite_py.tasks import documents

GREY = np.uint8([[0, 64, 128], [192, 255, 32]]).repeat(16, 0).repeat(16, 1)
RGB = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])


def seen(source):
    return documents.only_sheet(source, "advice").pixels


def all_pages(sources, on_error=None):
    return list(documents.each_result(sources, lambda sheet: sheet, on_error))


def shades(kind, *levels, **options):
    first, *others = (Image.new("L", (72, 36), level) for level in levels)
    return encoded(first, kind, save_all=True, append_images=others, **options)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM"])
def test_formats_are_told_by_content(kind, tmp_path):
    content = encoded(Image.fromarray(RGB), kind, lossless=True, subsampling=0)
    (tmp_path / "图.dat").write_bytes(content)
    for source in (content, io.BytesIO(content), tmp_path / "图.dat", Image.open(io.BytesIO(content))):
        np.testing.assert_allclose(seen(source).astype(int), RGB, atol=3 * (kind == "JPEG"))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(kind, orientation):
    image = Image.fromarray(GREY)
    image.getexif()[0x0112] = orientation
    content = encoded(image, kind, exif=image.getexif(), lossless=True)
    np.testing.assert_allclose(seen(content)[..., 0].astype(int), ImageOps.exif_transpose(image), atol=2)


def test_damaged_exif_is_passed_over():
    assert seen(encoded(Image.fromarray(GREY), "PNG", exif=b"Exif\0\0nonsense")).shape == (32, 48, 3)


def test_transparency_shows_white():
    black = np.zeros_like(GREY)
    palette = Image.fromarray(np.uint8(GREY > 100)).convert("P")
    palette.putpalette([0, 0, 0, 9, 9, 9])
    for source in (np.dstack([black] * 3 + [GREY]), np.dstack([black, GREY])):
        assert np.array_equal(seen(source)[..., 1], 255 - GREY)
        assert np.array_equal(seen(encoded(Image.fromarray(source)))[..., 1], 255 - GREY)
    assert np.array_equal(seen(encoded(palette, transparency=1))[..., 1], 255 * (GREY > 100))


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
@pytest.mark.parametrize("profile", [None, b"not a profile"])
def test_cmyk(kind, profile):
    content = encoded(Image.fromarray(RGB).convert("CMYK"), kind, icc_profile=profile)
    np.testing.assert_allclose(seen(content).astype(int), RGB, atol=3)


def test_deep_grey_is_scaled_not_clipped():
    deep = GREY.astype(np.uint16) * 257
    arrays = [deep, deep.astype(">u2"), GREY / np.float32(255)]
    files = [encoded(Image.fromarray(deep), kind) for kind in ("PNG", "TIFF", "PPM")]
    files += [encoded(Image.fromarray(array), "TIFF") for array in arrays]
    for source in (*arrays, *files, GREY[:, :, None]):
        assert np.array_equal(seen(source), np.dstack([GREY] * 3))


def test_a_fax_gets_square_pixels():
    sheet = documents.only_sheet(encoded(Image.fromarray(GREY > 99), "TIFF", dpi=(200, 100), compression="group3"), "")
    assert (sheet.pixels.shape, sheet.dpi) == ((64, 48, 3), 200)


def test_a_result_does_not_change_with_the_callers_array():
    array = RGB.copy()
    pixels = seen(array)
    array[:] = 0
    assert np.array_equal(pixels, RGB)


@pytest.mark.parametrize("kind", ["TIFF", "PDF"])
def test_every_page_comes_in_order(kind):
    levels = list(range(0, 200, 10))
    content = shades(kind, *levels)
    sheets = all_pages(content)
    assert [sheet.number for sheet in sheets] == list(range(1, 21))
    np.testing.assert_allclose([sheet.pixels[9, 9, 0] for sheet in sheets], levels, atol=1)
    with pytest.raises(pl.Error, match="has 20 pages; advice"):
        seen(content)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "MPO"])
def test_other_frames_are_not_pages(kind):
    assert seen(shades(kind, 0, 200)).max() < 5


def test_a_pdf_is_rendered_in_rgb_at_200_dpi_unless_it_is_a_poster():
    sheet = documents.only_sheet(encoded(Image.new("RGB", (72, 36), "red"), "PDF"), "")
    assert (sheet.pixels.shape, sheet.dpi) == ((100, 200, 3), pytest.approx(200))
    np.testing.assert_allclose(sheet.pixels[50, 50], [255, 0, 0], atol=2)
    poster, file = pypdfium2.PdfDocument.new(), io.BytesIO()
    poster.new_page(14400, 14400)
    poster.save(file)
    assert seen(file.getvalue()).shape == pytest.approx((4000, 4000, 3), abs=1)


def test_pages_are_decoded_one_ahead_on_another_thread():
    threads = []

    def images():
        while True:
            threads.append(threading.current_thread())
            yield GREY

    pages = documents.each_result(images(), lambda sheet: sheet, None)
    next(pages)
    pages.close()
    assert len(threads) == 2 and threading.current_thread() not in threads
    assert not threads[0].is_alive()


def test_a_folder_is_read_in_natural_order(tmp_path):
    (tmp_path / "part").mkdir()
    for name in ("page10.png", "Page2.PNG", "part/1.png", "._page2.png", "notes.txt"):
        (tmp_path / name).write_bytes(encoded(Image.fromarray(GREY)))
    (tmp_path / "part" / "up").symlink_to(tmp_path)
    names = [sheet.source for sheet in all_pages(tmp_path)]
    assert names == [str(tmp_path / name) for name in ("Page2.PNG", "page10.png", "part/1.png")]


def png_header(width, height):
    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    "source, message",
    [
        (b"", "empty"),
        (b"plain text", "not a PNG, JPEG"),
        (b"%PDF-1.4 and no more", "the PDF cannot be read"),
        (encoded(Image.effect_noise((99, 99), 50), "JPEG")[:2000], "cut short"),
        (png_header(9000, 9000), "9000x9000, and the limit is 80,000,000 pixels"),
        (png_header(10000, 10000), "the limit is 80,000,000 pixels"),
        (png_header(90000, 90000), "the limit is 80,000,000 pixels"),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), "the limit is"),
        (np.zeros((3, 20, 20), np.uint8), r"shape \[3, 20, 20\]"),
        (np.zeros((0, 20), np.uint8), "no pixels"),
        (GREY * 1.0, "floats from 0 to 1"),
        (None, "a NoneType is no image"),
        ("", "path is empty"),
        ("missing.png", "missing.png: No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read(source, message):
    with pytest.raises(pl.Error, match=message):
        seen(source)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_rest_go_on(tmp_path):
    whole = shades("TIFF", 0, 100, 200)
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) - 1000])
    (tmp_path / "empty").mkdir()
    errors = []
    sheets = all_pages([tmp_path / "cut.tif", tmp_path / "empty", b"?", GREY], errors.append)
    assert [sheet.number for sheet in sheets] == [1, 2, 1]
    assert str(errors[0]).startswith(f"{tmp_path / 'cut.tif'}: page 3: ")
    assert "holds no image" in str(errors[1]) and len(errors) == 3
    with pytest.raises(pl.Error, match="page 3"):
        all_pages(tmp_path / "cut.tif")
