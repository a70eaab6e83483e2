"""ocr, predict, and demo with an image."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps
from task_files import BUNDLED, channel_means, colour_recogniser, dark_detector, export, image_input, page_of

from paddle_lite_py import express as ex
from paddle_lite_py.cli import main

OCR = "ocr --det det --rec rec"
ROOT = Path(__file__).parents[2]


def block(colour):
    page = np.full((200, 300, 3), 255, np.uint8)
    page[50:98, 40:240] = colour
    return Image.fromarray(page)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dark_detector(Path("det"), {"PostProcess": {"unclip_ratio": 0}})
    colour_recogniser(Path("rec"), {"PostProcess": {"character_dict": ["蓝", "g", "r"]}})
    post = {"Topk": {"topk": 1, "label_list": ["red\x1b", "green", "blue"]}}
    export(Path("colours"), channel_means(), {"PreProcess": {"transform_ops": []}, "PostProcess": post})
    block((200, 0, 0)).save("red.png")
    block((0, 0, 200)).save("two.tif", save_all=True, append_images=[block((0, 200, 0))])
    Path("bad.png").write_text("no image")


def invoke(line, **options):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False, **options)


def output_of(line, **options):
    result = invoke(line, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_text():
    assert output_of(f"{OCR} red.png") == output_of(f"{OCR} -", input=Path("red.png").read_bytes()) == "r\n"
    assert output_of(f"{OCR} red.png two.tif") == "==> red.png <==\nr\n\n==> two.tif <==\n蓝\n\fg\n"


def test_a_file_that_fails_is_named_and_the_rest_go_on():
    result = invoke(f"{OCR} bad.png two.tif missing.png -o out.jsonl")
    assert result.exit_code == 1
    assert [line.split(": ")[1] for line in result.output.splitlines()[:2]] == ["bad.png", "missing.png"]
    assert "2 of 4" in result.output
    pages = map(json.loads, Path("out.jsonl").read_bytes().splitlines())
    assert [(page["source"], page["page"], page["text"]) for page in pages] == [
        ("two.tif", 1, "蓝"),
        ("two.tif", 2, "g"),
    ]


def test_a_searchable_pdf():
    output_of(f"{OCR} two.tif red.png -o out.pdf")
    assert [page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument("out.pdf")] == ["蓝", "g", "r"]
    assert invoke(f"{OCR} red.png --format pdf").stdout_bytes.startswith(b"%PDF")


def test_pictures_replace_neither_each_other_nor_an_input():
    for name in ("red.bmp", "red-drawn.png"):
        block((200, 0, 0)).save(name)
    before = Path("red-drawn.png").read_bytes()
    output_of(f"{OCR} red.png red.bmp red-drawn.png two.tif --draw .")
    stems = {"red-drawn", "red-drawn-2", "red-drawn-3", "red-drawn-drawn", "two-drawn", "two-2-drawn"}
    assert {path.stem for path in Path().glob("*drawn*")} == stems
    assert Path("red-drawn.png").read_bytes() == before
    assert json.loads(Image.open("two-drawn.png").info["Description"])["text"] == "蓝"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("old.pdf -o old.pdf", "is an input"),
        ("red.png -o rec/inference.yml", "is an input"),
        ("-o red.png two.tif", "writes no image"),
        ("bad.png -o old.pdf", "bad.png: not a PNG"),
        ("red.png -o nowhere/out.txt", "out.txt: No such file"),
        ("red.png --draw red.png", "red.png: File "),
        ("red.png --keys missing.txt", "missing.txt: No such file"),
    ],
)
def test_nothing_is_lost(arguments, message):
    Path("old.pdf").write_text("an earlier result")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    result = invoke(f"{OCR} {arguments}")
    assert result.exit_code and message in result.output
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pytest.importorskip("pty", exc_type=ImportError).openpty()
    command = [sys.executable, "-m", "paddle_lite_py", *f"{OCR} red.png two.tif".split()]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"PYTHONPATH": str(ROOT)})
    shown = os.read(ours, 10000)
    os.close(ours), os.close(theirs)
    assert b"1/3" in shown and b"3/3" in shown
    assert result.returncode == 0 and b"/3" not in result.stdout


def test_predict():
    assert output_of("predict colours red.png --draw out") == "red.png\n  246.200  red\\x1b\n"
    assert Image.open("out/red-drawn.png").size == (300, 200)
    assert output_of("predict colours red.png --threshold 999") == "red.png\n  nothing found\n"
    pages = map(json.loads, output_of("predict colours two.tif --format json").splitlines())
    assert [page["classes"][0]["label"] for page in pages] == ["blue", "green"]
    assert invoke("predict colours red.png bad.png").exit_code == 1


def test_quantize_takes_images_for_a_model_whose_steps_are_known():
    rng = np.random.default_rng(0)
    features = ex.relu(ex.conv2d(image_input(), rng.normal(0, 0.2, (32, 3, 3, 3))))
    features = ex.conv2d(features, rng.normal(0, 0.1, (32, 32, 3, 3)))
    steps = [{"ResizeImage": {"size": 24}}, {"NormalizeImage": None}]
    config = {"PreProcess": {"transform_ops": steps}, "PostProcess": {"Topk": None}}
    export(Path("net"), ex.op("reduce_mean", {"X": features}, dim=[2, 3]), config)
    Path("photos").mkdir()
    for index in range(4):
        Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).save(f"photos/{index}.png")
    assert "in int8" in output_of("quantize net small --samples photos")
    before, after = (json.loads(output_of(f"predict {name} photos/0.png --format json")) for name in ("net", "small"))
    assert after["classes"][0]["id"] == before["classes"][0]["id"]
    assert after["classes"][0]["score"] == pytest.approx(before["classes"][0]["score"], rel=0.05)
    assert "no inference.yml" in invoke(f"quantize {BUNDLED} other --samples photos").output


@pytest.mark.parametrize("arguments", ["red.png", "x=scan.PDF", ". --each"])
def test_run_points_to_these_commands(arguments):
    result = invoke(f"run {BUNDLED} {arguments}")
    assert result.exit_code == 1
    assert "paddle-lite-py ocr" in result.output and "paddle-lite-py predict" in result.output


@pytest.mark.parametrize(
    "change",
    [
        lambda page: page,
        ImageOps.invert,
        lambda page: page.rotate(3, Image.Resampling.BICUBIC, fillcolor="white"),
        lambda page: page.resize((1440, 600), Image.Resampling.BICUBIC),
    ],
)
def test_the_demo_reads_an_image_with_no_other_model(change):
    lines = ["The sun and the moon", "Total amount 3,425", "We walked to the market"]
    change(page_of(lines)).save("mine.png")
    assert output_of("demo mine.png").splitlines() == lines


@pytest.mark.parametrize("arguments, works", [("demo", True), ("demo red.png", False), (f"{OCR} red.png", False)])
def test_without_the_extra(arguments, works):
    hidden = "import sys; sys.modules.update(dict.fromkeys(['cv2', 'PIL', 'yaml']))"
    command = [sys.executable, "-c", f"{hidden}; from paddle_lite_py.cli import main; main()", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert result.returncode == (not works)
    assert works or result.stderr.endswith("pip install 'paddle-lite-py[tasks]'\n")
