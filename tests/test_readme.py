import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from task_files import pp_ocr_v4

from paddle_lite_py.cli import main
from paddle_lite_py.tasks.text import ocr

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "README.md").read_text(encoding="utf-8")
OCR_EXAMPLE, *OTHER_EXAMPLES = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)


@pytest.fixture(autouse=True)
def outside_a_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_example_reads_the_picture(monkeypatch):
    models = pp_ocr_v4()
    shutil.copy(models["keys"], shutil.copytree(models["rec"], "rec"))
    monkeypatch.setattr(ocr, "DEFAULT_DET", models["det"])
    monkeypatch.setattr(ocr, "DEFAULT_REC", "rec")
    shutil.copy(ROOT / "docs" / "page.png", "scan.png")
    names = {}
    exec(OCR_EXAMPLE, names)
    assert "lighthouse" in names["page"].text
    assert Path("scan-drawn.png").exists()


def test_the_other_examples():
    (command,) = re.findall(r"`paddle-lite-py (demo --save \w+)`", TEXT)
    assert CliRunner().invoke(main, command).exit_code == 0
    names = {}
    exec("\n".join(OTHER_EXAMPLES), names)
    assert names["probabilities"].shape[0] == 1
