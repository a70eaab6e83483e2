import re
from pathlib import Path

from click.testing import CliRunner

from paddle_lite_py.cli import main


def test_the_examples_run_outside_a_checkout(tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    (command,) = re.findall(r"`paddle-lite-py (demo --save \w+)`", text)
    assert CliRunner().invoke(main, command).exit_code == 0
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert names["probabilities"].shape[0] == 1
