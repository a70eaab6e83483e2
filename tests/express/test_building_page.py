import re
from pathlib import Path

from paddle_lite_py import express

PAGE = Path(__file__).parents[2] / "docs" / "building.md"


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL), {}
    assert examples
    for example in examples:
        exec(example, names)


def test_every_public_name_is_there():
    text = PAGE.read_text("utf-8")
    assert [name for name in express.__all__ if not re.search(rf"`{name}[`(]", text)] == []
